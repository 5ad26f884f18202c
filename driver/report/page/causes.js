// Findings by cause and by how much they matter, as in causes.cpp.

const NO_AGREEMENT = -999;
const GRADES = [[20, "severe", "diverged"], [40, "noticeable", "diverged"], [80, "slight", "inconclusive"], [Infinity, "negligible", "same"]];
const UNMEASURED = 40;
const MOST_DECIBELS = 150;
const TRIGGERS = {
  shape: "other shapes (--thorough)", large: "large values", small: "small values", integers: "extreme integers (--thorough)",
  branch: "a branch that the inputs do not take", nonfinite: "NaN or infinity (--thorough)",
};

function decibels(agreement) {
  return agreement.sqnr ?? Infinity;
}

function isHidden({ diagnoses = [] }) {
  return diagnoses.some(({ code }) => code === "not-in-whole-model");
}

/** Orders anything that has a `worst` finding and perhaps an `effect`. */
function byWeight(a, b) {
  const rank = ({ worst, effect }) => (effect ? decibels(effect) : ["values", "precision"].includes(worst.kind) ? UNMEASURED : -Infinity);
  return isHidden(a.worst) - isHidden(b.worst) || Boolean(a.worst.trigger) - Boolean(b.worst.trigger) || (rank(a) > rank(b)) - (rank(a) < rank(b));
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

function decibelsText(sqnr) {
  return sqnr > MOST_DECIBELS ? `over ${MOST_DECIBELS} dB` : `${Math.round(sqnr)} dB`;
}

/** The grade, and the words for it. */
function effectParts({ worst, effect, partly = false, findings = [] }) {
  const unseen = isHidden(worst) && pill("same", "not seen");
  if (!effect) return unseen ? [unseen, "in the whole model, which runs"] : [null, "not measured"];
  if (effect.sqnr === null) return [pill("same", "none"), `the outputs do not change ${partly ? "where it was measured" : "on these inputs"}`];
  const outright = effect.sqnr === NO_AGREEMENT;
  const figure = (findings.length > 1 && effect.sqnr < 100 ? "about " : "") + sizeText(effect.sqnr) + (partly ? " or more" : "");
  const change = `'${effect.name}' ` + (outright ? "outright" : `by ${figure} (${decibelsText(effect.sqnr)})`);
  if (unseen) return [unseen, `in the whole model, where it would have changed ${change}`];
  const [, word, tone] = GRADES.find(([below]) => effect.sqnr < below);
  return [pill(tone, word), `changes ${change}` + (!outright && (effect.top1 ?? 1) < 1 ? `, with another top-1 in ${number(100 * (1 - effect.top1))}% of rows` : "")];
}

function triggerText({ trigger }) {
  return trigger && `only with ${TRIGGERS[trigger] ?? trigger}`;
}

/** The note that says what a remark of this code does. */
function noteOf({ remarks = [], notes }, code) {
  const remark = remarks.find((each) => each.code === code);
  return remark && notes.find((note) => (remark.parameters ?? []).every((part) => note.includes(part)));
}

/** Lets a line break after a slash in a long name, and not inside an option. */
function wrapped(words) {
  return words.split(/(\(?--[a-z-]+)/).map((part, i) => (i % 2 ? html("span.option", part)
    : part.split(/(?<=.\/)/).map((piece) => [piece, html("wbr")])));
}

/** The words are those of answer.cpp. */
function answerCard(candidate) {
  const { outputs, cause, next } = candidate.answer;
  const parts = [["How far off are the outputs?", outputs], ["Rounding or a fault?", cause], ["What to do", next]];
  const notes = [noteOf(candidate, "by-default"), candidate.status === "pass" && noteOf(candidate, "coverage")];
  return html(`section.card.answer.${candidate.status}`,
    parts.map(([question, words]) => html("div", html("h2", question), html("p", wrapped(words)))),
    notes.map((note) => note && html("small", note)));
}

/** What is wrong and whether it matters, where there are several findings. */
function causesCard(candidate, causes, prefix) {
  const first = candidate.findings.find((finding) => finding.nodes.length);
  const facts = [["First to diverge", first && chainOf(first, prefix)], ["Names start with", prefix && html("code", prefix)]];
  const row = (cause) => {
    const { worst, findings } = cause;
    const [grade, effect] = effectParts(cause);
    return html("div.cause",
      html("div", html("b", findings.length > 1 ? tallyText(findings) : chainOf(worst, prefix)),
        html("p", [faultText(worst), worst.hint].filter(Boolean).join(": "), worst.trigger && `; ${triggerText(worst)}`)),
      html("div", grade, html("p", effect)));
  };
  return candidate.findings.length > 1 && card(null,
    html("div.cause.heading", ["What is wrong", "Effect on the outputs"].map((title) => html("div", title))),
    gradually(causes, 5, "cause", row),
    factList(facts));
}
