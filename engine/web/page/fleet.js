// The list of profiles, which labels narrow and pool.

import { box, button, element, fill, setOptions, span } from "./dom.js";
import { matches } from "./format.js";
import { Panel } from "./panel.js";
import { nameCell, Table } from "./table.js";
import { OF_ONE_SCOPE, setView } from "./view.js";

/**
 * @param {Row} profile
 * @returns {string[]} Each is `KEY=VALUE`.
 */
function labelsOf(profile) {
  return profile.labels ? profile.labels.split("\n") : [];
}

/** @param {Row[]} profiles */
export function allLabels(profiles) {
  return [...new Set(profiles.flatMap(labelsOf))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

/** @type {TableColumn[]} */
const PROFILE_COLUMNS = [
  { title: "Profile", order: (row) => row.profile, cell: (row) => row.profile },
  { title: "Format", order: (row) => row.format, cell: (row) => row.format },
  { title: "Host", order: (row) => row.hostname ?? "", cell: (row) => row.hostname },
  { title: "Labels", order: (row) => row.labels ?? "", cell: (row) => nameCell(labelsOf(row).join("  ")) },
];

/**
 * @param {Source} source
 * @param {Row[]} profiles
 * @returns {Part}
 */
export function fleetTab(source, profiles) {
  const [panel, table, actions] = [new Panel(source, "Profiles"), new Table(), box("tools")];
  const labels = allLabels(profiles);
  const pickers = Array.from(
    Map.groupBy(labels, (label) => label.split("=")[0]),
    ([key, labels]) => ({ key, labels, select: element("select", { ariaLabel: key }) }),
  );
  for (const { select } of pickers) {
    const chosen = () => pickers.map((it) => it.select.value).filter(Boolean);
    select.onchange = () => setView({ labels: chosen().join(",") });
  }
  fill(panel.tools, ...pickers.map((it) => it.select), actions);
  fill(panel.body, table.element);
  const open = (/** @type {string} */ of) =>
    source.has(of) && setView({ ...OF_ONE_SCOPE, tab: "flame", of, search: "" });
  return {
    element: panel.element,
    update(view) {
      const chosen = view.labels.split(",").filter(Boolean);
      for (const { key, labels, select } of pickers) {
        const options = [["", `Any ${key}`], ...labels.map((label) => [label, label])];
        setOptions(select, options, chosen.find((label) => labels.includes(label)) ?? "");
      }
      panel.load([{ question: "profiles" }], ([{ rows }]) => {
        const passing = rows.filter((row) => chosen.every((label) => labelsOf(row).includes(label)));
        const pool = button(`Pool these ${passing.length}`, () => open(view.labels));
        pool.disabled = !passing.length || !source.has(view.labels);
        fill(actions, pool, !source.has(view.labels) && span("note", "This file does not have that pool"));
        const found = passing.filter((row) => matches(row.profile, view.search));
        table.show(PROFILE_COLUMNS, found, source.has(rows[0].profile) ? { pick: (row) => open(row.profile) } : {});
      });
    },
  };
}
