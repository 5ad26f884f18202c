function heatMap({ rows, columns, cells }) {
  if (!cells.length) return null;
  const canvas = html("canvas.heat", { width: columns, height: rows });
  const side = 130 / Math.max(rows, columns / 2);
  canvas.style.cssText = `width:${Math.max(24, columns * side)}px;height:${Math.max(24, rows * side)}px`;
  const pen = canvas.getContext("2d");
  const densest = cells.reduce((a, b) => Math.max(a, b));
  cells.forEach((share, i) => {
    if (!(share > 0)) return;
    pen.fillStyle = `rgba(220, 50, 60, ${0.2 + (0.8 * share) / densest})`;
    pen.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });
  return html("figure", canvas, html("figcaption", `Where, over the last two axes (darkest: ${number(densest * 100)}% wrong)`));
}

function histogram({ histogram: bins }) {
  const most = Math.max(0, ...bins);
  if (!most) return null;
  const [slot, base] = [Math.min(44, 320 / bins.length), 114];
  const bars = bins.map((count, i) => {
    const height = count && Math.max(2, (98 * count) / most);
    const middle = (i + 0.5) * slot;
    return [
      svg("rect", { class: "diverged", x: i * slot + 3, y: base - height, width: slot - 6, height, rx: 2 }),
      count > 0 && svg("text", { x: middle, y: base - height - 4, "text-anchor": "middle" }, number(count)),
      svg("text", { x: middle, y: base + 14, "text-anchor": "middle" }, powerLabel(i) + "+"),
    ];
  });
  const width = slot * bins.length;
  return html("figure",
    svg("svg", { class: "histogram", width, height: 132 }, svg("line", { class: "grid", x2: width, y1: base, y2: base }), bars),
    html("figcaption", "Wrong elements, by times the allowed error"));
}

function worstElements(worst) {
  if (!worst.length) return null;
  const operands = worst.some((element) => element.operands.length);
  const titles = ["Worst elements", "Expected", "Got", "Allowed", ...(operands ? ["Operands"] : [])];
  return html("div.scroll", html("table.elements",
    html("thead", html("tr", titles.map((title) => html("th", title)))),
    html("tbody", worst.slice(0, 5).map((element) => html("tr",
      html("td", `[${element.index}]`), html("td", element.expected), html("td.wrong", element.actual),
      html("td", number(element.allowed)), operands && html("td", element.operands.join(", ")))))));
}

function findingFigures(finding) {
  const share = finding.wrong > 0 && finding.total > 0 && `${number((100 * finding.wrong) / finding.total)}%`;
  const figures = [
    [share, `wrong: ${finding.wrong.toLocaleString("en")} of ${finding.total.toLocaleString("en")}`],
    [finding.score > 0 && finding.score < 1e12 && `${number(finding.score)}×`, "the allowed error"],
    [number(finding.max_abs), "largest absolute error"],
    [number(finding.max_rel), "largest relative error"],
  ];
  return html("div.figures", figures.map(([value, label]) => value && html("div", html("b", value), label)));
}

function findingFacts(finding) {
  const facts = [
    ["Module", finding.module || (finding.source && "the top module")],
    ["Source", finding.source],
    ["Tensor", finding.tensor && `${finding.tensor}  ${finding.type}`],
    ["Inside", finding.path?.join(" › ")],
    ["Iteration", finding.iteration?.toString()],
    ["Step", finding.step === 0 ? "the prompt" : finding.step?.toString()],
    ["Sample", finding.sample > 0 && finding.sample],
    ["Shows", triggerText(finding)],
    ...(finding.inputs ?? []).map((input) => ["Input", `${input.name}  ${input.type}  ${input.source}`]),
    ["Optimiser pass", finding.pass],
    ["Avoid it with", finding.diagnoses?.find(({ code }) => code === "optimiser-pass")?.parameters?.[1]],
    ["Converted nodes", finding.candidate_nodes?.join(", ")],
    ["Save next", finding.save_next.join(", ")],
    ["Reproduce", finding.reproduce],
  ];
  return factList(facts.map(([title, value]) => [title, value && html("code", value)]));
}

function findingParts(graph, finding) {
  const [grade, effect] = effectParts({ worst: finding, effect: finding.effect });
  return [
    graphPicture(graph, finding),
    html("div.facts",
      messages("accepted", [finding.reason]),
      finding.hint && html("p.hint", finding.hint),
      grade && html("p.effect", grade, " ", effect),
      findingFigures(finding),
      html("div.pictures", heatMap(finding.map), histogram(finding.map)),
      worstElements(finding.worst),
      findingFacts(finding)),
  ];
}

/** Shows the worst finding of a cause, and any other on demand. An accepted finding has a `reason`. */
function causeCard(graph, { findings, worst }, prefix) {
  const parts = html("div.parts", findingParts(graph, worst));
  const label = (finding) => (finding.nodes[0]?.slice(prefix.length) ?? finding.tensor) + (finding === worst ? " (the worst)" : "");
  const choose = (event) => parts.replaceChildren(...findingParts(graph, findings[event.target.selectedIndex]).filter(Boolean));
  return html("section.card.finding",
    html("h2", html("span", findings.length > 1 ? tallyText(findings) : chainOf(worst, prefix)),
      pill("diverged", faultText(worst)),
      worst.reason !== undefined && pill("pass", "accepted"),
      findings.length > 1 && html("select", { onchange: choose, "aria-label": "The finding to show" },
        findings.map((finding) => html("option", { selected: finding === worst ? "" : null }, label(finding))))),
    parts);
}

