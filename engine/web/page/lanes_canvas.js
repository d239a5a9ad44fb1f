// Draws a lane for each thread or process, the critical path across them, and the stalls in them.

import { beginDrawing, drawLabel, hideTooltip, makeCanvas, onKey, showTooltip, themeColor } from "./canvas.js";
import { formatDuration, formatTime } from "./format.js";
import { AXIS_HEIGHT, TimeAxis } from "./time_axis.js";
import { setView } from "./view.js";

const LANE_GAP = 4;
const LABEL_WIDTH = 190;

/** @typedef {{ lanes: Row[], path: Row[], waits: Row[], stalls: Row[], hasStates: boolean }} Lanes */

/**
 * @param {Row} row
 * @param {number} time
 */
function covers(row, time) {
  return row.time <= time && time < row.time + row.duration;
}

/** @param {Row} wait */
function describeWaker({ cause, waker }) {
  if (waker) return `Woken by ${waker}`;
  const causes = { interrupt: "an interrupt, such as a timer's", outside: "a thread that was not recorded" };
  const known = causes[/** @type {keyof typeof causes} */ (cause)];
  return known ? `Woken by ${known}` : "Who woke it was not recorded";
}

export class LanesCanvas {
  /** @type {Lanes} */
  #shown = { lanes: [], path: [], waits: [], stalls: [], hasStates: true };
  /** Where the pointer or the keyboard is. @type {{ row: number, time: number } | null} */
  #cursor = null;

  element = makeCanvas("Lanes. Arrows move, Enter keeps one lane, and plus, minus and brackets set the range.", () =>
    this.#draw(),
  );

  /** @param {Source} source */
  constructor(source) {
    const place = (/** @type {PointerEvent} */ { offsetX, offsetY }) => ({
      row: Math.floor((offsetY - AXIS_HEIGHT) / this.#laneHeight),
      time: this.axis.timeAt(offsetX),
    });
    const click = (/** @type {PointerEvent} */ event) => {
      const { row, time } = place(event);
      const stall = event.offsetX > LABEL_WIDTH && this.#stallAt(row, time);
      if (stall) this.axis.choose([stall.time, stall.time + stall.duration]);
      else this.#keepLane(row);
    };
    this.axis = new TimeAxis(this.element, source, () => this.#draw(), click);
    this.axis.left = LABEL_WIDTH;
    this.element.onpointermove = (event) => this.#point(this.axis.dragged ? null : place(event));
    this.element.onpointerleave = this.element.onblur = () => this.#point(null);
    this.element.onkeydown = (event) => {
      const [start, end] = this.axis.shown;
      const [{ row, time }, step] = [this.#cursor ?? { row: 0, time: start }, (end - start) / 100];
      onKey(event, {
        ArrowUp: () => this.#point({ row: Math.max(0, row - 1), time }, true),
        ArrowDown: () => this.#point({ row: Math.min(this.#shown.lanes.length - 1, row + 1), time }, true),
        ArrowLeft: () => this.#point({ row, time: Math.max(start, time - step) }),
        ArrowRight: () => this.#point({ row, time: Math.min(end, time + step) }),
        Enter: () => this.#keepLane(row),
      });
    };
  }

  /** @param {Lanes} shown */
  show(shown) {
    this.#shown = shown;
    this.#draw();
  }

  get #laneHeight() {
    return this.#shown.lanes.length > 8 ? 15 : 24;
  }

  /** @param {Row} lane */
  #filterOf(lane) {
    return `${this.axis.view?.lanes === "process" ? "pid" : "tid"}:${lane.id}`;
  }

  /** @param {number} row */
  #keepLane(row) {
    const lane = this.#shown.lanes[row];
    if (lane?.id != null)
      setView({ thread: this.axis.view?.thread === this.#filterOf(lane) ? "" : this.#filterOf(lane) });
  }

  /**
   * @param {number} row
   * @param {number} time
   */
  #stallAt(row, time) {
    return this.#shown.stalls.find((stall) => stall.lane === this.#shown.lanes[row]?.lane && covers(stall, time));
  }

  #waitAtCursor() {
    const { row = -1, time = 0 } = this.#cursor ?? {};
    const waits = this.#shown.waits.filter((wait) => wait.lane === this.#shown.lanes[row]?.lane && covers(wait, time));
    return waits.at(-1);
  }

