// Uses perfql's page in Chromium. It reads a JSON list of steps on stdin, and prints a list with a result for each.
// A step is a list: the name of one of the actions below, and its arguments. It ends when the page is no longer busy.

const { readFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

/** The point at a part of a picture's width, and so many pixels from its top. */
async function pointIn(page, panel, part, y) {
  const box = await panelOf(page, panel).locator("canvas").boundingBox();
  return [box.x + part * box.width, box.y + y];
}

function panelOf(page, name) {
  return page.getByRole("region", { name, exact: true });
}

const ACTIONS = {
  open: (page, url) => page.goto(url).then(() => null),
  back: (page) => page.goBack().then(() => null),
  reload: (page) => page.reload().then(() => null),
  press: (page, key) => page.keyboard.press(key),
  type: (page, text) => page.keyboard.type(text),
  pause: (page, milliseconds) => page.waitForTimeout(milliseconds),
  click: (page, selector) => page.locator(selector).first().click(),
  focus: (page, selector) => page.locator(selector).first().focus(),
  choose: (page, label, value) => page.getByLabel(label, { exact: true }).selectOption(value),
  hover: async (page, ...place) => page.mouse.move(...(await pointIn(page, ...place))),
  clickAt: async (page, ...place) => page.mouse.click(...(await pointIn(page, ...place))),
  async drag(page, panel, from, to) {
    await page.mouse.move(...(await pointIn(page, panel, from, 30)));
    await page.mouse.down();
    await page.mouse.move(...(await pointIn(page, panel, to, 30)));
    await page.mouse.up();
  },
  async download(page, selector) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.locator(selector).click()]);
    return readFileSync(await download.path(), "utf8");
  },
  url: (page) => page.url(),
  text: async (page, selector) => (await page.locator(selector).allInnerTexts()).join("\n"),
  selection: (page) => page.locator("textarea").evaluate((it) => it.value.slice(it.selectionStart, it.selectionEnd)),
  table: (page, panel) =>
    panelOf(page, panel)
      .locator("tbody tr:visible")
      .evaluateAll((rows) => rows.map((row) => Array.from(row.cells, (cell) => cell.textContent))),
  color: async (page, panel, part, y) =>
    panelOf(page, panel)
      .locator("canvas")
      .evaluate((it, [part, y]) => [...it.getContext("2d").getImageData(part * it.width, y, 1, 1).data], [part, y]),
  screenshot: (page, path) => page.screenshot({ path }).then(() => null),
};

/** Runs in the page. It notes the last input, and when each panel was last ready. */
function watch() {
  globalThis.ready = {};
  globalThis.lastInput = 0;
  for (const kind of ["keydown", "pointerup"]) {
    addEventListener(kind, (event) => Object.assign(globalThis, { lastInput: event.timeStamp, ready: {} }), true);
  }
  new MutationObserver((changes) => {
    for (const { target } of changes) {
      if (target.ariaBusy === "false") ready[target.ariaLabel] = performance.now() - lastInput;
    }
  }).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
  const [results, faults] = [[], []];
  let bytes = 0;
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (it) => /^(file:|blob:|data:|https?:..127.0.0.1:)/.test(it.url()) || faults.push(it.url()));
  page.on("response", (response) => {
    bytes += Number(response.headers()["content-length"] ?? 0);
  });
  await page.addInitScript(watch);
  for (const [action, ...given] of JSON.parse(readFileSync(0, "utf8"))) {
    bytes = 0;
    const value = await ACTIONS[action](page, ...given);
    await page.waitForFunction(() => !document.querySelector("[aria-busy=true]"), null, { polling: 50 });
    results.push({ value: value ?? null, bytes, ready: await page.evaluate("ready") });
  }
  await browser.close();
  if (faults.length) throw new Error(faults.join("\n"));
  console.log(JSON.stringify(results));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
