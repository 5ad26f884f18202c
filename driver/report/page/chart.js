const CHART = { width: 1080, left: 58, right: 8, maxColumns: 500 };
const SEVERITY = { match: 0, covered: 1, unchecked: 2, diverged: 3 };

function powerLabel(power) {
  return power >= -2 && power <= 3 ? String(10 ** power) : `1e${power}`;
}

/** A logarithmic axis from 10^low to 10^high, with its grid. `y` clamps. */
function logAxis(low, high, top, height, ticks) {
  const y = (value) => top + height * (1 - Math.min(1, Math.max(0, (Math.log10(value) - low) / (high - low))));
  const step = Math.ceil((high - low) / ticks);
  const grid = [];
  for (let power = Math.ceil(low / step) * step; power <= high; power += step) {
    const at = y(10 ** power);
    grid.push(svg("line", { class: "grid", x1: CHART.left, x2: CHART.width - CHART.right, y1: at, y2: at }));
    grid.push(svg("text", { x: CHART.left - 8, y: at + 4, "text-anchor": "end" }, powerLabel(power)));
  }
  return { y, grid, bottom: top + height };
}

/** Neighbours share a column where there are too many to draw, and the worst of them stands for it. */
function chartColumns(nodes) {
  const count = Math.min(nodes.length, CHART.maxColumns);
  const columns = [];
  nodes.forEach((node, position) => {
    const column = (columns[Math.floor((position * count) / nodes.length)] ??= { node, drift: 0 });
    const worse = SEVERITY[node.verdict] - SEVERITY[column.node.verdict] || node.score - column.node.score;
    if (worse > 0) column.node = node;
    column.drift = Math.max(column.drift, node.drift ?? 0);
  });
  return columns;
}

function scorePanel(columns, x, slot) {
  const highest = Math.max(1, ...columns.map(({ node }) => node.score ?? 0));
  const axis = logAxis(-3, Math.min(6, Math.floor(Math.log10(highest)) + 1), 24, 130, 5);
  const width = Math.max(1.5, Math.min(slot * 0.7, 22));
  const bars = columns.map(({ node }, i) => {
    const stub = node.verdict === "match" ? 2 : 8;
    const top = Math.min(axis.y(node.score ?? (node.verdict === "diverged" ? Infinity : 0)), axis.bottom - stub);
    return svg("rect", { class: node.verdict, x: x(i) - width / 2, y: top, width, height: axis.bottom - top, rx: 1.5 });
  });
  const limit = axis.y(1);
  return [
    svg("text", { class: "title", x: CHART.left, y: 12 }, "Each node's error, as a multiple of what is allowed" + (highest > 1e6 ? " (cut off at 1e6)" : "")),
    axis.grid,
    bars,
    svg("line", { class: "limit", x1: CHART.left, x2: CHART.width - CHART.right, y1: limit, y2: limit }),
    svg("text", { class: "limit", x: CHART.left + 4, y: limit - 5 }, "allowed"),
  ];
}

function driftPanel(columns, x) {
  const points = columns.map(({ drift }, i) => ({ drift, i })).filter(({ drift }) => drift > 0);
  if (!points.length) return null;
  const powers = points.map(({ drift }) => Math.log10(drift));
  const high = Math.floor(Math.max(...powers)) + 1;
  // Beside a mask's huge values, an error looks far smaller than any rounding.
  const axis = logAxis(Math.max(Math.floor(Math.min(...powers)), Math.min(-9, high - 3)), high, 196, 64, 3);
  const line = points.map(({ drift, i }) => `${x(i)},${axis.y(drift)}`).join(" ");
  const corner = (point) => `${x(point.i)},${axis.bottom}`;
  return [
    svg("text", { class: "title", x: CHART.left, y: 184 }, "How the relative error builds up when each node is fed the candidate's own results"),
    axis.grid,
    svg("polygon", { class: "drift", points: `${corner(points[0])} ${line} ${corner(points.at(-1))}` }),
    svg("polyline", { class: "drift", points: line }),
  ];
}

