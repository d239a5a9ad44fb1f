// What perfql wrote into the page.

/** @type {Boot} */
export const boot = JSON.parse(document.getElementById("boot")?.textContent ?? "");
