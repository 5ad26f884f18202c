"use strict";

// Everything from the result enters the page as a text node or an attribute, never as markup.

const CONTROL = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

function printable(value) {
  return String(value).replace(CONTROL, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(printable(child));
  }
  return element;
}

/** An element: html("td.number", {title}, children...). The attributes may be left out; false children are. */
function html(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Three significant digits. */
function number(value) {
  if (value === null || value === undefined) return "";
  const size = Math.abs(value);
  if (size >= 1e5 || (size < 1e-3 && size > 0)) return value.toExponential(2).replace(/\.?0+e/, "e").replace("+", "");
  return size >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Names differ at their end more often than at their start. */
function clipped(name, limit) {
  const letters = [...name];
  return letters.length <= limit ? name : "…" + letters.slice(1 - limit).join("");
}

function pill(status, label = status) {
  return html(`span.pill.${status}`, label);
}

function card(title, ...children) {
  return html("section.card", title && html("h2", title), children);
}

function messages(topic, list) {
  return list.filter(Boolean).map((message) => html(`p.message.${topic}`, html("b", topic), message));
}

/** Each fact is [title, content]; those without content are left out. */
function factList(facts) {
  return html("dl", facts.map(([title, content]) => content && [html("dt", title), html("dd", content)]));
}

function banner(status, word, title, ...lines) {
  return html(`header.banner.${status}`, html("div.verdict", word), html("div", html("h1", title), lines));
}

/** A bar of shares with its legend. Each part is [class, label, count]. */
function shares(parts) {
  const present = parts.filter(([, , count]) => count > 0);
  return html("div.shares",
    html("div.bar", present.map(([kind, , count]) => html(`i.${kind}`, { style: `flex-grow:${count}` }))),
    html("div.legend", present.map(([kind, label, count]) =>
      html("span", html(`i.${kind}`), html("b", count.toLocaleString("en")), " " + label))));
}

/** The first `step` items, and a button for the next. */
function gradually(items, step, noun, render) {
  const list = html("div");
  const more = html("button.more", { onclick: show });
  function show() {
    list.append(...items.slice(list.children.length, list.children.length + step).map((item) => render(item)));
    more.textContent = `Show more (${counted(items.length - list.children.length, noun)} left)`;
    more.hidden = list.children.length === items.length;
  }
  show();
  return [list, more];
}

const FAULTS = {
  values: "wrong values",
  precision: "less precise than the model declares",
  nonfinite: "NaN or infinity differs",
  shape: "wrong shape",
  type: "wrong type",
  nondeterministic: "differs from run to run",
  unwritten: "leaves elements unwritten",
  "out-of-bounds": "writes out of bounds",
  crash: "fails to run",
  state: "one run affects the next",
  refused: "refuses to load",
};

function faultText(finding) {
  const fault = FAULTS[finding.kind];
  if (finding.scope === "node" || !finding.nodes.length) return fault;
  if (finding.scope === "stretch") return `${fault}, somewhere in these nodes`;
  if (finding.kind === "state" || finding.kind === "refused") return fault;
  return "right alone, wrong together" + (finding.kind === "values" ? "" : `: ${fault}`);
}

/** The links of a chain, with its middle left out if it is long. */
function shortened(links) {
  return links.length > 6 ? [...links.slice(0, 3), `(${links.length - 5} more)`, ...links.slice(-2)] : links;
}

