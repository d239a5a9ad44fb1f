// Fits a view to what its profiles have.

/**
 * Why the profiles lack a weight, if they do.
 * @param {string} weight
 * @param {Row} facts
 */
export function reasonForNoWeight(weight, { has_switches, has_off_cpu, format }) {
  if (weight === "period" || has_switches || (weight === "off_cpu" && has_off_cpu)) return "";
  return format === "perf"
    ? "It needs context switches: record with --switch-events"
    : `The ${format} format has no context switches`;
}

/**
 * @param {View} view
 * @param {Scope} scope
 */
export function reasonForNothing({ search, thread }, { weight }) {
  if (search) return "No function passes the search and the filters.";
  if (thread && weight === "wall")
    return "The run did not wait for this thread here. CPU and Off-CPU show its own time.";
  return "Nothing has this weight under these filters.";
}

/**
 * @param {Source} source
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Scope>}
 */
export async function scopeOf(source, view, signal) {
  const isComparing = view.tab === "compare";
  const of = isComparing ? view[view.side === "old" ? "old" : "new"] : view.of;
  const answers = await Promise.all(["facts", "events"].map((question) => source.ask({ question, of }, signal)));
  const [[facts], events] = answers.map((answer) => answer.rows);
  const event = events.find((it) => it.event_name === view.event) ?? events[0] ?? { event_name: "" };
  const weight = isComparing || reasonForNoWeight(view.weight, facts) ? "period" : view.weight;
  /** @type {Span | null} */
  const span = facts.profiles === 1 && facts.start_time < facts.end_time ? [facts.start_time, facts.end_time] : null;
  const filters = {
    of,
    weight,
    event: weight === "period" ? event.event_name : "",
    thread: isComparing ? "" : view.thread,
    range: span && !isComparing ? view.range : null,
    own: view.own,
  };
  return { facts, events, event, span, weight, unit: weight === "period" ? event.unit : "ns", filters };
}
