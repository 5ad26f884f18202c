function outcomeText(candidate) {
  const { findings, nodes, counts } = candidate;
  if (!findings.length && counts.unchecked === nodes.length && candidate.status !== "pass") return "nothing checked";
  const found = findings.length ? counted(findings.length, "finding") : "no finding";
  const causes = new Set(findings.map(groupOf)).size;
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
    numeric("Error / budget", "score"),
    numeric("Absolute", "max_abs"),
    numeric("Relative", "max_rel"),
    ...ifAny("drift", numeric("Drift", "drift")),
    ...ifAny("resolution", numeric("Resolution", "resolution")),
    ...ifAny("kernel", text("Kernel", "kernel")),
    ...ifAny("reason", text("Reason", "reason")),
  ];
  const words = (node) => [node.name, node.op, node.verdict, node.kernel, node.reason].join(" ");
  return dataTable(rows, columns, { noun: "node", words });
}

function lossCard(losses) {
  const remark = (loss) => [loss.overflow && "overflows", loss.keep_precise && "keep in higher precision"];
  const columns = [
    { title: "Tensor", value: (loss) => loss.tensor, cell: (loss) => html("code", loss.tensor) },
    { title: "Nodes", value: (loss) => shortened(loss.nodes).join(" → ") },
    { title: "SQNR, dB", numeric: true, value: (loss) => loss.sqnr },
    { title: "Remark", value: (loss) => remark(loss).filter(Boolean).join("; ") },
  ];
  return losses.length > 0 && card("What the conversion loses", dataTable(losses, columns, { noun: "loss" }).element);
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
  const verdicts = Object.keys(SEVERITY).map((verdict) => [verdict, verdict, counts[verdict]]);
  const prefix = commonPrefix(candidate.findings.flatMap((finding) => finding.nodes));
  const causes = rankedCauses(candidate.findings);
  const cards = [...causes.map((cause) => [cause, prefix]), ...accepted.map((finding) => [causeOf([finding]), ""])];
  return [
    messages("problem", [candidate.problem]),
    messages("warning", candidate.warnings),
    causesCard(candidate, causes, prefix),
    nodes.length > 0 && card(null, shares(verdicts), errorChart(nodes, (node) => table.search(node.name))),
    gradually(cards, 10, "cause", (shown) => causeCard(graph, ...shown)),
    lossCard(candidate.losses),
    nodes.length > 0 && card("Nodes", table.element),
  ];
}

/** `link(position)` is the address of a candidate's page. With none `chosen`, the first with the model's status is shown. */
function modelPage(model, chosen, link) {
  const { candidates } = model;
  const candidate = candidates[chosen] ?? candidates.find((c) => c.status === model.status) ?? candidates[0];
  const lines = candidates.map((c) => [
    html("p", html("b", `${c.label} ${c.version}`), ` against ${c.spec.startsWith("export:") ? "PyTorch" : model.reference}: ${outcomeText(c)}`),
    c === candidate && [coverageNote(c), !c.findings.length && c.outputs && `outputs: ${outputsText(c)}`].map((line) => line && html("p", line)),
  ]);
  const tabs = candidates.map((c, i) =>
    html("a", { href: link(i), "aria-current": c === candidate ? "page" : null }, c.label, " ", pill(c.status)));
  return [
    banner(model.status, model.status, model.model, lines, model.error && html("p", model.error)),
    (model.differences ?? []).map((difference) =>
      html("p.message", pill(difference.status, difference.change), " ", difference.label && html("b", difference.label), difference.what)),
    messages("warning", [...model.warnings, model.quick && "fusions were not tested (--quick)"]),
    tabs.length > 1 && html("nav.tabs", tabs),
    candidate && candidateSections(model, candidate),
    candidate && settingCard(model, candidate),
  ];
}

