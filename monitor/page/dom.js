// Builds elements. A string is only ever made a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Gives `old` the children of `fresh`. What has not changed stays, and so do focus, selection and scrolling.
 * @param {Node} old
 * @param {Node} fresh
 */
export function patch(old, fresh) {
  const [had, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  had.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const own = had[index];
    if (!own) {
      old.appendChild(node);
    } else if (own instanceof HTMLElement && node instanceof HTMLElement && own.tagName === node.tagName) {
      for (const name of own.getAttributeNames()) if (!node.hasAttribute(name)) own.removeAttribute(name);
      for (const { name, value } of node.attributes) {
        // The page's policy forbids that attribute, and allows the property.
        if (name === "style") own.style.cssText = value;
        else if (own.getAttribute(name) !== value) own.setAttribute(name, value);
      }
      patch(own, node);
    } else if (!own.isEqualNode(node)) {
      own.replaceWith(node);
    }
  });
}

/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {(text: string) => HTMLElement} */
export const faint = (text) => h("span", { class: "faint" }, text);

/** @type {(title: string, ...children: (Child | Child[])[]) => HTMLElement} */
export const card = (title, ...children) => h("section", { "aria-label": title }, h("h2", {}, title), ...children);

/** @type {(label: string, ...children: Child[]) => HTMLElement} */
export const scrolling = (label, ...children) =>
  h("div", { class: "scrolls", tabindex: "0", role: "group", "aria-label": label }, children);

/** @type {(pairs: [string, Child][]) => HTMLElement} */
export const facts = (pairs) =>
  h("dl", {}, pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/**
 * It only pictures a number that stands beside it.
 * @param {number} share
 */
export function bar(share, tone = "") {
  const fill = h("span", {});
  fill.style.width = `${Math.round(100 * Math.min(1, share || 0))}%`;
  return h("span", { class: `bar ${tone}`, "aria-hidden": "true" }, fill);
}

/**
 * A message, with the names that it has in backquotes set as code.
 * @param {string} message
 */
export function sentence(message) {
  // Not where it starts with the name of a pod or a topic.
  const parts = message.replace(/^[a-z](?=[a-z]* (?!partition))/, (first) => first.toUpperCase()).split("`");
  return h("span", {}, parts.map((part, index) => (index % 2 ? h("code", {}, part) : part)));
}

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child | Child[], style?: "number" | "prose"] | false} Column
 */

/**
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
export function table(label, rows, columns) {
  const shown = columns.filter((column) => column !== false);
  const head = h("tr", {}, shown.map(([title, , style = ""]) => h("th", { scope: "col", class: style }, title)));
  const body = rows.map((row) => h("tr", {}, shown.map(([, cell, style = ""]) => h("td", { class: style }, cell(row)))));
  return scrolling(label, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
