// Draws the charts of the chosen model or class: its curves, its scores and its calibration.

import { makeAxis } from "./axes.js";
import { bandBetween, drawChart, guideLine } from "./charts.js";
import { simplestThreshold, stopsOf } from "./stops.js";
import {
  addElement,
  amountText,
  binAt,
  byId,
  COLOURS,
  clamp,
  colourOf,
  data,
  metricText,
  percentText,
  roundToDigits,
  unpack,
} from "./values.js";

const RATE_TITLES = {
  precision: "Precision",
  recall: "Recall",
  fpr: "False positive rate",
  f1: "F1",
};
const THICK_LINE = 2.5;
const THIN_LINE = 1.25;
/** An axis that ends at the highest value is made this much longer. */
const HEADROOM = 1.05;
/** With a smaller share of positives than this, precision and F1 get a log scale. */
const RARE_POSITIVES = 0.02;
/** The precision is drawn at least this often along the recall. */
const RECALL_STEP = 0.01;

/**
 * Draws all the charts of the `chosen` series. A click on one of its stops calls `onStop(stop)`.
 *
 * It returns a function for each chart that shows the threshold. Call each with `(stop, threshold)`
 * to move its marker.
 */
export function drawCurves(chosen, onStop) {
  function onChoose({ line, index }) {
    if (line.series === chosen) onStop(stopsOf(chosen)[index]);
  }

  const positiveShare = stopsOf(chosen)[0].precision;
  const roc = {
    id: "roc",
    x: makeAxis(RATE_TITLES.fpr),
    y: makeAxis(RATE_TITLES.recall),
    pointOf: (stop) => [stop.fpr, stop.recall],
    guess: guideLine([0, 0], [1, 1]),
  };
  const precisionRecall = {
    id: "pr",
    x: makeAxis(RATE_TITLES.recall),
    y: precisionAxis(RATE_TITLES.precision, chosen),
    pointOf: (stop) => [stop.recall, stop.precision],
    guess: guideLine([0, positiveShare], [1, positiveShare]),
    routeOf: precisionRoute,
  };
  const markerMovers = [
    drawCurve(roc, chosen, onChoose),
    drawCurve(precisionRecall, chosen, onChoose),
    drawRates(chosen, onChoose),
    drawHistogram(chosen),
  ];
  if (byId("calibration")) drawCalibration(chosen);
  return markerMovers;
}

/** Returns an axis up to 1 on which a precision can be read, however rare the positives are. */
function precisionAxis(title, series) {
  const positiveShare = stopsOf(series)[0].precision;
  if (!(positiveShare > 0 && positiveShare < RARE_POSITIVES)) return makeAxis(title);
  return makeAxis(`${title}, on a log scale`, [positiveShare / 2, 1], "log");
}

/** Returns a line for each series, or only for the chosen one if there are too few colours. */
function seriesLines(chosen, detailsOf) {
  const shown = data.series.length <= COLOURS ? data.series : [chosen];
  return shown.map((series, index) => ({
    name: data.series.length > 1 ? series.name : "",
    colour: colourOf(index),
    width: series === chosen ? THICK_LINE : THIN_LINE,
    series,
    ...detailsOf(series),
  }));
}

function describeStop(series, index) {
  const stop = stopsOf(series)[index];
  const subject = data.series.length > 1 ? `${series.name}, threshold` : "Threshold";
  return (
    `${subject} ${simplestThreshold(stop)}: recall ${percentText(stop.recall)}, ` +
    `precision ${percentText(stop.precision)}, false positive rate ${percentText(stop.fpr)}, ` +
    `F1 ${metricText(stop.f1)}`
  );
}

/** Draws one rate against another, beside the line of a model that can only `guess`. */
function drawCurve({ id, x, y, pointOf, routeOf, guess }, chosen, onChoose) {
  const lines = seriesLines(chosen, (series) => ({
    values: stopsOf(series).map(pointOf),
    route: routeOf?.(stopsOf(series)),
    describe: (index) => describeStop(series, index),
  }));
  const { colour } = lines.find((line) => line.series === chosen);
  const { plot, moveMarker } = drawChart(byId(id), {
    x,
    y,
    lines: [guess, curveBand(chosen.bands[id] ?? "", colour), ...lines],
    onChoose,
  });
  const dot = addElement(plot, "span", "spot chosen");
  return (stop) => moveMarker(dot, ...pointOf(stop));
}

/**
 * Returns the precision at each recall. As in its band, tied rows are flagged a part at a time.
 *
 * The last stop flags nothing and so has no precision. The line keeps the one before, to its axis.
 */
function precisionRoute(stops) {
  const route = [];
  for (const [index, stop] of stops.slice(0, -1).entries()) {
    const next = stops[index + 1];
    const steps = Math.max(Math.ceil((stop.recall - next.recall) / RECALL_STEP), 1);
    for (let step = 0; step < steps; step++) {
      const between = (name) => stop[name] + ((next[name] - stop[name]) * step) / steps;
      route.push([between("recall"), between("tp") / (between("tp") + between("fp"))]);
    }
  }
  return [...route, [stops.at(-1).recall, stops.at(-2).precision]];
}

