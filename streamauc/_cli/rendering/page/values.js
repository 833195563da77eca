// What all the page's scripts share: the report's data, and ways to write numbers and elements.

export function byId(id) {
  return document.getElementById(id);
}

/** The JSON that __init__.py has written into the page. */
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
  setText(element, text);
  parent.append(element);
  return element;
}

const RIGHT_TO_LEFT =
  "\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}";
/** Words that are written from right to left, with the numbers that follow them. */
const RIGHT_TO_LEFT_NAME = new RegExp(
  `([${RIGHT_TO_LEFT}](?:[ _/.\\u200c\\u200d-]?[\\d${RIGHT_TO_LEFT}])*)`,
  "u",
);

/** Returns the nodes of a text, in which no right-to-left name can reorder what is around it. */
export function textNodes(text) {
  return text.split(RIGHT_TO_LEFT_NAME).map((part, index) => {
    if (index % 2 === 0) return part;
    const name = document.createElement("bdi");
    name.textContent = part;
    return name;
  });
}

export function setText(element, text) {
  element.replaceChildren(...textNodes(text));
}

/** Gives all the text that is in an element already the form that `setText` would. */
export function isolateNames(element) {
  if (element.matches("script, select")) return;
  for (const node of [...element.childNodes]) {
    if (node instanceof Element) isolateNames(node);
    else if (RIGHT_TO_LEFT_NAME.test(node.data)) node.replaceWith(...textNodes(node.data));
  }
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

/** Reads a typed number. A comma is a decimal mark, but one that could part thousands gives NaN. */
export function parseNumber(text) {
  const couldBeThousands = /^\W*[1-9]\d{0,2},\d{3}\s*$/.test(text);
  if (couldBeThousands || text.trim() === "") return Number.NaN;
  const plain = text
    .trim()
    .replace(",", ".")
    .replace("\u2212", "-")
    .replace(/^([-+]?)inf$/i, "$1Infinity");
  return Number(plain);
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

/** Writes a share to four digits, or to as many more as keep it off 100%. */
export function percentText(share) {
  if (Number.isNaN(share)) return "undefined";
  const digits = share < 1 ? clamp(Math.ceil(-Math.log10(1 - share)), 4, 8) : 4;
  return share.toLocaleString("en", { style: "percent", maximumSignificantDigits: digits });
}
