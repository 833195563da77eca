// Draws a confusion matrix that is too large for a table, with one pixel for each pair of classes.

import { makeAxis } from "./axes.js";
import { drawChart } from "./charts.js";
import { addElement, amountText, binAt, byId, percentText, unpack } from "./values.js";

/** A canvas cannot follow the page's theme, and this colour shows on a light or a dark one. */
const PIXEL_COLOUR = "#3b8fd9";
/** The room that a class's label needs across its line, in units of the font's size. */
const LABEL_ROOM = 1.15;

/** Draws the chart from the JSON of `_heat_map` in __init__.py. */
export function drawMatrix(packed) {
  const classes = packed.classes;
  const size = classes.length;
  const allCounts = unpack(packed.counts);
  const counts = classes.map((_, row) => allCounts.slice(row * size, (row + 1) * size));
  const shares = counts.map(sharesOfTotal);

  function readAt([across, up]) {
    const column = binAt(across, size);
    const row = binAt(1 - up, size);
    const amount = amountText(counts[row][column]);
    const share = percentText(shares[row][column]);
    return {
      point: [(column + 0.5) / size, 1 - (row + 0.5) / size],
      text: `${classes[row]} taken for ${classes[column]}: ${amount}, ${share}`,
    };
  }

  const { plot } = drawChart(byId("heat"), {
    x: axisWithoutTicks("Predicted class"),
    y: axisWithoutTicks("True class"),
    keySteps: size,
    readAt,
  });
  plot.prepend(paintShares(shares));
  const longestName = Math.max(...classes.map((name) => name.length));
  byId("heat").style.setProperty("--name-length", longestName);
  labelClasses(plot, classes);
  for (const type of ["resize", "beforeprint", "afterprint"]) {
    addEventListener(type, () => labelClasses(plot, classes));
  }
}

/** Names each row and column, or every second or third and so on if there is no room for all. */
function labelClasses(plot, classes) {
  for (const label of plot.querySelectorAll(".class-label")) label.remove();
  const room = LABEL_ROOM * Number.parseFloat(getComputedStyle(plot).fontSize);
  const stride = Math.ceil((classes.length * room) / plot.clientWidth);
  for (let index = 0; index < classes.length; index += stride) {
    const place = `${(100 * (index + 0.5)) / classes.length}%`;
    addElement(plot, "span", "class-label of-row", classes[index]).style.top = place;
    addElement(plot, "span", "class-label of-column", classes[index]).style.left = place;
  }
}

function sharesOfTotal(counts) {
  const total = counts.reduce((sum, count) => sum + count);
  return counts.map((count) => count / total);
}

function axisWithoutTicks(title) {
  return { ...makeAxis(title), ticks: [] };
}

/** Returns a canvas with a pixel for each share. The square root lets small shares show. */
function paintShares(shares) {
  const canvas = document.createElement("canvas");
  canvas.width = shares.length;
  canvas.height = shares.length;
  const context = canvas.getContext("2d");
  context.fillStyle = PIXEL_COLOUR;
  for (const [row, rowShares] of shares.entries()) {
    for (const [column, share] of rowShares.entries()) {
      context.globalAlpha = Number.isNaN(share) ? 0 : Math.sqrt(share);
      context.fillRect(column, row, 1, 1);
    }
  }
  return canvas;
}