/** Returns the band of a curve from `bands` in noise_data.py. */
function curveBand(packed, colour) {
  const numbers = unpack(packed, Float32Array);
  const points = numbers.length / 3;
  const xValues = numbers.slice(0, points);
  const lowerEdge = xValues.map((x, index) => [x, numbers[points + index]]);
  const upperEdge = xValues.map((x, index) => [x, numbers[2 * points + index]]);
  return bandBetween(lowerEdge, upperEdge, colour);
}

function scoreAxis(title, series, range) {
  const fullTitle = data.series.length > 1 ? `${title} of ${series.name}` : title;
  return makeAxis(fullTitle, range, series.axis.scale);
}

/** Draws a chart whose x axis has this range of scores, with an upright line at the threshold. */
function drawAlongScores(id, [low, high], settings) {
  const { plot, moveMarker } = drawChart(byId(id), { heightWeight: 0.01, ...settings });
  const cut = addElement(plot, "span", "cut");
  return (_stop, threshold) => moveMarker(cut, clamp(threshold, low, high), settings.y.valueAt(0));
}

/** Draws the precision, the recall and the F1 at each threshold. */
function drawRates(series, onChoose) {
  const lines = ["precision", "recall", "f1"].map((rate, rateIndex) => ({
    name: RATE_TITLES[rate],
    colour: colourOf(rateIndex),
    series,
    values: stopsOf(series).map((stop) => [stop.threshold, stop[rate]]),
    describe: (index) => describeStop(series, index),
    shape: "before",
  }));
  const { range } = series.axis;
  const x = scoreAxis("Threshold", series, range);
  const y = precisionAxis("Value", series);
  return drawAlongScores("rates", range, { x, y, lines, onChoose });
}

/** Draws the shares of the negatives and of the positives in equal bins of the scores' axis. */
function drawHistogram(series) {
  const { range } = series.histogram;
  const shares = unpack(series.histogram.shares, Float32Array);
  const bins = shares.length / 2;
  const negatives = shares.slice(0, bins);
  const positives = shares.slice(bins);
  const x = scoreAxis("Score", series, range);
  const y = makeAxis("Share of each side", [0, HEADROOM * Math.max(...shares)]);

  function edge(bin) {
    return x.valueAt(bin / bins);
  }

  function outline(name, colour, heights) {
    const tops = heights.map((height, bin) => [edge(bin + 1), height]);
    const values = [[edge(0), 0], ...tops, [edge(bins), 0]];
    return { name, colour, values, shape: "before", filled: true, width: THIN_LINE };
  }

  function scoresIn(bin) {
    // The digits tell the edges apart, however closely the scores crowd.
    const digits = clamp(2 + Math.log10(Math.abs(edge(bin) / (edge(bin + 1) - edge(bin)))), 5, 17);
    const from = roundToDigits(edge(bin), Math.ceil(digits));
    const to = roundToDigits(edge(bin + 1), Math.ceil(digits));
    if (bin === 0) return `Under ${to}`;
    return bin === bins - 1 ? `${from} and over` : `${from} to ${to}`;
  }

  function readAt([across]) {
    const bin = binAt(across, bins);
    const height = Math.max(negatives[bin], positives[bin]);
    return {
      point: [(bin + 0.5) / bins, y.positionOf(height)],
      text:
        `${scoresIn(bin)}: ${percentText(positives[bin])} of positives, ` +
        `${percentText(negatives[bin])} of negatives`,
    };
  }

  const lines = [
    outline("Negatives", colourOf(1), negatives),
    outline("Positives", colourOf(0), positives),
  ];
  return drawAlongScores("distribution", range, { x, y, lines, readAt });
}

/** Draws the share that is positive against the mean score, for each series of probabilities. */
function drawCalibration(chosen) {
  const lines = seriesLines(chosen, calibrationOf).filter((line) => line.values.length > 0);
  const dots = lines.map((line) => ({ ...line, name: "", shape: "dots", width: 6 }));
  const highest = Math.max(0, ...lines.flatMap((line) => line.values.flat()));
  const top = highest > 0 ? Math.min(HEADROOM * highest, 1) : 1;
  drawChart(byId("calibration"), {
    x: makeAxis("Mean score", [0, top]),
    y: makeAxis("Share that is positive", [0, top]),
    lines: [guideLine([0, 0], [top, top]), ...lines, ...dots],
  });
}

function calibrationOf(series) {
  const numbers = unpack(series.calibration ?? "", Float32Array);
  const bins = numbers.length / 3;
  const meanScores = numbers.slice(0, bins);
  const positiveShares = numbers.slice(bins, 2 * bins);
  const counts = numbers.slice(2 * bins);

  function describe(bin) {
    return (
      `${series.name}: mean score ${roundToDigits(meanScores[bin], 4)}, and ` +
      `${percentText(positiveShares[bin])} of ${amountText(counts[bin])} positive`
    );
  }

  return { values: meanScores.map((score, bin) => [score, positiveShares[bin]]), describe };
}
