// The filters that all views share.

import { box, button, element, setOptions } from "./dom.js";
import { reasonForNoWeight } from "./scope.js";
import { currentView, OF_ONE_SCOPE, setView } from "./view.js";

const WEIGHTS = [
  ["period", "CPU", "The weight of the samples"],
  ["wall", "Wall-clock", "All of the run's time, waits included"],
  ["off_cpu", "Off-CPU", "Each thread's time blocked or waiting for a CPU"],
];

/** The milliseconds after the last letter at which a search begins. */
const SEARCH_DELAY = 150;

export class Toolbar {
  #profile = element("select", { ariaLabel: "Profiles" });
  #event = element("select", { ariaLabel: "Event" });
  #thread = element("select", { ariaLabel: "Thread" });
  #weights = WEIGHTS.map(([weight, label]) => button(label, () => setView({ weight })));
  #threadsAsked = new AbortController();
  search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search" });
  own = button("Own frames", () => setView({ own: !currentView().own, zoom: [] }), "Fold away the frames of runtimes");
  inverted = button(
    "Inverted",
    () => setView({ inverted: !currentView().inverted, zoom: [] }),
    "Innermost frames first",
  );

  /**
   * @param {Source} source
   * @param {string[][]} choices Of the profiles to show.
   */
  constructor(source, choices) {
    this.source = source;
    this.choices = choices;
    this.#profile.onchange = () => setView({ ...OF_ONE_SCOPE, of: this.#profile.value });
    this.#event.onchange = () => setView({ event: this.#event.value, weight: "period" });
    this.#thread.onchange = () => setView({ thread: this.#thread.value });
    let timer = 0;
    this.search.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => setView({ search: this.search.value }, Boolean(currentView().search)), SEARCH_DELAY);
    };
    this.weights = box("group", ...this.#weights);
    const controls = [this.#profile, this.weights, this.#event, this.#thread, this.own, this.inverted, this.search];
    this.element = box("toolbar", ...controls);
  }

  nextWeight() {
    const usable = this.#weights.filter((it) => !it.disabled && !this.weights.hidden);
    usable[(usable.findIndex((it) => it.ariaPressed === "true") + 1) % usable.length]?.click();
  }

  /**
   * @param {View} view
   * @param {Scope | null} scope Null on the tabs that take no filters, and while the profiles cannot be read.
   */
  update(view, scope) {
    const isFiltered = Boolean(scope) && view.tab !== "compare";
    this.#profile.hidden = this.choices.length < 2 || ["compare", "profiles"].includes(view.tab);
    this.weights.hidden = !isFiltered;
    this.#thread.hidden = !isFiltered || !scope?.facts.has_threads;
    this.#event.hidden = !scope || scope.events.length < 2;
    [this.own.hidden, this.inverted.hidden] = [!scope, !scope || view.tab === "functions"];
    this.search.hidden = view.tab === "sql";
    [this.own.ariaPressed, this.inverted.ariaPressed] = [String(view.own), String(view.inverted)];
    if (document.activeElement !== this.search) this.search.value = view.search;
    const unlisted = this.choices.some(([value]) => value === view.of) ? [] : [[view.of, view.of]];
    setOptions(this.#profile, [...unlisted, ...this.choices], view.of);
    if (!scope) return;
    WEIGHTS.forEach(([weight, , hint], at) => {
      const reason = reasonForNoWeight(weight, scope.facts);
      const ariaPressed = String(weight === scope.weight);
      Object.assign(this.#weights[at], { disabled: Boolean(reason), title: reason || hint, ariaPressed });
    });
    this.#weights[0].textContent = scope.event.role === "time" ? "CPU" : scope.event.event_name || "Samples";
    const events = scope.events.map((it) => [it.event_name, it.event_name]);
    setOptions(this.#event, events, scope.event.event_name);
    if (!this.#thread.hidden) this.#listThreads(view);
  }

  /** @param {View} view */
  async #listThreads({ of, thread }) {
    this.#threadsAsked.abort();
    this.#threadsAsked = new AbortController();
    const { signal } = this.#threadsAsked;
    // The panels show any error, since they read the same profiles.
    const answer = await this.source.ask({ question: "threads", of }, signal).catch(() => null);
    if (signal.aborted) return;
    const named = (answer?.rows ?? []).map((it) => [`comm:${it.comm}`, it.comm]);
    const unlisted = !thread || named.some(([value]) => value === thread) ? [] : [[thread, thread.replace(":", " ")]];
    setOptions(this.#thread, [["", "All threads"], ...unlisted, ...named], thread);
  }
}