/** Error along the graph. A click calls `choose(node)`. */
function errorChart(nodes, choose) {
  const columns = chartColumns(nodes);
  const slot = (CHART.width - CHART.left - CHART.right) / columns.length;
  const x = (i) => CHART.left + slot * (i + 0.5);
  const drift = driftPanel(columns, x);
  const height = drift ? 266 : 160;
  const cursor = svg("rect", { class: "cursor", y: 20, width: slot, height: height - 24 });
  const tip = html("div.tip");

  function columnAt(event) {
    const box = picture.getBoundingClientRect();
    const at = ((event.clientX - box.left) * CHART.width) / box.width;
    return Math.min(columns.length - 1, Math.max(0, Math.floor((at - CHART.left) / slot)));
  }

  function point(event) {
    const i = columnAt(event);
    const { node } = columns[i];
    const share = x(i) / CHART.width;
    cursor.setAttribute("x", x(i) - slot / 2);
    tip.style.cssText = share < 0.5 ? `left:calc(${share * 100}% + 16px)` : `right:calc(${100 - share * 100}% + 16px)`;
    tip.replaceChildren(html("code", clipped(node.name, 60)), html("div", node.op, " ", pill(node.verdict)),
      html("div", node.score === null ? node.reason : `${number(node.score)} times the allowed error`,
        node.drift > 0 && `, drift ${number(node.drift)}`));
  }

  const picture = svg("svg",
    { viewBox: `0 0 ${CHART.width} ${height}`, role: "img", "aria-label": "Error along the graph", onmousemove: point,
      onclick: (event) => choose(columns[columnAt(event)].node) },
    cursor, scorePanel(columns, x, slot), drift);
  return html("div.chart", picture, tip);
}

/** Quality against the share of the work that is kept precise. Points are {kept, work, sqnr}, by their work. */
function tradeChart(all, target = null, chosen = null) {
  const points = all.filter(({ sqnr }) => sqnr !== null && sqnr < Infinity);
  if (!points.length) return null;
  const levels = [...points.map(({ sqnr }) => sqnr).filter((sqnr) => sqnr > NO_AGREEMENT), ...(target === null ? [] : [target])];
  const low = Math.max(-20, 10 * Math.floor(Math.min(60, ...levels) / 10));
  const high = Math.max(low + 10, 10 * Math.floor(Math.max(0, ...levels) / 10) + 10);
  const widest = Math.min(1, 1.1 * Math.max(...points.map(({ work }) => work))) || 1;
  const [top, bottom, right] = [26, 206, CHART.width - 24];
  const x = (work) => CHART.left + ((right - CHART.left) * work) / widest;
  const y = (sqnr) => bottom - ((bottom - top) * (Math.max(sqnr, low) - low)) / (high - low);
  const across = (kind, sqnr) => svg("line", { class: kind, x1: CHART.left, x2: right, y1: y(sqnr), y2: y(sqnr) });
  const grid = [];
  for (let sqnr = low; sqnr <= high; sqnr += 10 * Math.ceil((high - low) / 60))
    grid.push(across("grid", sqnr), svg("text", { x: CHART.left - 8, y: y(sqnr) + 4, "text-anchor": "end" }, `${sqnr} dB`));
  for (const work of [0, 0.25, 0.5, 0.75, 1].map((share) => share * widest))
    grid.push(svg("text", { x: x(work), y: bottom + 18, "text-anchor": "middle" }, `${number(100 * work)}%`));
  const dot = (point, kind, r) => svg("circle", { class: kind, cx: x(point.work), cy: y(point.sqnr), r },
    svg("title", {}, `${counted(point.kept, "node")}, ${number(100 * point.work)}% of the work: ` +
      (point.sqnr > NO_AGREEMENT ? `${point.sqnr.toFixed(1)} dB` : "NaN or infinity")));
  let best = -Infinity;
  const line = points.map(({ work, sqnr }) => `${x(work)},${y((best = Math.max(best, sqnr)))}`).join(" ");
  const title = "SQNR of the worst output, against the share of the work that is kept precise";
  return html("div.chart.trade", svg("svg", { viewBox: `0 0 ${CHART.width} 232`, role: "img", "aria-label": title },
    svg("text", { class: "title", x: CHART.left, y: 12 }, title),
    grid,
    target !== null && [across("limit", target), svg("text", { class: "limit", x: right, y: y(target) - 5, "text-anchor": "end" }, "target")],
    svg("polyline", { class: "drift", points: line }),
    points.length <= CHART.maxColumns && points.map((point) => dot(point, "tried", 3)),
    chosen && dot({ ...chosen, sqnr: chosen.sqnr ?? high }, "chosen", 6)));
}
