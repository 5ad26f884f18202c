function outcomeText(candidate) {
  const { findings, nodes, counts } = candidate;
  if (!findings.length && counts.unchecked === nodes.length && candidate.status !== "pass") return "nothing checked";
  const found = findings.length ? counted(findings.length, "finding") : "no finding";
  const causes = new Set(findings.map(({ group }) => group)).size;
  return `${found} in ${counted(nodes.length, "node")}` + (causes < findings.length ? `, from ${counted(causes, "cause")}` : "") +
    (counts.unchecked ? `, ${counts.unchecked} unchecked` : "");
}

function nodeTable(nodes) {
  const rows = nodes.map((node, position) => ({ ...node, position }));
  const numeric = (title, field) => ({ title, numeric: true, value: (node) => node[field] });
  const text = (title, field) => ({ title, value: (node) => node[field] });
  const ifAny = (field, column) => (nodes.some((node) => node[field] !== undefined) ? [column] : []);
  const columns = [
    { title: "#", value: (node) => node.position },
    { ...text("Node", "name"), cell: (node) => html("code", node.name) },
    text("Operator", "op"),
    { title: "Verdict", value: (node) => -SEVERITY[node.verdict], cell: (node) => pill(node.verdict) },
    numeric("Error / allowed", "score"),
    numeric("Absolute", "max_abs"),
    numeric("Relative", "max_rel"),
    ...ifAny("drift", numeric("Built-up error", "drift")),
    ...ifAny("resolution", numeric("Detectable error", "resolution")),
    ...ifAny("kernel", text("Kernel", "kernel")),
    ...ifAny("reason", text("Reason", "reason")),
  ];
  const words = (node) => [node.name, node.op, node.verdict, node.kernel, node.reason].join(" ");
  return dataTable(rows, columns, { noun: "node", words });
}

function lossCard(losses, title = "What the conversion loses") {
  const remark = (loss) => [loss.overflow && "overflows", loss.keep_precise && loss.cause !== "fault" && "keep in higher precision"];
  const finite = (sqnr) => (sqnr > NO_AGREEMENT ? sqnr : null);
  const shown = (sqnr) => (sqnr > MOST_DECIBELS ? `over ${MOST_DECIBELS}` : number(sqnr));
  const columns = [
    { title: "Tensor", value: (loss) => loss.tensor, cell: (loss) => html("code", loss.tensor) },
    { title: "Nodes", value: (loss) => shortened(loss.nodes).join(" → ") },
    { title: "SQNR here, dB", numeric: true, value: (loss) => loss.sqnr, cell: (loss) => shown(loss.sqnr) },
    { title: "At the outputs from this alone, dB", numeric: true, value: (loss) => finite(loss.effect), cell: (loss) => shown(finite(loss.effect)) },
    { title: "Work, %", numeric: true, value: (loss) => 100 * (loss.work ?? 0) },
    { title: "Cause", value: (loss) => loss.cause ?? "" },
    { title: "Remark", value: (loss) => remark(loss).filter(Boolean).join("; ") },
  ];
  return losses.length > 0 && card(title, dataTable(losses, columns, { noun: "loss" }).element);
}

/** All the names, as Python and JSON read them. A click selects the list. */
function blockList(nodes) {
  return nodes.length > 0 && [
    html("p", `${counted(nodes.length, "node")} to keep precise, for node_block_list or nodes_to_exclude:`),
    html("code.block-list", `[${nodes.map((node) => JSON.stringify(node)).join(", ")}]`),
  ];
}

function tradeCard({ losses, outputs = [] }) {
  const kept = new Set();
  let work = 0;
  const points = losses.map((loss) => {
    loss.nodes.forEach((node) => kept.add(node));
    return { kept: kept.size, work: Math.min(1, (work += loss.work ?? 0)), sqnr: loss.restored ?? null };
  });
  if (outputs.length) points.unshift({ kept: 0, work: 0, sqnr: Math.min(...outputs.map(decibels)) });
  const chart = losses.some((loss) => loss.restored !== undefined) && tradeChart(points);
  const list = blockList([...new Set(losses.filter((loss) => loss.keep_precise && loss.cause !== "fault").flatMap((loss) => loss.nodes))]);
  return (chart || list) && card("Keeping the worst losses precise", chart, list);
}

