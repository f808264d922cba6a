// Builds the page from nodes, never from markup, so that whatever the mill sends stays text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const box = (classes, ...children) => html("div", { class: classes }, children);
export const text = (classes, words) => html("p", { class: classes }, words);
export const list = (lines) => html("ul", {}, lines.map((line) => html("li", {}, line)));
export const fill = (node, ...children) => node.replaceChildren(...present(children));
export const button = (label, onclick, attributes) => html("button", { type: "button", onclick, ...attributes }, label);

export function panel(title, aside, ...children) {
  const heading = box("heading", html("h2", {}, title), aside && html("small", {}, aside));
  return html("section", { class: "panel", "aria-label": title }, heading, children);
}

/** Each fact is [label, value, remark]. */
export function facts(entries, classes = "") {
  const fact = ([label, value, remark]) =>
    box("", html("dt", {}, label), html("dd", {}, value, remark && html("small", {}, remark)));
  return html("dl", { class: `facts ${classes}` }, entries.filter(Boolean).map(fact));
}

/** Columns from number `firstFigure` on are set to the right. */
export function table(header, rows, { firstFigure = header.length, rowClass = () => null, classes = "" } = {}) {
  const cells = (tag, row) => row.map((cell, index) => html(tag, { class: index >= firstFigure && "figure" }, cell));
  const body = rows.map((row, index) => html("tr", { class: rowClass(index) }, cells("td", row)));
  return box(`scroll ${classes}`, html("table", {}, html("thead", {}, html("tr", {}, cells("th", header))), html("tbody", {}, body)));
}

/** Each bar is {label, count}, and fills its row at `full`. */
export function bars(entries, full, caption = (count) => count.toLocaleString("en")) {
  return box("bars", entries.map(({ label, count }) => {
    const bar = box("");
    bar.style.width = `${100 * Math.min(count / full, 1)}%`;
    return [html("span", {}, label), box("bar", bar), html("span", {}, caption(count))];
  }));
}

/** A box that is built anew only when its data changes, so that a click or a selection in it is not lost. */
export function region(build, classes = "stack") {
  const node = box(classes);
  let shown;
  node.show = (data) => {
    const content = JSON.stringify(data);
    if (content !== shown) fill(node, build(data));
    shown = content;
  };
  return node;
}
