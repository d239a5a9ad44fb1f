// Draws a call tree from the top down, and lets the pointer and the keyboard move in it.

import { wholeOf } from "./answers.js";
import { beginDrawing, drawLabel, hideTooltip, makeCanvas, onKey, showTooltip, themeColor } from "./canvas.js";
import { formatAmount, formatShare, matches, unmarked } from "./format.js";
import { setView } from "./view.js";

const FRAME_HEIGHT = 20;
/** Browsers refuse a much taller canvas. Zooming reaches the frames below. */
const MOST_LEVELS = 400;
const SHOWN_CALLERS = 6;

/** @typedef {{ frame: Frame, x: number, width: number, level: number, isCaller: boolean }} FrameBox */
/** @typedef {{ colorOf(frame: Frame): string, describe(frame: Frame): string | null, unit: string | null }} FlameLook */

/** @param {Row[]} rows In preorder. */
export function treeOf(rows) {
  /** @type {Frame[]} */
  const path = [{ name: "all", self: 0, total: wholeOf(rows), parent: null, children: [], row: {} }];
  for (const row of rows) {
    const parent = path[row.depth];
    path[row.depth + 1] = { name: row.name, self: row.self, total: row.total, parent, children: [], row };
    parent.children.push(path[row.depth + 1]);
  }
  return path[0];
}

/**
 * The frames from the root to this one.
 * @param {Frame} frame
 */
function pathTo(frame) {
  const path = [];
  for (let step = /** @type {Frame | null} */ (frame); step; step = step.parent) path.push(step);
  return path.reverse();
}

/**
 * The weight under frames that match, of those that are wide enough to have come.
 * @param {Frame} top
 * @param {string} search
 */
export function matchedWeight(top, search) {
  let weight = 0;
  for (const pending = [top]; pending.length; ) {
    const frame = /** @type {Frame} */ (pending.pop());
    if (frame.parent && matches(unmarked(frame.name), search)) weight += frame.total;
    else pending.push(...frame.children);
  }
  return weight;
}

export class FlameCanvas {
  /** @type {FrameBox[]} */
  #boxes = [];
  /** @type {{ top: Frame, view: View, look: FlameLook } | null} */
  #shown = null;
  /** @type {Frame | null} */
  #cursor = null;

