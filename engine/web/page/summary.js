// The conclusion of the report `summary`, which unfolds to the rest of it.

import { element, fill, span } from "./dom.js";
import { Panel } from "./panel.js";

/**
 * The summary takes a range, and no other filter.
 * @param {Partial<View>} filters
 */
function prefixOf({ range, thread }) {
  const parts = [range && "the range as a run", thread && "all threads"].filter(Boolean);
  return parts.length ? `Of ${parts.join(", and ")}: ` : "";
}

/**
 * @param {Source} source
 * @returns {Part}
 */
export function summary(source) {
  const [panel, conclusion, items] = [new Panel(source, "Summary", "summary"), element("summary"), element("dl")];
  panel.isPatient = true;
  fill(panel.body, element("details", {}, conclusion, items));
  return {
    element: panel.element,
    update(view, scope) {
      panel.load([{ question: "summary", of: view.of, range: scope.filters.range }], ([{ rows, isOfWholeRun }]) => {
        const of = isOfWholeRun ? "Of the whole run: " : prefixOf(scope.filters);
        fill(conclusion, span("note", of), rows[0]?.value);
        fill(items, ...rows.slice(1).flatMap((row) => [element("dt", {}, row.item), element("dd", {}, row.value)]));
      });
    },
  };
}
