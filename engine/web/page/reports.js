// The saved reports, each with a form for its parameters.

import { box, button, element } from "./dom.js";
import { sqlLiteral } from "./format.js";

/**
 * Text is quoted, unless it is a number or a truth value and the default is no text.
 * @param {string} typed
 * @param {string | null} fallback
 */
function argumentOf(typed, fallback) {
  return /^(-?\d+(\.\d+)?|true|false)$/i.test(typed) && !fallback?.startsWith("'") ? typed : sqlLiteral(typed);
}

/**
 * @param {Row} report
 * @param {(sql: string) => void} run
 */
export function reportForm({ name, meaning, parameters }, run) {
  /** @type {HTMLInputElement[]} */
  const inputs = parameters.map((/** @type {Row} */ it) =>
    element("input", {
      name: it.name,
      placeholder: it.default ?? "",
      title: it.meaning,
      required: it.default === null,
    }),
  );
  const submit = () => {
    if (!inputs.every((input) => input.reportValidity())) return;
    const given = inputs.flatMap(({ name, value }, at) =>
      value ? [`${name} => ${argumentOf(value, parameters[at].default)}`] : [],
    );
    run(`SELECT * FROM ${name}${given.length ? `(${given.join(", ")})` : ""}`);
  };
  for (const input of inputs) input.addEventListener("keydown", (event) => event.key === "Enter" && submit());
  const fields = inputs.map((input) => element("label", {}, input.name, input));
  const form = box("form", element("p", { className: "note" }, meaning), ...fields, button("Run", submit));
  return element("details", { name: "reports" }, element("summary", {}, name.replace("reports.", "")), form);
}
