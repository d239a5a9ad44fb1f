// Asks the perfql that serves the page.

import { readAnswer } from "./answers.js";

/** Recent answers are kept, so that Back is instant. */
const KEPT_ANSWERS = 60;

/**
 * Aborting the request cancels its query.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
export async function post(path, body, signal) {
  const headers = { authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal }).catch((cause) => {
    throw signal?.aborted ? cause : new Error("perfql does not answer. Start perfql ui again, and open its new URL.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @returns {Source} */
export function serverSource() {
  /** @type {Map<string, Answer>} */
  const kept = new Map();
  return {
    async ask(question, signal) {
      const key = JSON.stringify(question);
      const answer = kept.get(key) ?? readAnswer(await (await post("ask", question, signal)).json());
      kept.delete(key);
      kept.set(key, answer);
      if (kept.size > KEPT_ANSWERS) kept.delete([...kept.keys()][0]);
      return answer;
    },
    has: () => true,
    snap: (_, range) => range,
  };
}
