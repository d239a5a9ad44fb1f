// The SQL editor, with its result and the saved reports.

import { completion } from "./completion.js";
import { box, button, element, fill, span } from "./dom.js";
import { Panel } from "./panel.js";
import { reportForm } from "./reports.js";
import { post } from "./server.js";
import { Table } from "./table.js";
import { currentView, setView } from "./view.js";

const FIRST_QUERY = "SELECT symbol, sum(sample_count) AS samples FROM samples\nGROUP BY 1 ORDER BY 2 DESC LIMIT 20";

/**
 * Selects the word at which a message says that the fault is.
 * @param {HTMLTextAreaElement} input
 * @param {string} message
 */
function selectFault(input, message) {
  const [, line, column] = message.match(/^line (\d+), column (\d+)/)?.map(Number) ?? [];
  if (!line) return;
  const lines = input.value.split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n");
  input.focus();
  input.setSelectionRange(
    before.length,
    before.length + (input.value.slice(before.length).match(/^\w+|./)?.[0].length ?? 0),
  );
}

/**
 * The columns of the tables that the SQL names come first.
 * @param {Row} catalog
 * @param {string} sql
 */
function wordsOf({ relations, functions }, sql) {
  const named = new Set(sql.toLowerCase().match(/[\w.]+/g));
  const tables = relations.filter((/** @type {Row} */ it) => named.has(it.name) || it.name === "samples");
  return [...tables.flatMap((/** @type {Row} */ it) => it.columns), ...relations, ...functions];
}

/**
 * Runs the user's SQL. The answer has one row, which holds the whole result as text.
 * @param {Source} source
 * @param {(message: string) => void} onFault
 * @returns {Source}
 */
function querySource(source, onFault) {
  return {
    ...source,
    async ask({ sql = "", of }, signal) {
      const response = await post("query", { sql, of }, signal).catch((error) => {
        onFault(error.message);
        throw error;
      });
      const result = await response.json();
      return { sql, rows: [result], warnings: result.warnings };
    },
  };
}

/**
 * @param {string} format
 * @param {Panel} panel
 */
async function download(format, panel) {
  const { sql, of } = currentView();
  try {
    const href = URL.createObjectURL(await (await post("download", { sql, of, format })).blob());
    element("a", { href, download: `result.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    panel.explain(error instanceof Error ? error.message : String(error), "error");
  }
}

/**
 * @param {Source} source
 * @returns {Part}
 */
export function editorTab(source) {
  const input = element("textarea", { ariaLabel: "SQL", spellcheck: false, wrap: "off", value: FIRST_QUERY });
  const faulted = (/** @type {string} */ message) => selectFault(input, message);
  const [result, table] = [new Panel(querySource(source, faulted), "Result", "result"), new Table()];
  const reports = box("body");
  /** @type {Row | null} */
  let catalog = null;
  let shown = "";

  /** @param {string} sql */
  function run(sql) {
    result.explain("");
    if (sql === currentView().sql) show(currentView());
    else setView({ sql });
  }

  /** @param {View} view */
  function show({ sql, of }) {
    if (sql !== shown) input.value = sql || FIRST_QUERY;
    shown = sql;
    fill(result.tools);
    if (!sql) return result.explain("Run a query, or a report from the list. Tab completes a name.");
    result.load([{ question: "query", sql, of }], ([{ rows }]) => {
      const [{ columns, cells, has_more }] = rows;
      const count = `${has_more ? "The first " : ""}${cells.length.toLocaleString("en")} row${cells.length === 1 ? "" : "s"}`;
      const downloads = ["csv", "json", "parquet"].map((it) => button(`Download .${it}`, () => download(it, result)));
      fill(result.tools, span("note", count), ...downloads);
      const columnOf = (/** @type {Row} */ { name, is_number }, /** @type {number} */ at) => ({
        title: name,
        isNumber: is_number,
        cell: (/** @type {Row} */ row) => row[at] ?? span("note", "NULL"),
      });
      table.show(columns.map(columnOf), cells);
    });
  }

  async function loadCatalog() {
    catalog = { relations: [], functions: [] };
    const loaded = await (await post("catalog", {})).json();
    const saved = loaded.relations.filter((/** @type {Row} */ it) => it.name.startsWith("reports."));
    fill(reports, ...saved.map((/** @type {Row} */ report) => reportForm(report, run)));
    catalog = loaded;
  }

  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run(input.value);
  });
  fill(result.body, table.element);
  const offers = completion(input, (sql) => (catalog ? wordsOf(catalog, sql) : []));
  const bar = box(
    "bar",
    element("h2", {}, "SQL"),
    button("Run", () => run(input.value)),
    span("note", "Ctrl-Enter"),
  );
  const editor = box("above", box("panel editor", bar, box("input", input, offers)), result.element);
  return {
    element: box("beside sql", editor, box("panel reports", box("bar", element("h2", {}, "Saved reports")), reports)),
    update(view) {
      if (!catalog) loadCatalog().catch((error) => fill(reports, span("error", error.message)));
      show(view);
    },
  };
}
