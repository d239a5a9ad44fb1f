// A region of the page that shows answers, with their progress, warnings, errors and SQL.

import { boot } from "./boot.js";
import { box, button, element, fill, showDialog, span } from "./dom.js";
import { setView } from "./view.js";

/** The answers that panels wait for. @type {Set<Promise<unknown>>} */
const awaited = new Set();

/** A warning that several panels have is shown in the last, which has the most numbers. */
function hideRepeatedWarnings() {
  const seen = new Set();
  for (const warning of [...document.querySelectorAll(".warnings p")].reverse()) {
    warning.toggleAttribute("hidden", seen.has(warning.textContent));
    seen.add(warning.textContent);
  }
}

export class Panel {
  /** Whether it asks only once the others have their answers, so that a slow query of its own delays none of them. */
  isPatient = false;
  /** Whether a warning concerns what the panel shows. @type {(warning: string, answer: Answer) => boolean} */
  isRelevant = () => true;
  /** @type {Answer[] | null} */
  #answers = null;
  /** @type {Question[]} */
  #questions = [];
  #key = "";
  #running = new AbortController();
  /** @type {(answers: Answer[]) => void} */
  #draw = () => {};
  #status = element("span", { className: "status", role: "status" });
  #message = box("message");
  #warnings = box("warnings");
  #sql = button("SQL", () => this.#showSql(), "Show the SQL behind this");

  /**
   * @param {Source} source
   * @param {string} name
   */
  constructor(source, name, className = "") {
    this.source = source;
    this.title = element("h2", {}, name);
    this.tools = box("tools");
    this.body = box("body");
    const bar = box("bar", this.title, this.tools, box("spacer"), this.#status, this.#sql);
    const parts = [bar, this.#message, this.body, this.#warnings];
    this.element = element("section", { className: `panel ${className}`, ariaLabel: name }, ...parts);
  }

  /**
   * Calls `draw` with the answers: at once if they are those of the last call. Earlier questions are cancelled.
   * @param {Question[]} questions
   * @param {(answers: Answer[]) => void} draw
   */
  async load(questions, draw) {
    this.#draw = draw;
    if (JSON.stringify(questions) === this.#key) return this.#show();
    const signal = this.#restart(questions);
    const timer = this.#showProgress(signal);
    try {
      if (this.isPatient) await Promise.allSettled(awaited);
      const asked = Promise.all(questions.map((question) => this.source.ask(question, signal)));
      awaited.add(asked);
      const answers = await asked.finally(() => awaited.delete(asked));
      if (signal.aborted) return;
      this.#answers = answers;
      this.#stop();
      this.#show();
    } catch (error) {
      if (!signal.aborted) this.explain(error instanceof Error ? error.message : String(error), "error");
    } finally {
      clearInterval(timer);
    }
  }

  /**
   * Says why there is nothing to show.
   * @param {string} reason
   */
  explain(reason, className = "") {
    this.#restart([]);
    this.#stop();
    this.sayInstead(reason, className);
    fill(this.#warnings);
    hideRepeatedWarnings();
  }

  /**
   * Shows a sentence in place of the body, for answers that are empty.
   * @param {string} text
   */
  sayInstead(text, className = "") {
    fill(this.#message, span(className, text));
    this.body.hidden = true;
  }

  /** @param {Question[]} questions */
  #restart(questions) {
    this.#running.abort();
    this.#running = new AbortController();
    [this.#questions, this.#key, this.#answers] = [questions, JSON.stringify(questions), null];
    this.#sql.disabled = true;
    return this.#running.signal;
  }

  /** @param {AbortSignal} signal */
  #showProgress(signal) {
    const [start, elapsed] = [performance.now(), span("", "")];
    this.element.ariaBusy = "true";
    fill(this.#status);
    return setInterval(() => {
      if (signal.aborted) return;
      elapsed.textContent = `Working for ${Math.round((performance.now() - start) / 1000)} s `;
      if (!elapsed.parentNode)
        fill(
          this.#status,
          elapsed,
          button("Cancel", () => this.explain("Cancelled.")),
        );
    }, 1000);
  }

  #stop() {
    this.element.ariaBusy = "false";
    fill(this.#status);
  }

  #show() {
    if (!this.#answers) return;
    fill(this.#message);
    [this.body.hidden, this.#sql.disabled] = [false, false];
    const warnings = new Set(
      this.#answers.flatMap((answer) => answer.warnings.filter((it) => this.isRelevant(it, answer))),
    );
    fill(this.#warnings, ...Array.from(warnings, (text) => element("p", {}, text)));
    hideRepeatedWarnings();
    this.#draw(this.#answers);
  }

  #showSql() {
    const blocks = (this.#answers ?? []).map(({ sql }, at) => {
      const edit = () => {
        dialog.close();
        setView({ tab: "sql", sql, of: this.#questions[at].of ?? "" });
      };
      return box("query", element("pre", {}, sql), !boot.stored && button("Open in the editor", edit));
    });
    const dialog = showDialog(`${this.element.ariaLabel}: SQL`, ...blocks);
  }
}
