// Makes the page's tables sortable and searchable, and adds the rows that they hold as JSON.
//
// A table that is too wide is set tight, or else stacked, which page.css draws as a card for each
// row. A row here is `{ texts, mark }`: its values, and the class that styles it.

import { addElement, colourOf, textNodes, tint } from "./values.js";

/** The tables whose order of rows has a meaning. */
const UNSORTED_TABLES = ["overview", "matrix", "gaps"];
/** Sorted by any column but these, the rows that are too small to judge come last. */
const COUNT_HEADINGS = ["Rows", "Positives", "Labelled", "Note"];
/** Text with more characters than this may wrap. */
const LONG_TEXT = 24;
/** In a stacked table, a value or a heading with more characters than this gets a double width. */
const WIDE_VALUE = 8;
const WIDE_HEADING = 12;
const LONG_NUMBER = 15;
/** In a confusion matrix, how strong the tint of a whole row's count would be, in percent. */
const FULL_TINT = 55;

/** How people without the key type the letters that are no plain letter with an accent. */
const PLAIN_LETTERS = { ı: "i", ł: "l", đ: "d", ø: "o", æ: "ae", œ: "oe", ß: "ss", ς: "σ" };

const collator = new Intl.Collator("en", { numeric: true });
/** The view of each table, by its sheet. */
const tableViews = new Map();

/** Sets up every table, and fits them again whenever their width may have changed. */
export function setUpTables() {
  const sheets = [...document.querySelectorAll(".sheet")];

  function fitAll() {
    for (const sheet of sheets) fitTable(sheet);
  }

  function setPrinting(isPrinting) {
    document.body.classList.toggle("printing", isPrinting);
    for (const view of tableViews.values()) drawRows(view);
  }

  for (const sheet of sheets) setUpTable(sheet);
  addEventListener("resize", fitAll);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
}

/** Gives a table other rows. */
export function replaceRows(sheet, rows) {
  const view = tableViews.get(sheet);
  view.rows = rows;
  drawRows(view);
}

/** Gives a table the first layout in which it fits. */
function fitTable(sheet) {
  const table = sheet.querySelector("table");
  const isTooWide = () => table.offsetWidth > sheet.clientWidth + 1;
  table.classList.remove("tight", "stacked");
  if (isTooWide()) table.classList.add("tight");
  if (isTooWide()) table.classList.replace("tight", "stacked");
}

/** Sets up one table. The `view` is all that decides which of its rows are drawn, and how. */
function setUpTable(sheet) {
  const table = sheet.querySelector("table");
  const headers = [...table.tHead.rows[0].cells];
  const rowsInHtml = [...table.tBodies[0].rows].map(readRow);
  const view = {
    sheet,
    table,
    headers,
    headings: headers.map((header) => header.textContent),
    rows: [...rowsInHtml, ...rowsInJson(sheet)],
    foldedCount: rowsInHtml.length,
    isFolded: sheet.querySelector(".more") !== null,
    searchText: "",
    footer: sheet.querySelector(".more"),
  };
  tableViews.set(sheet, view);
  setUpHeaders(view);
  if (view.footer) {
    addSearchBox(view);
    addFoldButton(view);
  }
  drawRows(view);
}

function readRow(element) {
  const texts = [...element.cells].map((cell) => cell.textContent);
  return { texts, mark: element.className };
}

/** Returns the rows of a folded table that are not in its HTML. */
function rowsInJson(sheet) {
  const script = sheet.querySelector("script");
  if (!script) return [];
  const { rows, marks } = JSON.parse(script.textContent);
  return rows.map((texts, index) => ({ texts, mark: marks[index] ?? "" }));
}

/** Makes each heading a button that sorts by its column, if the table is worth sorting. */
function setUpHeaders(view) {
  const isSortable = view.rows.length > 2 && !UNSORTED_TABLES.includes(view.table.classList[0]);
  for (const [column, header] of view.headers.entries()) {
    const heading = view.headings[column];
    header.classList.toggle("long", heading.length > LONG_TEXT);
    if (isSortable) {
      const button = makeButton(() => sortBy(view, column));
      setBreakableText(button, heading);
      header.replaceChildren(button);
    } else {
      setBreakableText(header, heading);
    }
  }
}

function makeButton(onClick) {
  const button = document.createElement("button");
  button.type = "button";
  button.addEventListener("click", onClick);
  return button;
}

function addSearchBox(view) {
  const box = document.createElement("input");
  box.type = "search";
  box.ariaLabel = `Search: ${view.headings[0].toLowerCase()}`;
  box.placeholder = box.ariaLabel;
  box.addEventListener("input", () => {
    view.searchText = searchable(box.value.trim());
    drawRows(view);
  });
  view.sheet.prepend(box);
}

