const TABLE_STEP = 100;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * A table that can be sorted and searched, and draws only the first rows, so that its size does not matter.
 * A column is {title, value(row), cell(row)?, numeric?}. `words(row)` is the text that the search looks in.
 */
function dataTable(rows, columns, { noun, words } = {}) {
  let sorted = rows;
  let matching = rows;
  let order = {};
  let haystacks;
  const body = html("tbody");
  const count = html("span.count");
  const more = html("button.more", { onclick: extend }, "Show more");
  const input = html("input", { type: "search", placeholder: "Search", "aria-label": `Search the ${noun}s`, oninput: refresh });
  const headings = columns.map((column) =>
    html(column.numeric ? "th.number" : "th", html("button", { onclick: () => sortBy(column) }, column.title)));

  function cellOf(column, row) {
    const content = column.cell ? column.cell(row) : column.numeric ? number(column.value(row)) : column.value(row);
    return html(column.numeric ? "td.number" : "td", content);
  }

  function extend() {
    const next = matching.slice(body.children.length, body.children.length + TABLE_STEP);
    body.append(...next.map((row) => html("tr", columns.map((column) => cellOf(column, row)))));
    more.hidden = body.children.length === matching.length;
  }

  function refresh() {
    const terms = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (terms.length) haystacks ??= new Map(rows.map((row) => [row, words(row).toLowerCase()]));
    matching = sorted.filter((row) => terms.every((term) => haystacks.get(row).includes(term)));
    count.textContent = (terms.length ? `${matching.length.toLocaleString("en")} of ` : "") + counted(rows.length, noun);
    body.replaceChildren();
    extend();
  }

  /** Numbers start with the largest. Rows with no value come last either way. */
  function sortBy(column) {
    order = { column, sign: order.column === column ? -order.sign : column.numeric ? -1 : 1 };
    const compare = (a, b) => (typeof a === "number" ? a - b : COLLATOR.compare(a, b));
    sorted = rows
      .map((row) => ({ row, key: column.value(row) ?? null }))
      .sort((a, b) => (a.key === null) - (b.key === null) || (a.key === null ? 0 : order.sign * compare(a.key, b.key)))
      .map(({ row }) => row);
    headings.forEach((heading, i) =>
      heading.setAttribute("aria-sort", columns[i] !== column ? "none" : order.sign > 0 ? "ascending" : "descending"));
    refresh();
  }

  refresh();
  const element = html("div",
    words && html("div.tools", input, count),
    html("div.scroll", html("table", html("thead", html("tr", headings)), body)),
    more);
  function search(query) {
    input.value = query;
    refresh();
    element.scrollIntoView({ block: "center" });
  }
  return { element, search };
}