  /** @param {{ row: number, time: number } | null} cursor */
  #point(cursor, scrolls = false) {
    const before = this.#waitAtCursor();
    this.#cursor = cursor;
    const [lane, wait] = [cursor && this.#shown.lanes[cursor.row], this.#waitAtCursor()];
    if (wait !== before) this.#draw();
    if (!cursor || !lane) return hideTooltip();
    const y = AXIS_HEIGHT + (cursor.row + 0.5) * this.#laneHeight;
    const scroller = /** @type {HTMLElement} */ (this.element.parentElement);
    if (scrolls) scroller.scrollTop = y - scroller.clientHeight / 2;
    const at = lane.slices.indexOf(Math.floor((cursor.time - lane.origin) / lane.width));
    const [running = 0, preempted = 0] = [lane.running[at], lane.preempted[at]];
    const [stall, { left, top }] = [this.#stallAt(cursor.row, cursor.time), this.element.getBoundingClientRect()];
    showTooltip(left + this.axis.xOf(cursor.time), top + y, `${lane.name} ${lane.id ?? ""}`, [
      `At ${formatTime(cursor.time - this.axis.run[0], lane.width)}`,
      this.#shown.hasStates && `Running ${running}%, waiting for a CPU ${preempted}%`,
      !!wait && `Blocked for ${formatDuration(wait.duration)}${wait.place ? ` in ${wait.place}` : ""}`,
      !!wait && describeWaker(wait),
      !!stall &&
        `A stall of ${formatDuration(stall.duration)}: ${stall.code ?? stall.state}. Click to choose its range`,
    ]);
  }

  #draw() {
    const [{ lanes, path, stalls }, { axis }] = [this.#shown, this];
    if (!this.element.clientWidth || !axis.view) return;
    const context = beginDrawing(this.element, AXIS_HEIGHT + lanes.length * this.#laneHeight);
    const tops = new Map(lanes.map((lane, row) => [lane.lane, AXIS_HEIGHT + row * this.#laneHeight]));
    axis.drawTicks(context);
    const colors = ["text", "accent", "blocked", "running", "preempted"].map(themeColor);
    for (const lane of lanes) this.#drawLane(context, lane, tops.get(lane.lane) ?? 0, colors);
    context.fillStyle = themeColor("stall");
    for (const { lane, time, duration } of stalls.filter(
      (it) => it.time + it.duration > axis.shown[0] && it.time < axis.shown[1],
    )) {
      const [x, y] = [axis.xOf(time), tops.get(lane)];
      if (y !== undefined) context.fillRect(x, y + 1, Math.max(3, axis.xOf(time + duration) - x), LANE_GAP - 2);
    }
    this.#drawPath(context, path, tops);
    const wait = this.#waitAtCursor();
    const [woken, waker] = [tops.get(wait?.lane), tops.get(wait?.waker_lane)];
    if (wait && woken !== undefined) {
      const [start, x] = [axis.xOf(wait.time), axis.xOf(wait.time + wait.duration)];
      [context.strokeStyle, context.fillStyle, context.lineWidth] = [colors[1], colors[1], 2];
      context.strokeRect(start, woken + LANE_GAP, x - start, this.#laneHeight - LANE_GAP);
      if (waker !== undefined) {
        const middle = (this.#laneHeight + LANE_GAP) / 2;
        context.fillRect(x - 1, Math.min(waker, woken) + middle, 2, Math.abs(waker - woken));
        context.fillRect(x - 4, waker + middle - 4, 8, 8);
      }
    }
    axis.drawRange(context, axis.dragged);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Row} lane
   * @param {number} top
   * @param {string[]} colors
   */
  #drawLane(context, lane, top, [text, accent, blocked, running, preempted]) {
    const [height, bottom] = [this.#laneHeight - LANE_GAP, top + this.#laneHeight];
    const isKept = [this.#filterOf(lane), `comm:${lane.name}`].includes(this.axis.view?.thread ?? "");
    context.fillStyle = isKept ? accent : text;
    drawLabel(context, `${isKept ? "▸ " : ""}${lane.id ?? ""} ${lane.name}`, 0, bottom - height / 2, LABEL_WIDTH - 8);
    context.fillStyle = blocked;
    this.axis.fill(context, [lane.starts, lane.ends], bottom - height, height);
    // A process with several busy threads has more than 100%.
    const full = Math.max(
      100,
      ...lane.running.map((/** @type {number} */ it, /** @type {number} */ at) => it + lane.preempted[at]),
    );
    lane.slices.forEach((/** @type {number} */ slice, /** @type {number} */ at) => {
      /** @type {Span} */
      const times = [lane.origin + slice * lane.width, lane.origin + (slice + 1) * lane.width];
      const [ran, waited] = [lane.running[at], lane.preempted[at]].map((it) => it && Math.max(1, (height * it) / full));
      context.fillStyle = running;
      this.axis.fill(context, times, bottom - ran, ran);
      context.fillStyle = preempted;
      if (waited) this.axis.fill(context, times, Math.max(bottom - height, bottom - ran - waited), waited);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Row[]} path
   * @param {Map<number, number>} tops
   */
  #drawPath(context, path, tops) {
    const line = new Path2D();
    let isOpen = false;
    for (const { lane, time, duration } of path) {
      const top = time + duration > this.axis.shown[0] && time < this.axis.shown[1] ? tops.get(lane) : undefined;
      if (top !== undefined) {
        const y = top + (this.#laneHeight + LANE_GAP) / 2;
        line[isOpen ? "lineTo" : "moveTo"](this.axis.xOf(time), y);
        line.lineTo(this.axis.xOf(time + duration), y);
      }
      isOpen = top !== undefined;
    }
    [context.strokeStyle, context.lineWidth] = [themeColor("text"), 1.5];
    context.stroke(line);
  }
}
