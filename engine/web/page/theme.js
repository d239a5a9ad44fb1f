// Light or dark: the system's choice, until the user turns it over.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
