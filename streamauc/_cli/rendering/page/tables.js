// Makes the page's tables sortable, searchable and complete, and stacks those that are too wide.

const UNSORTED = ["overview", "matrix"];
const ALL_ON_PAPER = 30;
const LONG = 24;
const WIDE = 8;
const collator = new Intl.Collator("en", { numeric: true });

/** The number that a cell starts with, or NaN. */
function numberIn(text) {
  return /^[-<\d. ,e+]+(%| to .*)?$/.test(text) && !/\d-\d\d-/.test(text)
    ? Number.parseFloat(text.replace(/[,<]/g, ""))
    : Number.NaN;
}

/** Compares rows by one column. What is undefined comes last either way. */
function order(column, direction) {
  const isBlank = (text) => text === "" || text === "undefined";
  return ({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
    isBlank(a) - isBlank(b) || direction * (numberIn(a) - numberIn(b) || collator.compare(a, b));
}

/** Lets a long name break after its underscores. */
function fill(node, text) {
  const parts = text.length > LONG ? text.split(/(?<=_)/) : [text];
  node.replaceChildren(...parts.flatMap((part) => [document.createElement("wbr"), part]).slice(1));
}

function rowElement({ cells, mark }, headings, isMatrix) {
  const row = Object.assign(document.createElement("tr"), { className: mark });
  const total = isMatrix ? cells.slice(1).reduce((sum, text) => sum + numberIn(text), 0) : 0;
  for (const [place, text] of cells.entries()) {
    const cell = row.appendChild(document.createElement(place ? "td" : "th"));
    fill(cell, text);
    cell.dataset.heading = headings[place];
    cell.classList.toggle("long", text.length > LONG);
    cell.classList.toggle("wide", text.length > WIDE || headings[place].length > 1.5 * WIDE);
    if (place === 0) {
      cell.scope = "row";
    } else if (total) {
      const strength = (55 * numberIn(text)) / total;
      cell.style.background = `color-mix(in srgb, var(--c0) ${strength}%, transparent)`;
    }
  }
  return row;
}

function fit(sheet) {
  const table = sheet.querySelector("table");
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.offsetWidth > sheet.clientWidth + 1);
}

function enliven(sheet) {
  const table = sheet.querySelector("table");
  const [body] = table.tBodies;
  const heads = [...table.tHead.rows[0].cells];
  const headings = heads.map((head) => head.textContent);
  const rows = [...body.rows].map((row) => ({
    cells: [...row.cells].map((cell) => cell.textContent),
    mark: row.className,
  }));
  const rest = JSON.parse(sheet.querySelector("script")?.textContent ?? '{"rows": []}');
  const more = sheet.querySelector(".more");
  const search = Object.assign(document.createElement("input"), { type: "search" });
  const showMore = Object.assign(document.createElement("button"), { type: "button" });
  const atFirst = rows.length;
  let most = atFirst;
  for (const [place, cells] of rest.rows.entries()) {
    rows.push({ cells, mark: rest.marks[place] ?? "" });
  }

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter(({ cells }) => cells[0].toLowerCase().includes(wanted));
    const shown = found.slice(0, most);
    body.replaceChildren(...shown.map((r) => rowElement(r, headings, table.matches(".matrix"))));
    if (more) {
      const total = found.length.toLocaleString("en");
      more.firstChild.textContent = `${shown.length.toLocaleString("en")} of ${total} rows.`;
      showMore.textContent = most > atFirst ? "Show fewer" : "Show all";
      showMore.hidden = found.length <= atFirst;
    }
    fit(sheet);
  }

  function sortBy(place) {
    const falling = heads[place].ariaSort === "ascending";
    for (const head of heads) head.ariaSort = null;
    heads[place].ariaSort = falling ? "descending" : "ascending";
    rows.sort(order(place, falling ? -1 : 1));
    draw();
  }

  for (const [place, head] of heads.entries()) {
    head.classList.toggle("long", headings[place].length > LONG);
    if (rows.length > 2 && !UNSORTED.includes(table.classList[0])) {
      const button = Object.assign(document.createElement("button"), { type: "button" });
      fill(button, headings[place]);
      button.addEventListener("click", () => sortBy(place));
      head.replaceChildren(button);
    } else {
      fill(head, headings[place]);
    }
  }
  if (more) {
    search.placeholder = search.ariaLabel = `Search: ${headings[0].toLowerCase()}`;
    search.addEventListener("input", draw);
    showMore.addEventListener("click", () => {
      most = most > atFirst ? atFirst : rows.length;
      draw();
    });
    addEventListener("beforeprint", () => {
      most = rows.length <= ALL_ON_PAPER ? rows.length : most;
      draw();
    });
    sheet.prepend(search);
    more.append(showMore);
  }
  draw();
}

const sheets = [...document.querySelectorAll(".sheet")];
sheets.forEach(enliven);
addEventListener("resize", () => sheets.forEach(fit));
for (const moment of ["beforeprint", "afterprint"]) {
  addEventListener(moment, () => {
    document.body.classList.toggle("printing", moment === "beforeprint");
    sheets.forEach(fit);
  });
}
