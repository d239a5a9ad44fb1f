// In a file there is no SQL, so the page adds up the stored stacks itself, into the rows of call_tree().

import { unmarked } from "./format.js";

/** @typedef {{ names: string[], weight: number }} Stack Its names are outermost first. */

/** As in _named_nodes.sql. */
const ENTRY = /^(_start|_*(GI___)?clone3?|__libc_start_main.*)$/;

/**
 * @param {Stored} stored
 * @param {Map<number, number>} weights By node.
 * @param {Question} question
 * @returns {Stack[]}
 */
export function stacksOf({ names, areRuntime, parents, frames }, weights, { own, weight: measure }) {
  return Array.from(weights, ([innermost, weight]) => {
    const path = [];
    for (let node = innermost; node > 0; node -= parents[node]) {
      if (!(own && areRuntime[frames[node]])) path.push(names[frames[node]]);
    }
    while (measure === "wall" && ENTRY.test(path.at(-1) ?? "")) path.pop();
    return { names: path.length ? path.reverse() : [innermost && own ? "[runtime]" : "[unknown]"], weight };
  });
}

/**
 * @param {Stack[]} stacks
 * @param {number} level
 * @returns {{ name: string, total: number, stacks: Stack[] }[]} Heaviest first.
 */
function branchesAt(stacks, level) {
  const groups = Map.groupBy(
    stacks.filter((stack) => level < stack.names.length),
    (stack) => stack.names[level],
  );
  const branches = Array.from(groups, ([name, stacks]) => ({ name, stacks, total: totalOf(stacks) }));
  return branches.sort((a, b) => b.total - a.total || (a.name < b.name ? -1 : 1));
}

/** @param {Stack[]} stacks */
function totalOf(stacks) {
  return stacks.reduce((sum, stack) => sum + stack.weight, 0);
}

/**
 * @param {Stack[]} stacks
 * @param {{ whole?: number, under?: string[], levels?: number, minPercent?: number }} cut
 */
export function treeRows(stacks, { whole = totalOf(stacks), under = [], levels = Infinity, minPercent = 0 }) {
  const [rows, pending] = [/** @type {Row[]} */ ([]), [{ name: "", depth: -1, total: whole, stacks }]];
  let least = 0;
  for (let node = pending.pop(); node; node = pending.pop()) {
    const { name, depth, total, stacks } = node;
    const self = totalOf(stacks.filter((stack) => stack.names.length === depth + 1));
    if (depth >= 0) rows.push({ depth, name, self, total, percent: (100 * total) / whole });
    if (depth + 1 === under.length) least = (total * minPercent) / 100;
    for (const branch of depth + 1 < levels ? branchesAt(stacks, depth + 1).reverse() : []) {
      const isWanted = depth + 1 < under.length ? branch.name === under[depth + 1] : branch.total >= least;
      if (isWanted) pending.push({ ...branch, depth: depth + 1 });
    }
  }
  return rows;
}

/** @param {Stack[]} stacks */
export function inverted(stacks) {
  return stacks.map(({ names, weight }) => ({ names: names.toReversed(), weight }));
}

/**
 * @param {Stack[]} stacks
 * @param {boolean} keepsInlined
 */
export function withoutMarks(stacks, keepsInlined) {
  /** @type {Map<string, string>} */
  const known = new Map();
  const bare = (/** @type {string} */ name) => known.get(name) ?? known.set(name, unmarked(name)).get(name) ?? name;
  return stacks.map(({ names, weight }) => ({
    names: names.filter((name) => keepsInlined || !name.endsWith("_[i]")).map(bare),
    weight,
  }));
}

/**
 * Each function once. Recursion counts once.
 * @param {Stack[]} stacks
 */
export function functionRows(stacks) {
  const [rows, whole] = [/** @type {Map<string, Row>} */ (new Map()), totalOf(stacks)];
  for (const stack of stacks) {
    stack.names.forEach((name, depth) => {
      const row = rows.get(name) ?? { name, self: 0, total: 0 };
      if (row.counted !== stack) row.total += stack.weight;
      if (depth === stack.names.length - 1) row.self += stack.weight;
      row.counted = stack;
      rows.set(name, row);
    });
  }
  return Array.from(rows.values(), ({ name, self, total }) => ({
    name,
    self,
    total,
    percent: (100 * total) / whole,
  })).sort((a, b) => b.self - a.self || b.total - a.total);
}

/**
 * A stack counts from its innermost call of the function, and direct recursion is one call.
 * @param {Stack[]} stacks
 * @param {string} name
 * @param {boolean} wantsCallers
 */
export function neighbourRows(stacks, name, wantsCallers) {
  const calls = stacks.flatMap(({ names, weight }) => {
    const call = names.lastIndexOf(name);
    const neighbour = wantsCallers ? names.slice(0, call).findLast((it) => it !== name) : names[call + 1];
    return call < 0 ? [] : [{ names: neighbour === undefined ? [name] : [name, neighbour], weight }];
  });
  return treeRows(calls, { whole: totalOf(stacks), levels: 2 });
}
