// The list of keys.

import { element, showDialog } from "./dom.js";

const KEYS = [
  ["1 to 6", "Go to a tab"],
  ["/", "Search"],
  ["w", "The next weight"],
  ["o, i", "Own frames only; inverted"],
  ["Escape", "Undo the zoom, and then the search, the function, the range and the thread"],
  ["Tab", "Go to the next control, picture or table"],
  ["Arrows, Enter", "Move in a picture or table, and zoom or pick"],
  ["f, Shift-click", "Show a frame's callers, callees and source"],
  ["+, -, [, ]", "In a timeline: narrow, widen and move the range"],
  ["Ctrl-Enter", "Run the SQL"],
  ["t", "Light or dark"],
];

export function showHelp() {
  const keys = KEYS.flatMap(([key, effect]) => [element("dt", {}, key), element("dd", {}, effect)]);
  showDialog("Keys", element("dl", {}, ...keys));
}
