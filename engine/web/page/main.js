// Puts the page together, and shows the view that the URL has.

import { boot } from "./boot.js";
import { hideTooltip, onKey } from "./canvas.js";
import { compareTab } from "./compare.js";
import { box, button, element, fill, showDialog, span } from "./dom.js";
import { editorTab } from "./editor.js";
import { fileSource, unpack } from "./file.js";
import { FlamePanel } from "./flame.js";
import { allLabels, fleetTab } from "./fleet.js";
import { functionsTab } from "./functions.js";
import { showHelp } from "./help.js";
import { overview } from "./overview.js";
import { scopeOf } from "./scope.js";
import { serverSource } from "./server.js";
import { summary } from "./summary.js";
import { toggleTheme } from "./theme.js";
import { timelineTab } from "./timeline.js";
import { Toolbar } from "./toolbar.js";
import { currentView, setView } from "./view.js";

/** A longer list is of no use in a menu. The tab of profiles has them all. */
const MOST_CHOICES = 500;

/**
 * Each choice is a value for in_profiles(), and a label.
 * @param {Source} source
 * @param {Row[]} profiles
 */
function profileChoices(source, profiles) {
  const names = [...(boot.sides ?? []), ...allLabels(profiles), ...profiles.map((row) => row.profile)];
  const usable = profiles.length > 1 ? [...new Set(names)].filter((name) => source.has(name)) : [];
  return usable.slice(0, MOST_CHOICES).map((name) => [name, name]);
}

/** Undoes the innermost of what narrows the view. */
function stepOut() {
  const { zoom, search, function: picked, range, tab } = currentView();
  if (zoom.length) setView({ zoom: [] });
  else if (search) setView({ search: "" });
  else if (picked && tab === "functions") setView({ function: "" });
  else setView(range ? { range: null } : { thread: "" });
}

/**
 * @param {Toolbar} toolbar
 * @param {HTMLElement[]} tabs
 * @param {() => void} help
 */
function listenToKeys(toolbar, tabs, help) {
  addEventListener("keydown", (event) => {
    const { target } = event;
    if (document.querySelector("dialog") || !(target instanceof HTMLElement)) return;
    if (target.matches("input, textarea, select")) return onKey(event, { Escape: () => target.blur() });
    onKey(event, {
      ...Object.fromEntries(tabs.map((tab, at) => [at + 1, () => tab.click()])),
      "/": () => toolbar.search.select(),
      "?": help,
      w: () => toolbar.nextWeight(),
      o: () => toolbar.own.click(),
      i: () => toolbar.inverted.click(),
      t: toggleTheme,
      Escape: stepOut,
    });
  });
}

/** @param {HTMLElement} main */
async function start(main) {
  const stored = boot.stored ? await unpack(boot.stored) : null;
  const source = stored ? fileSource(stored) : serverSource();
  const { rows: profiles } = await source.ask({ question: "profiles" }, new AbortController().signal);
  const [choices, isFleet] = [profileChoices(source, profiles), profiles.length > 1];
  /** @type {[string, string, Part | false][]} */
  const candidates = [
    ["flame", "Flame graph", new FlamePanel(source, "Flame graph")],
    ["functions", "Functions", functionsTab(source)],
    ["timeline", "Timeline", timelineTab(source)],
    ["compare", "Compare", isFleet && (!stored || Boolean(boot.sides)) && compareTab(source, choices)],
    ["profiles", "Profiles", isFleet && fleetTab(source, profiles)],
    ["sql", "SQL", !stored && editorTab(source)],
  ];
  const tabs = candidates.flatMap(([tab, label, part]) =>
    part ? [{ tab, part, link: button(label, () => setView({ tab })) }] : [],
  );
  const firstTab = boot.sides ? "compare" : isFleet ? "profiles" : "flame";
  const all = source.has("") ? [["", `All ${profiles.length} profiles`]] : [];
  const [toolbar, above] = [new Toolbar(source, [...all, ...choices]), [summary(source), overview(source)]];
  const [notes, links] = [stored?.notes ?? [], tabs.map((it) => it.link)];
  const showNotes = () => showDialog("What this file holds", ...notes.map((note) => element("p", {}, note)));
  const header = element(
    "header",
    {},
    span("logo", "perfql"),
    element("h1", { title: boot.title }, boot.title),
    element("nav", {}, ...links),
    box("spacer"),
    stored && button("What was cut", showNotes),
    button("Theme", toggleTheme),
    button("Keys", showHelp),
  );
  document.body.prepend(header, toolbar.element);
  listenToKeys(toolbar, links, showHelp);

  let running = new AbortController();
  async function render() {
    running.abort();
    running = new AbortController();
    const [{ signal }, typed] = [running, currentView()];
    const { tab, part } = tabs.find((it) => it.tab === typed.tab) ?? tabs.find((it) => it.tab === firstTab) ?? tabs[0];
    const view = { ...typed, tab, of: source.has(typed.of) ? typed.of : choices[0][0] };
    for (const it of tabs) it.link.ariaCurrent = it.tab === tab ? "page" : null;
    hideTooltip();
    main.ariaBusy = "true";
    const isOfStacks = ["flame", "functions", "timeline"].includes(tab);
    try {
      const scope =
        isOfStacks || (tab === "compare" && view.old && view.new) ? await scopeOf(source, view, signal) : null;
      if (signal.aborted) return;
      const parts = isOfStacks ? [...above, part] : [part];
      if (main.lastChild !== part.element) fill(main, ...parts.map((it) => it.element));
      toolbar.update(view, scope);
      // The main view asks first. The tabs that get no scope read none.
      for (const it of parts.toReversed()) it.update(view, /** @type {Scope} */ (scope));
    } catch (error) {
      if (signal.aborted) return;
      toolbar.update(view, null);
      showFault(main, error);
    }
    main.ariaBusy = "false";
  }
  addEventListener("popstate", render);
  await render();
}

/**
 * @param {HTMLElement} main
 * @param {unknown} error
 */
function showFault(main, error) {
  fill(main, box("message", span("error", error instanceof Error ? error.message : String(error))));
  main.ariaBusy = "false";
}

const mainElement = /** @type {HTMLElement} */ (document.querySelector("main"));
document.title = `${boot.title} · perfql`;
start(mainElement).catch((error) => showFault(mainElement, error));
