// What the flame graph and the timelines share: a sharp canvas that follows its box and the theme, and a tooltip.

import { box, element, fill } from "./dom.js";

const tooltip = element("div", { className: "tooltip", role: "status", hidden: true });
document.body.append(tooltip);

/**
 * @param {number} x In the window.
 * @param {number} y
 * @param {string} title
 * @param {(string | false | null)[]} lines
 */
export function showTooltip(x, y, title, lines) {
  fill(tooltip, element("b", {}, title), ...lines.map((line) => line && box("", line)));
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  tooltip.style.left = `${Math.max(4, Math.min(x + 14, innerWidth - offsetWidth - 8))}px`;
  tooltip.style.top = `${y + offsetHeight + 28 > innerHeight ? y - offsetHeight - 12 : y + 20}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/** @param {string} name A custom property of style.css. */
export function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {string} ariaLabel
 * @param {() => void} redraw
 */
export function makeCanvas(ariaLabel, redraw) {
  const canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel });
  let width = 0;
  new ResizeObserver(() => {
    if (canvas.clientWidth !== width) requestAnimationFrame(redraw);
    width = canvas.clientWidth;
  }).observe(canvas);
  addEventListener("themechange", redraw);
  canvas.addEventListener("pointerleave", hideTooltip);
  canvas.addEventListener("blur", hideTooltip);
  return canvas;
}

/**
 * Clears the canvas, and gives a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function beginDrawing(canvas, height) {
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * Draws as much of a text as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} width
 */
export function drawLabel(context, text, x, y, width) {
  const fitting = Math.floor((text.length * width) / context.measureText(text).width);
  if (fitting >= text.length) context.fillText(text, x, y);
  else if (fitting > 2) context.fillText(`${text.slice(0, fitting - 1)}…`, x, y, width);
}

/**
 * Runs the action for the key that was pressed, if there is one and no modifier is held.
 * @param {KeyboardEvent} event
 * @param {Record<string, () => void>} actions
 */
export function onKey(event, actions) {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
}
