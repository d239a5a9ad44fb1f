// The flame graph's panel.

import { boot } from "./boot.js";
import { button, fill, legendItem, span } from "./dom.js";
import { FlameCanvas, matchedWeight, treeOf } from "./flame_canvas.js";
import { formatShare, unmarked } from "./format.js";
import { Panel } from "./panel.js";
import { setView } from "./view.js";

/** As in palette.rs. */
const KINDS = /** @type {const} */ ([
  ["kernel", "kernel", /_\[k\]$/],
  ["inlined", "inlined", /_\[i\]$/],
  ["waiting", "waiting", /^\[(blocked|preempted)\]$/],
  ["code", "", /^/],
]);

/** @param {Frame} frame */
function kindOf(frame) {
  return KINDS.find(([, , pattern]) => pattern.test(frame.name)) ?? KINDS[3];
}

/** @param {Frame} frame */
function colorByKind(frame) {
  const shades = boot.palette[kindOf(frame)[0]];
  let hash = 0;
  for (const letter of unmarked(frame.name)) hash = (Math.imul(hash, 31) + (letter.codePointAt(0) ?? 0)) >>> 0;
  return shades[hash % shades.length];
}

/**
 * @param {Frame} root
 * @param {string[]} names
 */
function frameAt(root, names) {
  /** @type {Frame | undefined} */
  let frame = root;
  for (const name of names) frame = frame?.children.find((child) => child.name === name);
  return frame;
}

export class FlamePanel extends Panel {
  #canvas = new FlameCanvas();
  /** @type {{ filters: string, root: Frame, rows: Row[] } | null} */
  #last = null;

  /**
   * @param {Source} source
   * @param {string} name
   */
  constructor(source, name) {
    super(source, name, "flame");
    fill(this.body, this.#canvas.element);
  }

  /**
   * @param {View} view
   * @param {Scope} scope
   */
  update(view, scope) {
    const look = { unit: scope.unit, colorOf: colorByKind, describe: (/** @type {Frame} */ it) => kindOf(it)[1] };
    const legend = (/** @type {Row[]} */ rows) =>
      KINDS.filter(([, meaning, pattern]) => meaning && rows.some((row) => pattern.test(row.name))).map(
        ([kind, meaning]) => legendItem(boot.palette[kind][0], meaning),
      );
    const note = scope.facts.has_stacks ? [] : [span("note", "Stacks were not recorded: record with -g")];
    this.showTree({ question: "tree", ...scope.filters }, [], view, ([{ rows }]) => [look, [...legend(rows), ...note]]);
  }

  /**
   * @param {Question} question
   * @param {Question[]} others
   * @param {View} view
   * @param {(answers: Answer[]) => [import("./flame_canvas.js").FlameLook, Node[]]} dress Gives the look and its legend.
   */
  showTree(question, others, view, dress) {
    const filters = JSON.stringify([question, others, view.inverted]);
    // The frames that are here already zoom at once, and finer ones follow.
    const coarse = this.#last?.filters === filters && frameAt(this.#last.root, view.zoom);
    if (coarse) this.#canvas.zoomTo(coarse, view);
    this.load([{ ...question, inverted: view.inverted, zoom: view.zoom }, ...others], (answers) => {
      const { rows } = answers[0];
      const root = this.#last?.rows === rows ? this.#last.root : treeOf(rows);
      const [top, [look, legend]] = [frameAt(root, view.zoom), dress(answers)];
      this.#last = { filters, root, rows };
      const matched = top?.total && view.search && formatShare(matchedWeight(top, view.search), root.total);
      const reset = view.zoom.length > 0 && button("Reset zoom", () => setView({ zoom: [] }));
      fill(this.tools, ...legend, matched ? span("note", `Matches: at least ${matched}`) : null, reset);
      if (top?.total) this.#canvas.show(top, view, look);
      else
        this.sayInstead(
          `Nothing ${view.zoom.length ? "in the zoomed frame " : ""}has this weight under these filters.`,
        );
    });
  }
}
