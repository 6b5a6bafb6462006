// DOM construction. String children become text nodes, so users' text is never parsed as markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} className @param {Child[]} children */
export function createBox(className, ...children) {
  return createElement("div", { className }, ...children);
}

/** @param {string} label @param {() => unknown} action @param {Partial<HTMLButtonElement>} properties */
export function createButton(label, action, properties = {}) {
  return createElement("button", { type: "button", onclick: () => action(), ...properties }, label);
}

/**
 * Create a button that leaves the focus and the selection in the text field when it is clicked.
 * @type {typeof createButton}
 */
export function createToolButton(label, action, properties = {}) {
  return createButton(label, action, { onmousedown: (event) => event.preventDefault(), ...properties });
}

/** @param {string} label @param {HTMLElement} control */
export function createField(label, control) {
  return createElement("label", { className: "field" }, createElement("span", {}, label), control);
}

/** @param {Record<string, string>} labelsByValue @param {Partial<HTMLSelectElement>} properties */
export function createSelect(labelsByValue, properties) {
  const options = Object.entries(labelsByValue).map(([value, label]) => new Option(label, value));
  const select = createElement("select", {}, ...options);
  Object.assign(select, properties);
  return select;
}

/** @param {string[]} headings @param {Child[][]} rows */
export function createTable(headings, rows) {
  const header = createElement("tr", {}, ...headings.map((heading) => createElement("th", {}, heading)));
  const body = rows.map((cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell))),
  );
  return createElement("table", {}, createElement("thead", {}, header), createElement("tbody", {}, ...body));
}

/** @param {string} text */
export function createHint(text) {
  return createElement("p", { className: "hint" }, text);
}

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Skip an unchanged value, which a live region would announce again. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
