// The timeline's tab: lanes, above the flame graph of their range.

import { boot } from "./boot.js";
import { box, element, fill, legendItem, setOptions, span } from "./dom.js";
import { FlamePanel } from "./flame.js";
import { LanesCanvas } from "./lanes_canvas.js";
import { Panel } from "./panel.js";
import { setView } from "./view.js";

const LANE_KINDS = [
  ["thread", "Threads"],
  ["process", "Processes"],
];

/**
 * @param {Row} facts
 * @param {Row[]} lanes
 */
function laneLegend({ has_switches, has_wakeups, format }, lanes) {
  const count = lanes[0]?.lanes ?? 0;
  const cut = count > lanes.length && span("note", `The ${lanes.length} busiest of ${count}`);
  if (!has_switches) {
    const cause = format === "perf" ? "record with --switch-events" : `the ${format} format has no context switches`;
    return [legendItem("var(--running)", "samples"), cut, span("note", `States are not known: ${cause}`)];
  }
  return [
    legendItem("var(--running)", "running"),
    legendItem("var(--preempted)", "waiting for a CPU"),
    legendItem("var(--blocked)", "blocked"),
    legendItem("var(--stall)", "stall"),
    has_wakeups ? legendItem("var(--text)", "critical path") : span("note", "The critical path needs record --off-cpu"),
    cut,
  ];
}

/**
 * @param {Source} source
 * @returns {Part}
 */
export function timelineTab(source) {
  const [panel, canvas] = [new Panel(source, "Lanes", "lanes"), new LanesCanvas(source)];
  const flame = new FlamePanel(source, "Flame graph of the range");
  const [kind, legend] = [element("select", { ariaLabel: "A lane for each of" }), box("tools")];
  kind.onchange = () => setView({ lanes: kind.value });
  fill(panel.tools, kind, legend);
  fill(panel.body, canvas.element);
  return {
    element: box("above", panel.element, flame.element),
    update(view, scope) {
      const { facts, span: run } = scope;
      flame.update(view, scope);
      panel.tools.hidden = !run;
      if (facts.profiles > 1)
        return panel.explain(
          `A timeline is of one profile. ${boot.stored ? "This file has only pools." : "Choose one above."}`,
        );
      if (!run) return panel.explain(`This ${facts.format} profile does not say when its samples were taken.`);
      setOptions(kind, LANE_KINDS, view.lanes);
      const asked = { of: view.of, range: view.range, lanes: view.lanes };
      const questions = [{ question: facts.has_switches ? "lanes" : "sampled_lanes", ...asked }];
      if (facts.has_switches)
        questions.push({ question: "waits", ...asked }, { question: "stalls", ...asked, range: null });
      if (facts.has_switches && facts.has_wakeups) questions.push({ question: "path", ...asked });
      panel.load(questions, (answers) => {
        const [lanes, waits = [], stalls = [], path = []] = answers.map((answer) => answer.rows);
        [canvas.axis.run, canvas.axis.shown, canvas.axis.view] = [run, view.range ?? run, view];
        fill(legend, ...laneLegend(facts, lanes));
        canvas.show({ lanes, waits, stalls, path, hasStates: facts.has_switches });
      });
    },
  };
}
