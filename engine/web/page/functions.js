// The table of functions, and the callers, callees and source of the one that is picked.

import { wholeOf } from "./answers.js";
import { box, element, fill, span } from "./dom.js";
import { formatAmount } from "./format.js";
import { Panel } from "./panel.js";
import { reasonForNothing } from "./scope.js";
import { nameCell, shareCell, Table } from "./table.js";
import { setView } from "./view.js";

/** @param {Row} row */
function pickFunction(row) {
  setView({ function: row.name });
}

/**
 * @param {Row[]} gains
 * @returns {TableColumn}
 */
function gainColumn(gains) {
  const byName = new Map(gains.map((row) => [row.name, row]));
  return {
    title: "Would save",
    hint: "The least and the most of the run's length that it would save, if it and its callees were twice as fast",
    isNumber: true,
    order: (row) => byName.get(row.name)?.at_least + byName.get(row.name)?.at_most || 0,
    cell(row) {
      const { at_least, at_most, doubt } = byName.get(row.name) ?? {};
      const range = at_most ? `${at_least < at_most ? `${at_least.toFixed(1)} to ` : ""}${at_most.toFixed(1)}%` : "";
      return element("span", { title: doubt ? `In doubt: ${doubt}` : "" }, range, range && doubt ? " ?" : "");
    },
  };
}

/**
 * Why `gains` says nothing of this view, if it does not.
 * @param {View} view
 * @param {Scope} scope
 */
function reasonForNoGains(view, { facts, event }) {
  if (facts.format !== "perf") return `No savings are shown: the ${facts.format} format has no context switches`;
  if (!facts.has_command)
    return "No savings are shown: this is not the run of a command, so it has no end to bring forward";
  return view.thread || event.role !== "time" ? "Savings are shown for all threads, and for the event of time" : "";
}

/**
 * @param {Source} source
 * @returns {Part}
 */
function functionList(source) {
  const [panel, table] = [new Panel(source, "Functions"), new Table("Self")];
  fill(panel.body, table.element);
  return {
    element: panel.element,
    update(view, scope) {
      const reason = reasonForNoGains(view, scope);
      const gains = reason ? [] : [{ question: "gains", of: view.of, range: scope.filters.range }];
      panel.load([{ question: "functions", ...scope.filters, search: view.search }, ...gains], ([{ rows }, saved]) => {
        const whole = wholeOf(rows);
        fill(panel.tools, span("note", saved?.isOfWholeRun ? "This file has savings only for the whole run" : reason));
        if (!rows.length) return panel.sayInstead(reasonForNothing(view, scope));
        /** @type {TableColumn[]} */
        const columns = [
          { title: "Self", isNumber: true, order: (row) => row.self, cell: (row) => shareCell(row.self, whole) },
          { title: "Total", isNumber: true, order: (row) => row.total, cell: (row) => shareCell(row.total, whole) },
          { title: "In total", isNumber: true, cell: (row) => formatAmount(row.total, scope.unit) },
          ...(saved && !saved.isOfWholeRun ? [gainColumn(saved.rows)] : []),
          { title: "Function", order: (row) => row.name, cell: (row) => nameCell(row.name) },
        ];
        table.show(columns, rows, {
          pick: pickFunction,
          classOf: (row) => (row.name === view.function ? "picked" : ""),
        });
      });
    },
  };
}

/**
 * @param {Source} source
 * @param {"callers" | "callees"} question
 * @param {string} name
 * @returns {Part}
 */
function neighbours(source, question, name) {
  const [panel, table] = [new Panel(source, name), new Table()];
  // The name came from the table, where it may be an object's, or a state such as [blocked].
  panel.isRelevant = (warning) => !warning.includes("no stack has a function named");
  fill(panel.body, table.element);
  return {
    element: panel.element,
    update(view, scope) {
      panel.load([{ question, ...scope.filters, function: view.function }], ([{ rows }]) => {
        if (rows.length < 2) return panel.sayInstead(`It has no ${question} under these filters.`);
        /** @type {TableColumn[]} */
        const columns = [
          { title: "Of its total", isNumber: true, cell: (row) => shareCell(row.total, rows[0].total) },
          { title: "Amount", isNumber: true, cell: (row) => formatAmount(row.total, scope.unit) },
          { title: "Function", cell: (row) => nameCell(row.name) },
        ];
        table.show(columns, rows.slice(1), { pick: pickFunction });
      });
    },
  };
}

/**
 * @param {Source} source
 * @returns {Part}
 */
function sourceLines(source) {
  const [panel, table] = [new Panel(source, "Source", "source"), new Table()];
  panel.isRelevant = (warning, { rows }) => rows.some((row) => warning.includes(row.path));
  fill(panel.body, table.element);
  return {
    element: panel.element,
    update(view, scope) {
      const { of, thread, range } = scope.filters;
      const question = { question: "lines", of, thread, range, event: scope.event.event_name, function: view.function };
      panel.load([question], ([{ rows, isOfWholeRun }]) => {
        const paths = [...new Set(rows.map((row) => row.path))];
        const notes = [`Shares of its samples${isOfWholeRun ? " in the whole run" : ""}`, ...paths];
        fill(panel.tools, rows.length > 0 && span("note", notes.join(" · ")));
        if (!rows.length)
          return panel.sayInstead("No line of it is known. That needs samples in it, and debug information.");
        const whole = rows.reduce((sum, row) => sum + row.total, 0);
        const place = (/** @type {Row} */ row) => (paths.length > 1 ? `${row.path.split("/").pop()}:` : "") + row.line;
        /** @type {TableColumn[]} */
        const columns = [
          { title: "Self", isNumber: true, cell: (row) => shareCell(row.self, whole) },
          { title: "Total", isNumber: true, cell: (row) => shareCell(row.total, whole) },
          { title: "Line", isNumber: true, cell: place },
          {
            title: rows.some((row) => row.text) ? "Text" : "The text is not here",
            cell: (row) => span("code", row.text ?? ""),
          },
        ];
        const afterGaps = new Set(rows.filter((row, at) => at > 0 && row.line !== rows[at - 1].line + 1));
        table.show(columns, rows, { classOf: (row) => (afterGaps.has(row) ? "after-gap" : "") });
      });
    },
  };
}

/**
 * @param {Source} source
 * @returns {Part}
 */
export function functionsTab(source) {
  const [list, heading] = [functionList(source), element("h2", { className: "name" })];
  const parts = [
    neighbours(source, "callers", "Callers"),
    neighbours(source, "callees", "Callees"),
    sourceLines(source),
  ];
  const details = box("details", heading, ...parts.map((part) => part.element));
  return {
    element: box("beside", list.element, details),
    update(view, scope) {
      list.update(view, scope);
      [details.hidden, heading.textContent, heading.title] = [!view.function, view.function, view.function];
      for (const part of view.function ? parts : []) part.update(view, scope);
    },
  };
}
