// Builds elements. Text only ever becomes text nodes, so no name from a profile is read as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string | null | false | undefined)} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  fill(made, ...children);
  return made;
}

/**
 * @param {HTMLElement} parent
 * @param {...(Node | string | null | false | undefined)} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @param {string} className
 * @param {...(Node | string | null | false | undefined)} children
 */
export function box(className, ...children) {
  return element("div", { className }, ...children);
}

/**
 * @param {string} className
 * @param {string} text
 */
export function span(className, text) {
  return element("span", { className }, text);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 */
export function button(label, onclick, title = "") {
  return element("button", { type: "button", onclick, title }, label);
}

/**
 * Replaces a select's options, unless it has them already: that would close it under the user's pointer.
 * @param {HTMLSelectElement} select
 * @param {string[][]} options Each is a value and a label.
 * @param {string} value
 */
export function setOptions(select, options, value) {
  const key = JSON.stringify(options);
  if (select.dataset.options !== key) {
    select.dataset.options = key;
    fill(select, ...options.map(([value, label]) => element("option", { value }, label)));
  }
  select.value = value;
}

/**
 * @param {string} color
 * @param {string} meaning
 */
export function legendItem(color, meaning) {
  const swatch = element("i");
  swatch.style.background = color;
  return element("span", { className: "legend" }, swatch, meaning);
}

/**
 * @param {string} title
 * @param {...(Node | string | null | false | undefined)} children
 */
export function showDialog(title, ...children) {
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const close = button("Close", () => dialog.close());
  fill(dialog, box("bar", element("h2", {}, title), box("spacer"), close), ...children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