/** Returns text in lower case and without accents, so that "istanbul" finds "İstanbul". */
function searchable(text) {
  const bare = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{Mn}/gu, "");
  return bare.replace(/\P{ASCII}/gu, (letter) => PLAIN_LETTERS[letter] ?? letter);
}

function addFoldButton(view) {
  const button = makeButton(() => {
    view.isFolded = !view.isFolded;
    drawRows(view);
  });
  view.footer.append(button);
}

/** Sorts by a column, rising at first and falling on a second click. */
function sortBy(view, column) {
  const isFalling = view.headers[column].ariaSort === "ascending";
  for (const header of view.headers) header.ariaSort = null;
  view.headers[column].ariaSort = isFalling ? "descending" : "ascending";
  const isMetric = column > 0 && !COUNT_HEADINGS.includes(view.headings[column]);
  view.rows.sort((a, b) => {
    const isOneTooSmall = (a.mark === "few") !== (b.mark === "few");
    if (isMetric && isOneTooSmall) return a.mark === "few" ? 1 : -1;
    return compareTexts(a.texts[column], b.texts[column], isFalling);
  });
  drawRows(view);
}

/** Compares as numbers if both are, and otherwise as text. What is undefined comes last. */
function compareTexts(a, b, isFalling) {
  if (isUndefined(a) !== isUndefined(b)) return isUndefined(a) ? 1 : -1;
  const order = leadingNumber(a) - leadingNumber(b) || collator.compare(a, b);
  return isFalling ? -order : order;
}

function isUndefined(text) {
  return text === "" || text === "undefined";
}

/** Reads a number, a percentage or the lower end of an interval. Any other text gives NaN. */
function leadingNumber(text) {
  const isNumeric = /^[-<\d. ,e+]+(%| to .*)?$/.test(text);
  const isDate = /\d-\d\d-/.test(text);
  if (!isNumeric || isDate) return Number.NaN;
  return Number.parseFloat(text.replace(/[,<]/g, ""));
}

/** Draws the rows that match the search. On a screen, a folded table has only the first. */
function drawRows(view) {
  const matches = view.rows.filter((row) => searchable(row.texts[0]).includes(view.searchText));
  const isCut = view.isFolded && !document.body.classList.contains("printing");
  const shown = isCut ? matches.slice(0, view.foldedCount) : matches;
  view.table.tBodies[0].replaceChildren(...shown.map((row) => makeRowElement(view, row)));
  if (view.footer) {
    const shownCount = shown.length.toLocaleString("en");
    const matchCount = matches.length.toLocaleString("en");
    view.footer.querySelector("span").textContent = `${shownCount} of ${matchCount} rows.`;
    const button = view.footer.querySelector("button");
    button.textContent = view.isFolded ? "Show all" : "Show fewer";
    button.hidden = matches.length <= view.foldedCount;
  }
  fitTable(view.sheet);
}

function makeRowElement(view, row) {
  const element = document.createElement("tr");
  element.className = row.mark;
  for (const [column, text] of row.texts.entries()) {
    const heading = view.headings[column];
    const cell = addElement(element, column === 0 ? "th" : "td");
    setBreakableText(cell, text);
    cell.dataset.heading = heading;
    cell.classList.toggle("number", column > 0 && /^[-<\d]/.test(text) && !/\p{L}{3}/u.test(text));
    cell.classList.toggle("spaced", text.includes(" "));
    cell.classList.toggle("long", text.length > LONG_TEXT || isLongNumber(text));
    cell.classList.toggle("whole", !text.includes(" ") && isLongNumber(text));
    cell.classList.toggle("wide", text.length > WIDE_VALUE || heading.length > WIDE_HEADING);
  }
  element.cells[0].scope = "row";
  if (view.table.matches(".matrix")) tintByShare(element);
  return element;
}

/** Tells whether a text has a number that a cell of double width could not hold on one line. */
function isLongNumber(text) {
  return text.split(/\s/).some((word) => word.length > LONG_NUMBER && /^[-\d.,e+]+$/.test(word));
}

/** Tints each count in a row of a confusion matrix by its share of the row. */
function tintByShare(rowElement) {
  const cells = [...rowElement.querySelectorAll("td")];
  const counts = cells.map((cell) => leadingNumber(cell.textContent));
  const total = counts.reduce((sum, count) => sum + count, 0);
  if (!total) return;
  for (const [index, cell] of cells.entries()) {
    cell.style.background = tint(colourOf(0), (FULL_TINT * counts[index]) / total);
  }
}

/** Sets an element's text, and lets a long name break after its underscores. */
function setBreakableText(element, text) {
  const [first, ...others] = text.length > LONG_TEXT ? text.split(/(?<=_)/) : [text];
  element.replaceChildren(...textNodes(first));
  for (const part of others) {
    element.append(document.createElement("wbr"), ...textNodes(part));
  }
}
