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
    svg("text", { class: "title", x: CHART.left, y: 12 }, "Error over budget, node by node" + (highest > 1e6 ? " (cut off at 1e6)" : "")),
    axis.grid,
    bars,
    svg("line", { class: "limit", x1: CHART.left, x2: CHART.width - CHART.right, y1: limit, y2: limit }),
    svg("text", { class: "limit", x: CHART.left + 4, y: limit - 5 }, "budget"),
  ];
}

function driftPanel(columns, x) {
  const points = columns.map(({ drift }, i) => ({ drift, i })).filter(({ drift }) => drift > 0);
  if (!points.length) return null;
  const powers = points.map(({ drift }) => Math.log10(drift));
  const axis = logAxis(Math.floor(Math.min(...powers)), Math.floor(Math.max(...powers)) + 1, 196, 64, 3);
  const line = points.map(({ drift, i }) => `${x(i)},${axis.y(drift)}`).join(" ");
  const corner = (point) => `${x(point.i)},${axis.bottom}`;
  return [
    svg("text", { class: "title", x: CHART.left, y: 184 }, "Cumulative drift: relative error when the candidate runs node by node on its own results"),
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
      html("div", node.score === null ? node.reason : `${number(node.score)} of the budget`,
        node.drift > 0 && `, drift ${number(node.drift)}`));
  }

  const picture = svg("svg",
    { viewBox: `0 0 ${CHART.width} ${height}`, role: "img", "aria-label": "Error along the graph", onmousemove: point,
      onclick: (event) => choose(columns[columnAt(event)].node) },
    cursor, scorePanel(columns, x, slot), drift);
  return html("div.chart", picture, tip);
}

