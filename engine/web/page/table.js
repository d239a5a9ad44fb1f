// A table that sorts, grows on request, and lets the pointer or the keyboard pick a row.

import { onKey } from "./canvas.js";
import { box, button, element, fill, span } from "./dom.js";
import { formatShare } from "./format.js";

const ROWS_AT_A_TIME = 200;

/**
 * A percentage, over a bar of that length.
 * @param {number} part
 * @param {number} whole
 */
export function shareCell(part, whole) {
  const cell = span("share", part ? formatShare(part, whole) : "");
  cell.style.setProperty("--share", `${(100 * part) / whole || 0}%`);
  return cell;
}

/** @param {string} name */
export function nameCell(name) {
  return element("span", { className: "name", title: name }, name);
}

export class Table {
  element = box("table");
  #sortedBy = "";
  #limit = ROWS_AT_A_TIME;

  constructor(sortedBy = "") {
    this.#sortedBy = sortedBy;
  }

  /**
   * @param {TableColumn[]} columns
   * @param {Row[]} rows
   * @param {{ pick?(row: Row): void, classOf?(row: Row): string }} behaviour
   */
  show(columns, rows, behaviour = {}) {
    const again = () => this.show(columns, rows, behaviour);
    const order = columns.find((column) => column.title === this.#sortedBy)?.order;
    const sorted = order ? rows.toSorted((a, b) => compareCells(order(a), order(b))) : rows;
    const lines = sorted.slice(0, this.#limit).map((row) => lineOf(columns, row, behaviour));
    const headings = columns.map(({ title, hint = "", isNumber, order }) => {
      const sort = () => {
        this.#sortedBy = title;
        again();
      };
      const ariaSort = order && title === this.#sortedBy ? "descending" : null;
      return element(
        "th",
        { className: isNumber ? "number" : "", title: hint, ariaSort },
        order ? button(title, sort) : title,
      );
    });
    const more = () => {
      this.#limit += 5 * ROWS_AT_A_TIME;
      again();
    };
    const hadFocus = this.element.contains(document.activeElement);
    fill(
      this.element,
      element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines)),
      rows.length > this.#limit && button(`Show more of ${rows.length.toLocaleString("en")} rows`, more),
    );
    const entry = lines.find((line) => line.classList.contains("picked")) ?? lines[0];
    if (entry && behaviour.pick) entry.tabIndex = 0;
    if (hadFocus) entry?.focus({ preventScroll: true });
  }
}

/**
 * Numbers fall, and texts rise.
 * @param {number | string} a
 * @param {number | string} b
 */
function compareCells(a, b) {
  return typeof a === "number" && typeof b === "number" ? b - a : String(a).localeCompare(String(b));
}

/**
 * @param {TableColumn[]} columns
 * @param {Row} row
 * @param {{ pick?(row: Row): void, classOf?(row: Row): string }} behaviour
 */
function lineOf(columns, row, { pick, classOf }) {
  const cells = columns.map((column) =>
    element("td", { className: column.isNumber ? "number" : "" }, column.cell(row)),
  );
  const line = element("tr", { className: classOf?.(row) ?? "" }, ...cells);
  if (!pick) return line;
  const focus = (/** @type {Element | null} */ other) => other instanceof HTMLElement && other.focus();
  line.tabIndex = -1;
  line.onclick = () => pick(row);
  line.onkeydown = (event) =>
    onKey(event, {
      ArrowUp: () => focus(line.previousElementSibling),
      ArrowDown: () => focus(line.nextElementSibling),
      Enter: () => pick(row),
    });
  return line;
}
