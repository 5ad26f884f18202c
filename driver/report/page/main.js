const result = JSON.parse(document.getElementById("data").textContent);

/** Kept with its place, so that the search and the order are still there on coming back. */
const overview = { element: null, scroll: 0 };

function show() {
  const address = new URLSearchParams(location.hash.slice(1));
  const position = parseInt(address.get("model"), 10);
  const chosen = parseInt(address.get("candidate"), 10);
  const model = result.models ? result.models[position] : result;
  if (overview.element?.isConnected) overview.scroll = scrollY;
  const link = (candidate) => `#${result.models ? `model=${position}&` : ""}candidate=${candidate}`;
  const page = model
    ? html("div", result.models && html("a.back", { href: "#" }, "← All models"), modelPage(model, chosen, link))
    : (overview.element ??= html("div", zooPage(result)));
  document.getElementById("page").replaceChildren(page);
  scrollTo(0, model ? 0 : overview.scroll);
}

if (result.groups) {
  document.getElementById("page").replaceChildren(html("div", huntPage(result)));
} else {
  addEventListener("hashchange", show);
  show();
}
