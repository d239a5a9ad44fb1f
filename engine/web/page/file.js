// Answers from what `perfql export` stored in the page.

import { readAnswer } from "./answers.js";
import { matches } from "./format.js";
import { functionRows, inverted, neighbourRows, stacksOf, treeRows, withoutMarks } from "./sums.js";

/** As in questions.rs. */
const NARROWEST_PERCENT = 0.08;

/**
 * @param {string} packed
 * @returns {Promise<Stored>}
 */
export function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {StoredScope} scope
 * @param {Question} question
 */
function chosenWeights({ weights, threads, slices }, { weight, event, range, thread }) {
  const [origin, width] = slices ?? [0, 1];
  const [first, end] = range?.map((time) => Math.round((time - origin) / width)) ?? [0, Infinity];
  const isChosen = threads.map(([comm, pid, tid]) =>
    ["", `comm:${comm}`, `pid:${pid}`, `tid:${tid}`].includes(thread ?? ""),
  );
  const rows = weights[`${weight} ${event}`]?.[range ? 1 : 0];
  if (!rows) throw new Error("This file does not have that weight.");
  /** @type {Map<number, number>} */
  const byNode = new Map();
  let total = 0;
  rows.nodes.forEach((node, row) => {
    if (!isChosen[rows.threads[row]] || rows.slices[row] < first || rows.slices[row] >= end) return;
    byNode.set(node, (byNode.get(node) ?? 0) + rows.weights[row]);
    total += rows.weights[row];
  });
  // Twice the standard error of a share of one half, among so many grains.
  const margin = total ? 100 * Math.sqrt(rows.grain / total) : 0;
  const warning = `This file keeps a sample of the light stacks, so a share here may be off by ${margin.toFixed(1)} points.`;
  return { byNode, warnings: margin >= 0.05 ? [warning] : [] };
}

/**
 * @param {import("./sums.js").Stack[]} stacks
 * @param {Question} asked
 * @returns {Row[]}
 */
function addUp(stacks, asked) {
  const cut = { under: asked.zoom, minPercent: NARROWEST_PERCENT };
  const turned = (/** @type {typeof stacks} */ these) => (asked.inverted ? inverted(these) : these);
  switch (asked.question) {
    case "tree":
      return treeRows(turned(stacks), cut);
    case "compared_tree":
      return treeRows(turned(withoutMarks(stacks, false)), cut);
    case "functions":
      return functionRows(withoutMarks(stacks, true)).filter((row) => matches(row.name, asked.search ?? ""));
    default:
      return neighbourRows(withoutMarks(stacks, true), asked.function ?? "", asked.question === "callers");
  }
}

/**
 * @param {Stored} stored
 * @returns {Source}
 */
export function fileSource(stored) {
  return {
    async ask(asked) {
      const { question, of = "", event = "", lanes = "", own = false } = asked;
      if (["tree", "compared_tree", "functions", "callers", "callees"].includes(question)) {
        const { byNode, warnings } = chosenWeights(stored.scopes[of], asked);
        const rows = addUp(stacksOf(stored, byNode, asked), asked);
        const { sql, warnings: general } = stored.answers[JSON.stringify([of, "weights", `${asked.weight} ${event}`])];
        const stable = new Map(Object.entries(stored.stableNames));
        for (const row of rows) row.function = stable.get(row.name) ?? row.name;
        return { sql, rows, warnings: [...general, ...warnings] };
      }
      const variants = [lanes, event, `${event} ${own}`, String(own), ""];
      const sent = variants.map((it) => stored.answers[JSON.stringify([of, question, it])]).find(Boolean);
      if (!sent) throw new Error("This file does not have that view. perfql ui has, on the profile itself.");
      const answer = { ...readAnswer(sent), isOfWholeRun: Boolean(asked.range || asked.thread) };
      return question === "lines"
        ? { ...answer, rows: answer.rows.filter((it) => it.name === asked.function) }
        : answer;
    },
    has: (of) => Object.hasOwn(stored.scopes, of),
    snap(of, [start, end]) {
      const [origin, width] = stored.scopes[of].slices ?? [0, 1];
      const first = Math.round((start - origin) / width);
      return [origin + first * width, origin + Math.max(first + 1, Math.round((end - origin) / width)) * width];
    },
  };
}
