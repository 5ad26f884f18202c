// Findings by cause and by how much they matter, as in causes.cpp.

const NO_AGREEMENT = -999;
const GRADES = [[20, "severe", "diverged"], [40, "noticeable", "diverged"], [80, "slight", "inconclusive"], [Infinity, "negligible", "same"]];
const UNMEASURED = 40;
const TRIGGERS = {
  shape: "other shapes (--thorough)", large: "large values", small: "small values", integers: "extreme integers (--thorough)",
  branch: "a branch that the inputs do not take", nonfinite: "NaN or infinity (--thorough)",
};

function decibels(agreement) {
  return agreement.sqnr ?? Infinity;
}

/** Orders anything that has a `worst` finding and perhaps an `effect`. */
function byWeight(a, b) {
  const rank = ({ worst, effect }) => (effect ? decibels(effect) : ["values", "precision"].includes(worst.kind) ? UNMEASURED : -Infinity);
  return Boolean(a.worst.trigger) - Boolean(b.worst.trigger) || (rank(a) > rank(b)) - (rank(a) < rank(b));
}

function causeOf(findings) {
  const measured = findings.filter((finding) => finding.effect).sort((a, b) => decibels(a.effect) - decibels(b.effect) || 0);
  const worst = measured[0] ?? findings[0];
  const effect = worst.effect && { ...worst.effect };
  const noise = measured.filter((f) => f.effect.name === effect.name).reduce((sum, f) => sum + 10 ** (-decibels(f.effect) / 10), 0);
  if (noise > 0 && effect.sqnr !== NO_AGREEMENT) effect.sqnr = -10 * Math.log10(noise);
  return { findings, worst, effect, partly: measured.length < findings.length };
}

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function rankedCauses(findings) {
  return [...groupedBy(findings, ({ group }) => group).values()].map(causeOf).sort(byWeight);
}

/** The scopes that long names all start with. */
function commonPrefix(names) {
  const sorted = [...names].sort();
  const [first, last] = [sorted[0], sorted.at(-1)];
  if (first === last || !names.some((name) => name.length > 24)) return "";
  let length = 0;
  while (length < first.length - 1 && first[length] === last[length]) length++;
  const shared = first.slice(0, length);
  const prefix = shared.replace(shared.includes("/", 1) ? /[^/]*$/ : /[^._]*$/, "");
  return prefix.length < 7 ? "" : prefix;
}

function patternText(finding) {
  return shortened(finding.ops).join(" → ") || "the whole graph";
}

/** "6 Erf, 2 Pad → MaxPool" */
function tallyText(findings) {
  const groups = [...groupedBy(findings, patternText)].sort((a, b) => b[1].length - a[1].length);
  const others = groups.slice(3).reduce((sum, [, members]) => sum + members.length, 0);
  return [...groups.slice(0, 3).map(([pattern, { length }]) => `${length} ${pattern}`), ...(others ? [counted(others, "other")] : [])].join(", ");
}

/** The blamed nodes, without `prefix`, and with what else they share said once. */
function chainOf(finding, prefix) {
  const names = finding.nodes.map((name) => name.slice(prefix.length));
  const shared = commonPrefix(names);
  const links = shortened(names.map((name, i) => {
    const rest = name.slice(shared.length);
    return [html("code", rest), !(shared && rest.startsWith(finding.ops[i])) && [" ", finding.ops[i]]];
  }));
  if (!links.length) return "The whole graph";
  return [shared && html("code.faint", shared + " "), links.map((link, i) => [i > 0 && html("span.arrow", " → "), link])];
}

function sizeText(sqnr) {
  const share = 10 ** (-sqnr / 20);
  return share < 1e-5 ? "under 0.001%" : share >= 10 ? `${number(share)} times its size` : `${number(100 * share)}%`;
}

function top1Text({ top1 }) {
  return top1 === 1 ? "the same top-1" : `another top-1 in ${number(100 * (1 - top1))}% of rows`;
}

