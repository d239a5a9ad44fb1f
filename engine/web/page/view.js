// The page's state. It lives in the URL's fragment, so that Back, reload and a copied URL keep it.

import { boot } from "./boot.js";

/** @type {View} */
const DEFAULT_VIEW = {
  tab: "",
  // Old and new in one pool would describe neither.
  of: boot.sides?.[1] ?? "",
  old: boot.sides?.[0] ?? "",
  new: boot.sides?.[1] ?? "",
  side: "new",
  weight: "period",
  event: "",
  thread: "",
  range: null,
  search: "",
  own: false,
  inverted: false,
  zoom: [],
  function: "",
  lanes: "thread",
  labels: "",
  sql: "",
};

/** What means nothing once other profiles are shown. */
export const OF_ONE_SCOPE = { event: "", thread: "", range: null, zoom: [] };

/** @returns {View} */
export function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const texts = Object.entries(DEFAULT_VIEW).filter(([, value]) => typeof value === "string");
  const [start, end] = given.getAll("range").map(Number);
  return {
    ...DEFAULT_VIEW,
    ...Object.fromEntries(texts.map(([key, value]) => [key, given.get(key) ?? value])),
    range: start < end && Number.isFinite(end - start) ? [Math.round(start), Math.round(end)] : null,
    own: given.has("own"),
    inverted: given.has("inverted"),
    zoom: given.getAll("zoom"),
  };
}

/**
 * @param {Partial<View>} changes
 * @param {boolean} replaces Whether Back skips the present view, as for each letter that is typed.
 */
export function setView(changes, replaces = false) {
  const fragment = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...currentView(), ...changes })) {
    if (value === DEFAULT_VIEW[/** @type {keyof View} */ (key)]) continue;
    for (const item of [value].flat()) fragment.append(key, String(item));
  }
  if (location.hash.slice(1) === String(fragment)) return;
  history[replaces ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  dispatchEvent(new Event("popstate"));
}
