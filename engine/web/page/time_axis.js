// Time along a canvas: its ticks, and the range that the user drags or steps through.

import { onKey, themeColor } from "./canvas.js";
import { formatTime } from "./format.js";
import { setView } from "./view.js";

export const AXIS_HEIGHT = 18;
/** A shorter drag is a click. */
const SHORTEST_DRAG = 4;
const SHORTEST_RANGE = 1000;

export class TimeAxis {
  /** The times at the left and right edges. @type {Span} */
  shown = [0, 1];
  /** @type {Span} */
  run = [0, 1];
  /** The pixels before the first time. */
  left = 0;
  /** The range under a drag that has not ended. @type {Span | null} */
  dragged = null;
  /** @type {View | null} */
  view = null;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Source} source
   * @param {() => void} redraw
   * @param {(event: PointerEvent) => void} click
   */
  constructor(canvas, source, redraw, click) {
    this.canvas = canvas;
    this.source = source;
    /** @type {number | null} */
    let startX = null;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      startX = event.offsetX;
    });
    canvas.addEventListener("pointermove", ({ offsetX }) => {
      if (startX === null || (!this.dragged && Math.abs(offsetX - startX) < SHORTEST_DRAG)) return;
      this.dragged = [this.timeAt(Math.min(startX, offsetX)), this.timeAt(Math.max(startX, offsetX))];
      redraw();
    });
    canvas.addEventListener("pointerup", (event) => {
      const [range, wasDown] = [this.dragged, startX !== null];
      [startX, this.dragged] = [null, null];
      if (range) this.choose(range);
      else if (wasDown) click(event);
      redraw();
    });
    canvas.addEventListener("keydown", (event) => {
      const [start, end] = this.view?.range ?? this.run;
      const step = (end - start) / 4;
      const slide = (/** @type {number} */ by) => this.choose([start + by, end + by]);
      onKey(event, {
        "+": () => this.choose([start + step, end - step]),
        "-": () => this.choose([start - 2 * step, end + 2 * step]),
        "[": () => slide(Math.max(-step, this.run[0] - start)),
        "]": () => slide(Math.min(step, this.run[1] - end)),
      });
    });
  }

  /** @param {Span} range */
  choose([start, end]) {
    const first = Math.round(Math.max(this.run[0], Math.min(start, this.run[1] - SHORTEST_RANGE)));
    const last = Math.round(Math.min(this.run[1], Math.max(end, first + SHORTEST_RANGE)));
    const isAll = first <= this.run[0] && last >= this.run[1];
    setView({ range: isAll ? null : this.source.snap(this.view?.of ?? "", [first, last]) });
  }

  /** @param {number} x */
  timeAt(x) {
    const part = Math.min(1, Math.max(0, (x - this.left) / (this.canvas.clientWidth - this.left)));
    return this.shown[0] + part * (this.shown[1] - this.shown[0]);
  }

  /** @param {number} time */
  xOf(time) {
    const part = Math.min(1, Math.max(0, (time - this.shown[0]) / (this.shown[1] - this.shown[0])));
    return this.left + part * (this.canvas.clientWidth - this.left);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Span} times
   * @param {number} y
   * @param {number} height
   */
  fill(context, [start, end], y, height) {
    const [x, right] = [start, end].map((time) => Math.round(this.xOf(time)));
    context.fillRect(x, y, right - x, height);
  }

  /** @param {CanvasRenderingContext2D} context */
  drawTicks(context) {
    const rough = ((this.shown[1] - this.shown[0]) * 110) / (this.canvas.clientWidth - this.left);
    const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough) ?? rough;
    const [first, last] = this.shown.map((time) => time - this.run[0]);
    context.fillStyle = themeColor("faint");
    for (let tick = Math.ceil(first / step); tick * step < last; tick++) {
      const x = Math.round(this.xOf(this.run[0] + tick * step));
      context.fillRect(x, 2, 1, AXIS_HEIGHT - 4);
      if (x + 50 < this.canvas.clientWidth) context.fillText(formatTime(tick * step, step), x + 4, AXIS_HEIGHT / 2);
    }
  }

  /**
   * Veils what lies outside the range.
   * @param {CanvasRenderingContext2D} context
   * @param {Span | null} range
   */
  drawRange(context, range) {
    if (!range) return;
    context.fillStyle = themeColor("veil");
    this.fill(context, [this.shown[0], range[0]], AXIS_HEIGHT, this.canvas.clientHeight);
    this.fill(context, [range[1], this.shown[1]], AXIS_HEIGHT, this.canvas.clientHeight);
    context.fillStyle = themeColor("accent");
    for (const time of range) context.fillRect(this.xOf(time) - 1, AXIS_HEIGHT, 2, this.canvas.clientHeight);
  }
}