/** The result of `nodediff mix`. */
function mixPage(mix) {
  const quality = (sqnr) => (sqnr === null ? "exact" : sqnr > NO_AGREEMENT ? `${sqnr.toFixed(1)} dB` : "NaN or infinity");
  const found = mix.outputs.length > 0;
  const kept = `${mix.kept.length} of ${counted(mix.nodes, "node")} ${mix.to ? "kept in float32" : "restored"}, ` +
    `${number(100 * mix.after.work)}% of the work`;
  const size = (bytes) => (bytes >= 1e9 ? `${number(bytes / 1e9)} GB` : bytes >= 1e6 ? `${number(bytes / 1e6)} MB` : `${number(bytes / 1e3)} kB`);
  const sizes = [["", mix.bytes], ["the converted model has ", mix.candidate_model_bytes], ["the original has ", mix.model_bytes]];
  const others = mix.held_out_sqnr ?? [mix.sqnr];
  const spread = [...new Set([mix.sqnr, others.includes(null) ? null : Math.max(...others)].map(quality))].join(" to ");
  const facts = [
    [mix.to ? `All in ${mix.to}` : "The converted model", quality(mix.before.sqnr)],
    ["Target", `${mix.min_sqnr} dB`],
    ["Mixed", found && `${quality(mix.after.sqnr)} on ${counted(mix.searched, "sample")} of the search`],
    ["Held out", found && mix.held_out > 0 && `${spread} on ${counted(mix.held_out, "sample")}`],
    ["Headroom", !!mix.headroom && `${number(mix.headroom.factor)} times below overflow at the least, at ${mix.headroom.tensor}`],
    ["Size", !!mix.bytes && sizes.filter(([, bytes]) => bytes).map(([whose, bytes]) => whose + size(bytes)).join("; ")],
    ...mix.candidates.map((run) => [`${run.label} ${run.version}`, run.problem ?? quality(run.sqnr)]),
    ...mix.notes.map((note) => ["Note", note]),
  ];
  return [
    banner(mix.status, mix.files.length ? "wrote" : "no model", mix.files[0] ?? mix.model, found && html("p", kept)),
    messages("problem", [mix.problem]),
    messages("warning", mix.warnings),
    card("Quality", factList(facts), tradeChart(mix.attempts, mix.min_sqnr, found && mix.after), blockList(mix.kept)),
    lossCard(mix.losses, "What each part would lose"),
  ];
}

function settingCard(model, candidate) {
  const facts = [
    ["Candidate", candidate && `${candidate.spec}, ${counted(candidate.runs, "run")}`],
    ["Reference", model.reference],
    ["Seed", `${model.seed}, ${counted(model.samples, "sample")}`],
    ...model.inputs.map((input) => ["Input", [html("code", `${input.name}  ${input.type}`), "  ", input.source]]),
    ...[...model.notes, ...(candidate?.notes ?? [])].map((note) => ["Note", note]),
  ];
  return card("How it was checked", factList(facts));
}

function candidateSections(model, candidate) {
  const { nodes, counts } = candidate;
  const graph = indexGraph(nodes);
  const table = nodeTable(nodes);
  const accepted = (model.accepted ?? []).filter((finding) => finding.label === candidate.label);
  const verdicts = Object.keys(SEVERITY).map((verdict) => [verdict, verdict === "covered" ? "checked only in a group" : verdict, counts[verdict]]);
  const prefix = candidate.findings.length > 1 ? commonPrefix(candidate.findings.flatMap((finding) => finding.nodes)) : "";
  const causes = rankedCauses(candidate.findings);
  const cards = [...causes.map((cause) => [cause, prefix]), ...accepted.map((finding) => [causeOf([finding]), ""])];
  return [
    messages("problem", [candidate.problem]),
    messages("warning", candidate.warnings),
    causesCard(candidate, causes, prefix),
    nodes.length > 1 && card(null, shares(verdicts), errorChart(nodes, (node) => table.search(node.name))),
    gradually(cards, 10, "cause", (shown) => causeCard(graph, ...shown)),
    tradeCard(candidate),
    lossCard(candidate.losses),
    nodes.length > 0 && card("Nodes", table.element),
  ];
}

/** `link(position)` is the address of a candidate's page. With none `chosen`, the first with the model's status is shown. */
function modelPage(model, chosen, link) {
  if (model.attempts) return mixPage(model);
  const { candidates } = model;
  const candidate = candidates[chosen] ?? candidates.find((c) => c.status === model.status) ?? candidates[0];
  const expected = ({ spec }) => (spec.startsWith("export:") ? "PyTorch" : spec === "torch" ? "its reference" : model.reference);
  const lines = candidates.map((c) => html("p", html("b", `${c.label} ${c.spec === "torch" ? "on PyTorch " : ""}${c.version}`), ` against ${expected(c)}: ${outcomeText(c)}`));
  const tabs = candidates.map((c, i) =>
    html("a", { href: link(i), "aria-current": c === candidate ? "page" : null }, c.label, " ", pill(c.status)));
  return [
    banner(model.status, model.status, model.model, lines, model.error && html("p", model.error)),
    (model.differences ?? []).map((difference) =>
      html("p.message", pill(difference.status, difference.change), " ", difference.label && html("b", difference.label), difference.what)),
    tabs.length > 1 && html("nav.tabs", tabs),
    candidate && answerCard(candidate),
    messages("warning", [...model.warnings, model.quick && "fusions were not tested (--quick)"]),
    candidate && candidateSections(model, candidate),
    candidate && settingCard(model, candidate),
  ];
}

