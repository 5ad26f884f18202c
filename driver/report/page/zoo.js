const STATUSES = ["diverged", "error", "inconclusive", "pass"];
const CHANGES = { regressed: "diverged", missing: "diverged", drifted: "inconclusive", new: "covered", fixed: "pass", same: "same" };

function modelLink(model, candidate, ...children) {
  return html("a", { href: `#model=${model.position}` + (candidate === null ? "" : `&candidate=${candidate}`) }, children);
}

/** Each group is [its words, its models]. */
function groupsCard(title, groups) {
  const row = ([words, members]) => {
    const links = html("div.links");
    const open = () => links.replaceChildren(...members.map((model) => modelLink(model, null, model.model)));
    return html("details", { ontoggle: open }, html("summary", html("b", counted(members.length, "model")), words), links);
  };
  return groups.length > 0 && card(title, gradually(groups, 12, "group", row));
}

/** Models by the keys that `keysOf(model)` gives, the largest group first. */
function groupCard(title, models, keysOf) {
  const pairs = models.flatMap((model) => [...new Set(keysOf(model))].map((key) => ({ key, model })));
  const groups = [...groupedBy(pairs, ({ key }) => key)].map(([key, members]) => [key, members.map(({ model }) => model)]);
  return groupsCard(title, groups.sort((a, b) => b[1].length - a[1].length));
}

function patternsOf(model) {
  return model.candidates.flatMap(({ findings }) => findings.map((finding) => `${patternText(finding)}: ${faultText(finding)}`));
}

/** Models by cause, the largest effect first. */
function patternCard(models) {
  const all = models.flatMap((model) => model.candidates.flatMap(({ label, findings }) => findings.map((finding) => ({ ...finding, model, label }))));
  const causes = [...groupedBy(all, ({ group }) => group).values()].map((findings) => {
    const distinct = (valueOf) => [...new Set(findings.map(valueOf))];
    const { worst } = causeOf(findings);
    return { worst, effect: worst.effect, patterns: distinct(patternText), labels: distinct((f) => f.label), models: distinct((f) => f.model) };
  });
  causes.sort((a, b) => byWeight(a, b) || b.models.length - a.models.length);
  return groupsCard("Findings by cause", causes.map(({ worst, effect, patterns, labels, models: members }) => {
    const [grade, size] = effectParts({ worst, effect });
    const details = [worst.hint, triggerText(worst), worst.pass && `the optimiser's pass ${worst.pass}`, grade && `worst effect: ${size}`];
    const title = `${shortened(patterns).join(", ")}: ${faultText(worst)}, on ${labels.join(", ")} `;
    return [[title, grade, html("p.detail", details.filter(Boolean).join("; "))], members];
  }));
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
  // A remark's figures differ from model to model too.
  const inGeneral = (warning, remarks = []) => {
    const known = remarks.find(({ parameters }) => parameters?.every((part) => warning.includes(part)));
    return (known?.parameters ?? []).reduce((words, part) => words.replace(part, "…"), warning);
  };
  const own = model.candidates.flatMap((c) => c.warnings.map((warning) => `${c.label}: ${inGeneral(warning, c.remarks)}`));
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

