const BOX = { width: 124, height: 40, across: 136, down: 60 };

/** What the pictures of one candidate's graph look up. */
function indexGraph(nodes) {
  const readers = nodes.map(() => []);
  nodes.forEach((node, position) => node.producers.forEach((producer) => readers[producer].push(position)));
  return { nodes, readers, positions: new Map(nodes.map((node, position) => [node.name, position])) };
}

/** The positions of the blamed nodes, or of the node that holds them, and of a few neighbours. */
function neighbourhood(graph, finding) {
  const find = (names) => names.map((name) => graph.positions.get(name)).filter((position) => position !== undefined);
  const own = find(finding.nodes);
  const all = own.length ? own : find(finding.path ?? []).slice(0, 1);
  const blamed = all.length > 8 ? [...all.slice(0, 4), ...all.slice(-4)] : all;
  const shown = new Set(blamed);
  const widen = (from, next) => {
    const added = [...new Set(from.flatMap(next))].filter((position) => !shown.has(position)).slice(0, 3);
    added.forEach((position) => shown.add(position));
    return added;
  };
  for (const next of [(position) => graph.nodes[position].producers, (position) => graph.readers[position]]) {
    const near = widen(blamed, next);
    if (blamed.length === 1) widen(near.slice(0, 1), next);
  }
  return { blamed: new Set(all), shown: [...shown].sort((a, b) => a - b) };
}

/** Each node lies one row below the lowest that feeds it. */
function graphRows(graph, shown) {
  const depths = new Map();
  const rows = [];
  for (const position of shown) {
    const depth = Math.max(-1, ...graph.nodes[position].producers.map((producer) => depths.get(producer) ?? -1)) + 1;
    depths.set(position, depth);
    (rows[depth] ??= []).push(position);
  }
  return rows;
}

function graphPicture(graph, finding) {
  const { blamed, shown } = neighbourhood(graph, finding);
  if (!shown.length) return null;
  const rows = graphRows(graph, shown);
  const width = Math.max(2, ...rows.map((row) => row.length)) * BOX.across;
  const places = new Map(rows.flatMap((row, depth) => row.map((position, i) =>
    [position, { x: width / 2 + (i - (row.length - 1) / 2) * BOX.across, y: 2 + depth * BOX.down }])));

  const edges = shown.flatMap((position) => graph.nodes[position].producers.filter((p) => places.has(p)).map((producer) => {
    const [from, to] = [places.get(producer), places.get(position)];
    const [start, end] = [from.y + BOX.height, to.y - 1];
    // An edge that skips a row bows round it.
    const bow = end - start > BOX.down ? (from.x <= width / 2 ? -1 : 1) * BOX.width * 0.9 : 0;
    const curve = `M${from.x},${start} C${from.x + bow},${start + 12} ${to.x + bow},${end - 14} ${to.x},${end - 3}`;
    return svg("path", { class: "edge", d: `${curve} m-3,-2 l3,4 l3,-4` });
  }));
  const boxes = shown.map((position) => {
    const node = graph.nodes[position];
    const { x, y } = places.get(position);
    return svg("g", { class: `box ${blamed.has(position) ? "blamed" : node.verdict}` },
      svg("title", {}, `${node.name}: ${node.verdict}`),
      svg("rect", { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height, rx: 8 }),
      svg("text", { class: "op", x, y: y + 17 }, clipped(node.op, 16)),
      svg("text", { class: "name", x, y: y + 32 }, clipped(node.name, 17)));
  });
  const height = (rows.length - 1) * BOX.down + BOX.height + 4;
  return svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The graph around the finding" },
    edges, boxes);
}

