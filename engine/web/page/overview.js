// The whole run as a strip, in which a range is dragged.

import { beginDrawing, makeCanvas, themeColor } from "./canvas.js";
import { button, fill, span } from "./dom.js";
import { formatDuration, formatTime } from "./format.js";
import { Panel } from "./panel.js";
import { AXIS_HEIGHT, TimeAxis } from "./time_axis.js";
import { setView } from "./view.js";

const STRIP_HEIGHT = 34;
const SAMPLES_OF_A_BAR = 10;

/**
 * @param {Span} range
 * @param {number} origin
 */
function describeRange([start, end], origin) {
  const [first, last] = [start, end].map((time) => formatTime(time - origin, (end - start) / 50));
  return `${first} to ${last} (${formatDuration(end - start)})`;
}

/**
 * Joins slices until each has enough samples not to flicker between one more and one fewer.
 * @param {Row[]} slices
 * @param {number} origin
 */
function merged(slices, origin) {
  const samples = slices.reduce((sum, slice) => sum + slice.samples, 0);
  const count = Math.min(8, Math.ceil((SAMPLES_OF_A_BAR * slices.length) / samples));
  const width = count * slices[0]?.width;
  const bars = Map.groupBy(slices, (slice) => Math.floor((slice.time - origin + slice.width / 2) / width));
  const periodOf = (/** @type {Row[]} */ parts) => parts.reduce((sum, part) => sum + part.period, 0);
  return Array.from(bars, ([bar, parts]) => ({ time: origin + bar * width, width, period: periodOf(parts) }));
}

/**
 * @param {Source} source
 * @returns {Part}
 */
export function overview(source) {
  /** @type {Row[]} */
  let slices = [];
  const panel = new Panel(source, "Over time", "overview");
  const canvas = makeCanvas(
    "The run over time. Plus and minus narrow and widen the range, and brackets move it.",
    draw,
  );
  const axis = new TimeAxis(canvas, source, draw, () => setView({ range: null }));
  fill(panel.body, canvas);

  function draw() {
    if (!canvas.clientWidth || !axis.view) return;
    const context = beginDrawing(canvas, AXIS_HEIGHT + STRIP_HEIGHT);
    const most = Math.max(...slices.map((slice) => slice.period));
    axis.drawTicks(context);
    context.fillStyle = themeColor("running");
    for (const { time, width, period } of slices) {
      const height = Math.max(1, (STRIP_HEIGHT * period) / most);
      axis.fill(context, [time, time + width], AXIS_HEIGHT + STRIP_HEIGHT - height, height);
    }
    axis.drawRange(context, axis.dragged ?? axis.view.range);
  }

  return {
    element: panel.element,
    update(view, { span: run, event }) {
      panel.element.hidden = !run;
      if (!run) return;
      [axis.shown, axis.run, axis.view] = [run, run, view];
      const hint = view.range ? describeRange(view.range, run[0]) : "Drag a range";
      const clear = view.range && button("Whole run", () => setView({ range: null }));
      fill(
        panel.tools,
        span("note", `Samples of ${event.event_name}${view.thread ? " in all threads" : ""}. ${hint}`),
        clear,
      );
      panel.load([{ question: "activity", of: view.of, event: event.event_name }], ([{ rows }]) => {
        slices = merged(rows, run[0]);
        draw();
      });
    },
  };
}