  element = makeCanvas("Flame graph. Arrows move, Enter zooms, and F shows the function.", () => this.#draw());

  constructor() {
    const boxAt = (/** @type {MouseEvent} */ { offsetX: x, offsetY: y }) =>
      this.#boxes.find((it) => it.level === Math.floor(y / FRAME_HEIGHT) && it.x <= x && x < it.x + it.width);
    this.element.onpointermove = (event) => this.#describe(boxAt(event)?.frame, event.clientX, event.clientY);
    this.element.onclick = (event) => this.#choose(boxAt(event)?.frame, event.shiftKey);
    this.element.onblur = () => this.#draw();
    this.element.onkeydown = (event) => {
      const cursor = this.#cursor ?? this.#shown?.top;
      if (!cursor) return;
      const level = this.#boxes.find((it) => it.frame === cursor)?.level;
      const peers = this.#boxes.filter((it) => it.level === level).sort((a, b) => a.x - b.x);
      const at = peers.findIndex((it) => it.frame === cursor);
      onKey(event, {
        ArrowUp: () => this.#moveTo(cursor.parent),
        ArrowDown: () => this.#moveTo(cursor.children[0]),
        ArrowLeft: () => this.#moveTo(peers[at - 1]?.frame),
        ArrowRight: () => this.#moveTo(peers[at + 1]?.frame),
        Enter: () => this.#choose(cursor, false),
        f: () => this.#choose(cursor, true),
      });
    };
  }

  /**
   * @param {Frame} top The frame that fills the width.
   * @param {View} view
   * @param {FlameLook} look
   */
  show(top, view, look) {
    if (top !== this.#shown?.top) this.#cursor = null;
    this.#shown = { top, view, look };
    this.#draw();
  }

  /**
   * @param {Frame} top
   * @param {View} view
   */
  zoomTo(top, view) {
    if (this.#shown) this.show(top, view, this.#shown.look);
  }

  /**
   * @param {Frame | undefined} frame
   * @param {boolean} showsFunction
   */
  #choose(frame, showsFunction) {
    if (!frame) return;
    hideTooltip();
    const zoom = pathTo(frame).map((it) => it.name);
    setView(
      showsFunction && frame.parent ? { tab: "functions", function: unmarked(frame.name) } : { zoom: zoom.slice(1) },
    );
  }

  /** @param {Frame | null | undefined} frame */
  #moveTo(frame) {
    const target = this.#boxes.find((it) => it.frame === frame);
    if (!target) return;
    this.#cursor = target.frame;
    this.#draw();
    const scroller = /** @type {HTMLElement} */ (this.element.parentElement);
    const y = target.level * FRAME_HEIGHT;
    scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, y + 2 * FRAME_HEIGHT - scroller.clientHeight));
    const { left, top } = this.element.getBoundingClientRect();
    this.#describe(target.frame, left + target.x, top + y);
  }

  /**
   * @param {Frame | undefined} frame
   * @param {number} x
   * @param {number} y
   */
  #describe(frame, x, y) {
    if (!frame || !this.#shown) return hideTooltip();
    const [{ look, view }, whole] = [this.#shown, pathTo(frame)[0].total];
    const amount = (/** @type {number} */ weight) =>
      `${formatAmount(weight, look.unit)}, ${formatShare(weight, whole)}`;
    const own = !view.inverted && frame.self > 0 && `Self ${amount(frame.self)}`;
    showTooltip(x, y, unmarked(frame.name), [`Total ${amount(frame.total)}`, own, look.describe(frame)]);
  }

  /** @param {Frame} top */
  #layOut(top) {
    const width = this.element.clientWidth;
    const [root, ...path] = pathTo(top);
    const above = top === root ? [] : [root, ...path.slice(-SHOWN_CALLERS, -1)];
    this.#boxes = above.map((frame, level) => ({ frame, x: 0, width, level, isCaller: true }));
    const pending = [{ frame: top, x: 0, width, level: above.length, isCaller: false }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      this.#boxes.push(next);
      let x = next.x;
      for (const frame of next.level < MOST_LEVELS ? next.frame.children : []) {
        pending.push({ frame, x, width: (width * frame.total) / top.total, level: next.level + 1, isCaller: false });
        x += (width * frame.total) / top.total;
      }
    }
  }

  /**
   * The frames that were too narrow to fetch get one box, or the gap would pass for their caller's own weight.
   * @param {CanvasRenderingContext2D} context
   */
  #drawNarrowFrames(context) {
    const [muted, faint] = ["raised", "faint"].map(themeColor);
    for (const { frame, x, width, level } of this.#boxes.filter((it) => !it.isCaller)) {
      const shown = frame.children.reduce((sum, child) => sum + child.total, 0);
      const [left, rest] = [shown, frame.total - frame.self - shown].map((it) => (width * it) / frame.total);
      context.fillStyle = muted;
      if (rest > 2) context.fillRect(x + left, (level + 1) * FRAME_HEIGHT, rest - 1, FRAME_HEIGHT - 1);
      context.fillStyle = faint;
      if (rest > 100) context.fillText("narrow frames", x + left + 4, (level + 1.5) * FRAME_HEIGHT);
    }
  }

  #draw() {
    if (!this.#shown || !this.element.clientWidth) return;
    const { top, view, look } = this.#shown;
    this.#layOut(top);
    const levels = this.#boxes.reduce((most, it) => Math.max(most, it.level + 1), 0);
    const context = beginDrawing(this.element, (levels + 1) * FRAME_HEIGHT);
    const [muted, text, accent] = ["raised", "text", "accent"].map(themeColor);
    for (const { frame, x, width, level, isCaller } of this.#boxes) {
      const [y, name] = [level * FRAME_HEIGHT, unmarked(frame.name)];
      const isMuted = isCaller || !frame.parent || !matches(name, view.search);
      context.fillStyle = isMuted ? muted : look.colorOf(frame);
      context.fillRect(x, y, width > 2 ? width - 1 : width * 0.8, FRAME_HEIGHT - 1);
      context.fillStyle = isMuted ? text : "#1c1917";
      const label = frame === top || isCaller ? `${name}, ${formatAmount(frame.total, look.unit)}` : name;
      if (width > 24) drawLabel(context, label, x + 4, y + FRAME_HEIGHT / 2, width - 9);
    }
    this.#drawNarrowFrames(context);
    const cursor = document.activeElement === this.element && this.#boxes.find((it) => it.frame === this.#cursor);
    if (!cursor) return;
    [context.strokeStyle, context.lineWidth] = [accent, 2];
    context.strokeRect(cursor.x + 1, cursor.level * FRAME_HEIGHT + 1, cursor.width - 3, FRAME_HEIGHT - 3);
  }
}
