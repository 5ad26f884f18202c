const STATUSES = ["diverged", "error", "inconclusive", "pass"];
const CHANGES = { regressed: "diverged", missing: "diverged", drifted: "inconclusive", new: "covered", fixed: "pass", same: "same" };

function modelLink(model, candidate, ...children) {
  return html("a", { href: `#model=${model.position}` + (candidate === null ? "" : `&candidate=${candidate}`) }, children);
}

/** Models by the keys that `keysOf(model)` gives, the largest group first. */
function groupCard(title, models, keysOf) {
  const groups = new Map();
  for (const model of models) {
    for (const key of new Set(keysOf(model))) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(model);
    }
  }
  const row = ([key, members]) => {
    const links = html("div.links");
    const open = () => links.replaceChildren(...members.map((model) => modelLink(model, null, model.model)));
    return html("details", { ontoggle: open }, html("summary", html("b", counted(members.length, "model")), key), links);
  };
  return groups.size > 0 && card(title, gradually([...groups].sort((a, b) => b[1].length - a[1].length), 12, "group", row));
}

function findingsOf(model) {
  return model.candidates.flatMap((candidate) => candidate.findings.map((finding) =>
    ({ label: candidate.label, pattern: `${shortened(finding.ops).join(" → ") || "the whole graph"}: ${faultText(finding)}` })));
}

function patternsOf(model) {
  return findingsOf(model).map(({ pattern }) => pattern);
}

function patternCard(models) {
  const labels = new Map();
  for (const { label, pattern } of models.flatMap(findingsOf)) labels.set(pattern, (labels.get(pattern) ?? new Set()).add(label));
  const keyOf = (pattern) => `${pattern}, on ${[...labels.get(pattern)].join(", ")}`;
  return groupCard("Findings by operator pattern", models, (model) => patternsOf(model).map(keyOf));
}

/** So that one cause makes one group. */
function withoutNames(message) {
  return message.replace(/'[^']*'/g, "'…'");
}

function obstaclesOf(model) {
  const reasons = (candidate) => candidate.problem ? [candidate.problem]
    : candidate.nodes.filter((node) => node.verdict === "unchecked").map((node) => node.reason ?? "unchecked");
  const asked = model.candidates.filter((candidate) => candidate.spec !== "stored");
  return model.error ? [model.error]
    : asked.flatMap((candidate) => reasons(candidate).map((reason) => `${candidate.label}: ${withoutNames(reason)}`));
}

function warningsOf(model) {
  const own = model.candidates.flatMap((candidate) => candidate.warnings.map((warning) => `${candidate.label}: ${warning}`));
  return [...model.warnings, ...own].map(withoutNames);
}

function differenceCard(models) {
  const rows = models.flatMap((model) => model.differences.map((difference) => ({ ...difference, model })));
  rows.sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
  const columns = [
    { title: "Change", value: (row) => row.change, cell: (row) => pill(row.status, row.change) },
    { title: "Model", value: (row) => row.model.model, cell: (row) => modelLink(row.model, null, row.model.model) },
    { title: "Candidate", value: (row) => row.label },
    { title: "What", value: (row) => row.what },
  ];
  return rows.length > 0 && card("Against the baseline", dataTable(rows, columns, { noun: "change" }).element);
}

function candidateColumn(label) {
  const position = (model) => model.candidates.findIndex((candidate) => candidate.label === label);
  const status = (model) => model.candidates[position(model)]?.status ?? (model.error ? model.status : null);
  function cell(model) {
    const candidate = model.candidates[position(model)];
    if (!candidate) return model.error && modelLink(model, null, pill(model.status));
    return modelLink(model, position(model), pill(candidate.status), html("span.faint", " " + outcomeText(candidate)));
  }
  return { title: label, value: (model) => status(model) && STATUSES.indexOf(status(model)), cell };
}

function zooPage(zoo) {
  const models = zoo.models.map((model, position) => ({ ...model, position }));
  const labels = [...new Set(models.flatMap((model) => model.candidates.map((candidate) => candidate.label)))];
  const count = (field, value) => models.filter((model) => model[field] === value).length;
  const parts = zoo.gate ? Object.entries(CHANGES).map(([change, kind]) => [kind, change, count("change", change)])
    : STATUSES.map((status) => [status, status, count("status", status)]);
  const change = { title: "Change", value: (model) => model.change, cell: (model) => pill(CHANGES[model.change], model.change) };
  const columns = [
    { title: "Model", value: (model) => model.model, cell: (model) => modelLink(model, null, model.model) },
    ...(zoo.gate ? [change] : []),
    ...(labels.length ? labels : ["result"]).map(candidateColumn),
  ];
  const worstFirst = [...models].sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
  const words = (model) => [model.model, model.status, model.change, ...patternsOf(model)].join(" ");
  const title = counted(models.length, "model") + (zoo.gate ? " against the baseline" : "");
  return [
    banner(zoo.status, zoo.gate && zoo.status === "diverged" ? "regressed" : zoo.status, title,
      html("p", labels.join(", "), zoo.shards && `; shard ${zoo.shards.held.join(", ")} of ${zoo.shards.count}`)),
    messages("warning", [...zoo.warnings, count("quick", true) > 0 && "fusions were not tested (--quick)"]),
    messages("note", zoo.notes),
    models.length > 0 && card(null, shares(parts)),
    zoo.gate && differenceCard(models),
    patternCard(models),
    groupCard("Not checked in full", models, obstaclesOf),
    groupCard("Warnings", models, warningsOf),
    card("Models", dataTable(worstFirst, columns, { noun: "model", words }).element),
  ];
}

