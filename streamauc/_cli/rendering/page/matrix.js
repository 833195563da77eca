// Draws a confusion matrix that is too large for a table, with one pixel for each pair of classes.

import { makeAxis } from "./axes.js";
import { drawChart } from "./charts.js";
import { amountText, binAt, byId, percentText, unpack } from "./values.js";

/** A canvas cannot follow the page's theme, and this colour shows on both a light and a dark one. */
const PIXEL_COLOUR = "#3b8fd9";

/** Draws the chart from the JSON of `heat_map` in chart_data.py. */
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

  const range = `${classes[0]} to ${classes.at(-1)}`;
  const { plot } = drawChart(byId("heat"), {
    x: axisWithoutTicks(`Predicted class, left to right: ${range}`),
    y: axisWithoutTicks(`True class, top to bottom: ${range}`),
    keySteps: size,
    readAt,
  });
  plot.prepend(paintShares(shares));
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
