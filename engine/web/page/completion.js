// Offers the names that begin as the word at a text area's caret does.

import { onKey } from "./canvas.js";
import { box, element, fill, span } from "./dom.js";

const MOST_OFFERS = 8;

/** @typedef {{ name: string, meaning: string }} Word */

/**
 * @param {HTMLTextAreaElement} input
 * @param {(sql: string) => Word[]} wordsFor
 */
export function completion(input, wordsFor) {
  const list = element("div", { className: "offers", role: "listbox", ariaLabel: "Completions", hidden: true });
  /** @type {Word[]} */
  let offers = [];
  let [typed, chosen] = ["", 0];

  /** @param {Word[]} words */
  function offer(words, at = 0) {
    [offers, chosen, list.hidden] = [words, at, !words.length];
    const items = words.map((word, index) => {
      const item = box("", span("code", word.name), span("note", word.meaning));
      [item.role, item.ariaSelected] = ["option", String(index === at)];
      item.onpointerdown = (event) => {
        event.preventDefault();
        accept(word);
      };
      return item;
    });
    fill(list, ...items);
  }

  /** @param {Word} word */
  function accept({ name }) {
    input.setRangeText(name, input.selectionStart - typed.length, input.selectionStart, "end");
    offer([]);
  }

  input.addEventListener("input", () => {
    const before = input.value.slice(0, input.selectionStart);
    typed =
      before
        .slice(-100)
        .match(/(reports\.)?\w*$/)?.[0]
        .toLowerCase() ?? "";
    const fitting = typed ? wordsFor(input.value).filter(({ name }) => name.startsWith(typed) && name !== typed) : [];
    offer([...new Map(fitting.map((word) => [word.name, word])).values()].slice(0, MOST_OFFERS));
    const lines = before.split("\n");
    list.style.top = `calc(${lines.length}lh + 12px - ${input.scrollTop}px)`;
    list.style.left = `min(${(lines.at(-1) ?? "").length - typed.length}ch, 60%)`;
  });
  input.addEventListener("keydown", (event) => {
    if (!offers.length) return;
    if (event.key === "Enter") return offer([]);
    onKey(event, {
      ArrowDown: () => offer(offers, (chosen + 1) % offers.length),
      ArrowUp: () => offer(offers, (chosen + offers.length - 1) % offers.length),
      Tab: () => accept(offers[chosen]),
      Escape: () => offer([]),
    });
  });
  input.addEventListener("blur", () => offer([]));
  return list;
}
