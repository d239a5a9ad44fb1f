// Two sides: the verdicts, beside a flame graph in which only functions with a verdict have a color.

import { boot } from "./boot.js";
import { box, button, element, fill, legendItem, setOptions, span } from "./dom.js";
import { FlamePanel } from "./flame.js";
import { Panel } from "./panel.js";
import { nameCell, Table } from "./table.js";
import { setView } from "./view.js";

/** @param {Row} row */
function verdictCell({ verdict }) {
  const sign = { regression: "▲ ", improvement: "▼ " }[/** @type {string} */ (verdict)];
  return span(sign ? verdict : "note", (sign ?? "") + verdict);
}

/** @type {TableColumn[]} */
const VERDICT_COLUMNS = [
  { title: "Verdict", cell: verdictCell },
  { title: "Old", isNumber: true, cell: (row) => row.old },
  { title: "New", isNumber: true, cell: (row) => row.new },
  { title: "Of the run", hint: "The change, as a share of the old run", isNumber: true, cell: (row) => row.of_run },
  { title: "Noise", hint: "How large a share chance can make", isNumber: true, cell: (row) => row.noise },
  { title: "What", cell: (row) => nameCell(row.what) },
];

/**
 * @param {Row[]} changes
 * @param {string | null} unit
 * @returns {import("./flame_canvas.js").FlameLook}
 */
function lookOfChanges(changes, unit) {
  const byName = new Map(changes.map((row) => [row.name, row]));
  const largest = Math.max(...changes.map((row) => Math.abs(row.percent)));
  return {
    unit,
    colorOf({ row }) {
      const change = byName.get(row.function);
      if (!change) return boot.palette.unchanged[0];
      const shades = boot.palette[change.verdict === "regression" ? "grew" : "shrank"];
      return shades[Math.round((Math.abs(change.percent) / largest) * (shades.length - 1))];
    },
    describe({ row }) {
      const { verdict, percent } = byName.get(row.function) ?? {};
      return verdict
        ? `Its own weight changed by ${percent.toFixed(1)}% of the old run: ${verdict}`
        : "No clear change";
    },
  };
}

/**
 * @param {Source} source
 * @param {string[][]} choices What a side can be.
 * @returns {Part}
 */
export function compareTab(source, choices) {
  const [panel, table] = [new Panel(source, "Verdicts"), new Table()];
  const flame = new FlamePanel(source, "Differential flame graph");
  const pickers = /** @type {const} */ (["old", "new"]).map((side) => {
    const select = element("select", { ariaLabel: `The ${side} side`, disabled: Boolean(boot.stored) });
    select.onchange = () => setView({ [side]: select.value, zoom: [] });
    return { side, select };
  });
  fill(panel.tools, pickers[0].select, "to", pickers[1].select);
  const caveat = element("p", { className: "note" });
  caveat.textContent =
    "One run a side cannot tell noise from change under 30%: record several in turns, with perfql compare.";
  fill(panel.body, table.element, caveat);
  return {
    element: box("beside verdicts", panel.element, flame.element),
    update(view, scope) {
      for (const { side, select } of pickers) {
        const others = choices.some(([value]) => value === view[side]) ? [] : [[view[side], view[side] || "Choose"]];
        setOptions(select, [...others, ...choices], view[side]);
      }
      flame.element.hidden = !view.old || !view.new;
      if (flame.element.hidden)
        return panel.explain("Choose the old and the new side: a profile, or all with a label.");
      caveat.hidden = scope.facts.profiles > 1;
      const sides = { old: view.old, new: view.new, own: view.own };
      panel.load([{ question: "verdicts", ...sides }], ([{ rows }]) => {
        if (!rows.length) return panel.sayInstead("The sides have no measure in common.");
        const pick = (/** @type {Row} */ row) => setView({ search: row.what.endsWith(" time") ? "" : row.what });
        table.show(VERDICT_COLUMNS, rows, { pick, classOf: (row) => (row.what === view.search ? "picked" : "") });
      });
      const [shown, other] = view.side === "old" ? ["old", "new"] : ["new", "old"];
      const changes = { question: "changes", ...sides, event: scope.event.event_name };
      flame.showTree({ question: "compared_tree", ...scope.filters }, [changes], view, ([, { rows }]) => [
        lookOfChanges(rows, scope.unit),
        [
          legendItem(boot.palette.grew.at(-1) ?? "", "grew"),
          legendItem(boot.palette.shrank.at(-1) ?? "", "shrank"),
          legendItem(boot.palette.unchanged[0], "no clear change"),
          span("note", scope.facts.profiles > 1 ? `${scope.facts.profiles} runs added up` : ""),
          button(`Widths: ${shown}`, () => setView({ side: other, zoom: [] }), `Take widths from the ${other} side`),
        ],
      ]);
    },
  };
}
