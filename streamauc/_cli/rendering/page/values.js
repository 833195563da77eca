// What all the page's scripts share: the report's data, and ways to write numbers and elements.

export function byId(id) {
  return document.getElementById(id);
}

/** The JSON that chart_data.py has written into the page. */
export const data = JSON.parse(byId("data").textContent);

/** Reads numbers that were packed as base64. */
export function unpack(text, ArrayType = Float64Array) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return [...new ArrayType(bytes.buffer)];
}

/** Adds a new element at the end of a parent, and returns it. */
export function addElement(parent, tag, className = "", text = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.textContent = text;
  parent.append(element);
  return element;
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Of `size` equal bins between 0 and 1, returns the index of the one that a position is in. */
export function binAt(position, size) {
  return clamp(Math.floor(position * size), 0, size - 1);
}

/** How many colours page.css has for lines. */
export const COLOURS = 8;

export function colourOf(index) {
  return `var(--c${index % COLOURS})`;
}

/** Returns a background that has `strength` percent of a colour. */
export function tint(colour, strength) {
  return `color-mix(in srgb, ${colour} ${strength}%, transparent)`;
}

export function roundToDigits(value, digits) {
  return Number(value.toPrecision(digits));
}

/** Writes a count, which may be a sum of weights. */
export function countText(value) {
  if (value < 1e5) return value.toLocaleString("en", { maximumSignificantDigits: 5 });
  return value.toLocaleString("en", { maximumFractionDigits: 0 });
}

/** Writes a count with its unit. */
export function amountText(value) {
  return data.weighted ? `a weight of ${countText(value)}` : `${countText(value)} rows`;
}

export function metricText(value) {
  return Number.isFinite(value) ? value.toFixed(4) : "undefined";
}

export function percentText(share) {
  if (Number.isNaN(share)) return "undefined";
  return share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 4 });
}
