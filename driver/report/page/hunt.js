function huntGroupCard(group) {
  const lines = (list) => list.length > 0 && html("div.scroll", list.map((line) => html("div", html("code", line))));
  return html("section.card.finding",
    html("h2", html("span", shortened(group.ops).join(" → ")), pill("diverged", group.fault), group.known && pill("pass", "in the baseline")),
    factList([
      ["Candidate", group.label],
      ["Seen in", `${counted(group.count, "graph")}, first in number ${group.graph} of seed ${group.seed}`],
      ["Needs", group.needs.join(", ")],
      ["Optimiser pass", group.pass && html("code", group.pass)],
      ["Kernel", group.kernel && html("code", group.kernel)],
      ["What is wrong", lines(group.errors)],
      ["Model", lines(group.listing)],
      ["Reproducer", group.reproducer && html("code", group.reproducer)],
    ]));
}

function huntGroups(groups) {
  const chosen = html("div", huntGroupCard(groups[0]));
  function choose(event, group) {
    event.preventDefault();
    chosen.replaceChildren(huntGroupCard(group));
    chosen.scrollIntoView({ block: "nearest" });
  }
  const title = (group) => shortened(group.ops).join(" → ");
  const columns = [
    { title: "Operators", value: title, cell: (group) => html("a", { href: "#", onclick: (event) => choose(event, group) }, title(group)) },
    { title: "Candidate", value: (group) => group.label },
    { title: "Fault", value: (group) => group.kind, cell: (group) => pill(group.known ? "same" : "diverged", FAULTS[group.kind]) },
    { title: "Needs", value: (group) => group.needs.join(", ") },
    { title: "Optimiser pass", value: (group) => group.pass },
    { title: "Graphs", value: (group) => group.count, numeric: true },
  ];
  return [chosen, card("Groups", dataTable(groups, columns, { noun: "group", words: (group) => `${group.label} ${group.group}` }).element)];
}

/** A row for each operator, and in each candidate's column its types: right, wrong or unsupported. */
function operatorTable(candidates) {
  const verdict = ({ right, wrong }) => (wrong ? "wrong" : right ? "right" : "unsupported");
  const TONES = { wrong: "diverged", right: "pass", unsupported: "same" };
  const typesOf = (candidate, op) => Object.entries(candidate.operators[op] ?? {});
  const typePill = ([type, tally]) => [html(`span.pill.${TONES[verdict(tally)]}`,
    { title: ["right", "wrong", "unsupported"].map((name) => `${tally[name] ?? 0} ${name}`).join(", ") }, type), " "];
  const columns = [
    { title: "Operator", value: (op) => op },
    ...candidates.map((candidate) => ({
      title: candidate.label,
      value: (op) => -typesOf(candidate, op).filter(([, tally]) => tally.wrong).length,
      cell: (op) => typesOf(candidate, op).map(typePill),
    })),
  ];
  const ops = [...new Set(candidates.flatMap((candidate) => Object.keys(candidate.operators)))].sort();
  const words = (op) => [op, ...candidates.flatMap((c) => typesOf(c, op).map(([type, tally]) => `${type} ${verdict(tally)}`))].join(" ");
  const all = candidates.flatMap((candidate) => ops.flatMap((op) => typesOf(candidate, op).map(([, tally]) => verdict(tally))));
  const parts = Object.entries(TONES).map(([name, tone]) => [tone, name, all.filter((one) => one === name).length]);
  return ops.length > 0 && card("Operators and types", shares(parts), dataTable(ops, columns, { noun: "operator", words }).element);
}

function huntPage(hunt) {
  const fresh = hunt.groups.filter((group) => !group.known).length;
  const title = `${counted(fresh, hunt.gate ? "new group" : "group")} in ${counted(hunt.graphs, "graph")}`;
  return [
    banner(hunt.status, hunt.status, title,
      hunt.candidates.map((c) => html("p", html("b", `${c.label} ${c.version}`), ` judged ${counted(c.judged, "graph")} with ${counted(c.nodes, "node")}`)),
      hunt.shard_count && html("p", `shard ${hunt.shards_held.join(", ")} of ${hunt.shard_count}`)),
    messages("problem", hunt.candidates.map((candidate) => candidate.problem && `${candidate.label}: ${candidate.problem}`)),
    messages("warning", hunt.problems ?? []),
    messages("note", hunt.notes ?? []),
    hunt.groups.length > 0 && huntGroups(hunt.groups),
    operatorTable(hunt.candidates),
  ];
}

