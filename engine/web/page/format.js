// Numbers and names as people read them.

/**
 * @param {number} value
 * @param {[number, string][]} units Largest first.
 */
function inUnits(value, units) {
  const [size, name] = units.find(([size]) => Math.abs(value) >= size) ?? units[units.length - 1];
  return `${(value / size).toLocaleString("en", { maximumSignificantDigits: 3 })} ${name}`;
}

/** @param {number} nanoseconds */
export function formatDuration(nanoseconds) {
  return inUnits(nanoseconds, [
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
  ]);
}

/**
 * A time, with enough digits to tell it from one that is `step` later.
 * @param {number} nanoseconds
 * @param {number} step
 */
export function formatTime(nanoseconds, step) {
  const [size, name] = nanoseconds >= 1e9 ? [1e9, "s"] : [1e6, "ms"];
  const digits = Math.min(9, Math.max(0, Math.ceil(Math.log10(size / step))));
  return `${(nanoseconds / size).toFixed(digits)} ${name}`;
}

/**
 * @param {number} amount
 * @param {string | null} unit
 */
export function formatAmount(amount, unit) {
  if (unit === "ns") return formatDuration(amount);
  if (unit === "millionths") return (amount / 1e6).toLocaleString("en");
  if (unit !== "bytes") return `${Math.round(amount).toLocaleString("en")} ${unit ?? ""}`.trim();
  return inUnits(amount, [
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  return `${((100 * part) / whole).toFixed(2)}%`;
}

/**
 * A frame's function, without the ending that marks it as inlined or the kernel's.
 * @param {string} name
 */
export function unmarked(name) {
  return name.replace(/_\[[ik]\]$/, "");
}

/**
 * @param {string} name
 * @param {string} search
 */
export function matches(name, search) {
  return name.toLowerCase().includes(search.toLowerCase());
}

/** @param {string} text */
export function sqlLiteral(text) {
  return `'${text.replaceAll("'", "''")}'`;
}