/** The grade, and the words for it. */
function effectParts({ effect, partly = false, findings = [] }) {
  if (!effect) return [null, "not measured"];
  if (effect.sqnr === null) return [pill("same", "none"), partly ? "where it was measured" : "on these inputs"];
  if (effect.sqnr === NO_AGREEMENT) return [pill("diverged", "severe"), `changes where '${effect.name}' is finite, or its shape`];
  const [, word, tone] = GRADES.find(([below]) => effect.sqnr < below);
  const size = (findings.length > 1 && effect.sqnr < 100 ? "about " : "") + sizeText(effect.sqnr) + (partly ? " or more" : "");
  return [pill(tone, word), `changes '${effect.name}' by ${size} (${effect.sqnr.toFixed(0)} dB)` + ((effect.top1 ?? 1) < 1 ? `, with ${top1Text(effect)}` : "")];
}

function outputsText({ outputs = [] }) {
  if (!outputs.length) return null;
  const worst = outputs.reduce((a, b) => (decibels(b) < decibels(a) ? b : a));
  if (worst.sqnr === null) return "equal to the reference's";
  const name = `'${worst.name}'` + (outputs.length > 1 ? `, the worst of ${outputs.length},` : "");
  if (worst.sqnr === NO_AGREEMENT) return `${name} is not finite where the reference's is, or the reverse, or has another shape`;
  const figures = [`SQNR ${worst.sqnr.toFixed(0)} dB`, worst.cosine !== null && `cosine ${worst.cosine.toFixed(6)}`, worst.top1 !== null && top1Text(worst)];
  return `${name} is off by ${sizeText(worst.sqnr)} (${figures.filter(Boolean).join(", ")})`;
}

function triggerText({ trigger }) {
  return trigger && `only with ${TRIGGERS[trigger] ?? trigger}`;
}

function adviceOf(finding) {
  if (finding.allow) return ["If that is acceptable, add ", html("code", `--allow ${finding.allow}`)];
  const avoid = finding.diagnoses?.find(({ code }) => code === "optimiser-pass")?.parameters?.[1];
  if (finding.pass) return ["Switch off the optimiser's pass ", html("code", finding.pass), avoid && [": ", html("code", avoid)]];
  if (finding.save_next.length) return "Save more tensors to narrow it";
  if (finding.reproduce) return ["Report it with ", html("code", finding.reproduce)];
  return finding.nodes.length > 0 && ["Report it: ", html("code", "--repro DIR"), " writes a small model that shows it"];
}

/** The note that says what a pass tried. */
function coverageNote({ status, remarks = [], notes }) {
  const coverage = status === "pass" && remarks.find(({ code }) => code === "coverage");
  return coverage && notes.find((note) => (coverage.parameters ?? []).every((part) => note.includes(part)));
}

/** What is wrong, whether it matters and what to do. */
function causesCard(candidate, causes, prefix) {
  const first = candidate.findings.length > 1 && candidate.findings.find((finding) => finding.nodes.length);
  const facts = [["Outputs", outputsText(candidate)], ["First to diverge", first && chainOf(first, prefix)], ["Names start with", prefix && html("code", prefix)]];
  const row = (cause) => {
    const { worst, findings } = cause;
    const [grade, effect] = effectParts(cause);
    // The advice repeats the end of an approximation's hint.
    const hint = worst.allow ? worst.hint.split("; ")[0] : worst.hint;
    return html("div.cause",
      html("div", html("b", findings.length > 1 ? tallyText(findings) : chainOf(worst, prefix)),
        html("p", [faultText(worst), hint].filter(Boolean).join(": "), worst.trigger && `; ${triggerText(worst)}`)),
      html("div", grade, html("p", effect)),
      html("div", adviceOf(worst)));
  };
  return causes.length > 0 && card(null,
    html("div.cause.heading", ["What is wrong", "Effect on the outputs", "What to do"].map((title) => html("div", title))),
    gradually(causes, 5, "cause", row),
    factList(facts));
}
