// The counts of a series at each threshold. Nothing here touches the page.
//
// A series is one model or one class. A stop is a threshold at which the page knows its counts.
// They are exact from the stop's `threshold` down to just above its `floor`, which is the highest
// score below it. Where adaptive buckets overlap, they may be `slack` rows off. Its `intervals`
// have the `[lower, upper]` of each rate.

import { roundToDigits, unpack } from "./values.js";

const SLIDER_STEPS = 400;
/** This many digits write any double whole. */
const ALL_DIGITS = 17;

const unpackedStops = new Map();

/** Returns the stops of a series by rising threshold. The last is above all scores. */
export function stopsOf(series) {
  if (!unpackedStops.has(series)) unpackedStops.set(series, unpackStops(series.stops));
  return unpackedStops.get(series);
}

function unpackStops(columns) {
  const thresholds = unpack(columns.threshold);
  const floors = unpack(columns.floor);
  const CountArray = columns.narrowCounts ? Float32Array : Float64Array;
  const slacks = unpack(columns.slack ?? "", CountArray);
  const truePositives = unpack(columns.tp, CountArray);
  const falsePositives = unpack(columns.fp, CountArray);
  const intervalsAt = unpackIntervals(columns.intervals, thresholds.length);
  // The first stop flags every row.
  const positives = truePositives[0];
  const negatives = falsePositives[0];
  return thresholds.map((threshold, index) => {
    const tp = truePositives[index];
    const fp = falsePositives[index];
    return {
      threshold,
      floor: floors[index],
      slack: slacks[index] ?? 0,
      tp,
      fp,
      fn: positives - tp,
      tn: negatives - fp,
      precision: tp / (tp + fp),
      recall: tp / positives,
      fpr: fp / negatives,
      f1: (2 * tp) / (tp + fp + positives),
      intervals: intervalsAt(index),
    };
  });
}

/** Returns a function from a stop's index to its intervals. */
function unpackIntervals(columns, stopCount) {
  const rates = Object.keys(columns);
  const ends = rates.map((rate) => unpack(columns[rate], Float32Array));
  return (index) => {
    const intervals = {};
    for (const [place, rate] of rates.entries()) {
      intervals[rate] = [ends[place][index], ends[place][stopCount + index]];
    }
    return intervals;
  };
}

/** Returns the interval of a rate that holds those of all these stops. It may be NaN. */
export function intervalOver(stops, rate) {
  const ends = stops.flatMap((stop) => stop.intervals[rate]).filter((end) => !Number.isNaN(end));
  if (ends.length === 0) return [Number.NaN, Number.NaN];
  return [Math.min(...ends), Math.max(...ends)];
}

/** Returns the shortest number that flags the same rows as a stop, in single precision too. */
export function simplestThreshold({ threshold, floor }) {
  if (Number.isNaN(threshold)) return Number.POSITIVE_INFINITY;
  const exponent = Math.floor(Math.log10(Math.abs(threshold)));
  for (let digits = 2; digits < ALL_DIGITS; digits++) {
    const unit = 10 ** (exponent + 1 - digits);
    const roundedDown = roundToDigits(Math.floor(threshold / unit + 1e-9) * unit, digits);
    // The first stop's floor is NaN, which nothing reaches.
    const reachesFloor = roundedDown <= floor || Math.fround(roundedDown) <= floor;
    if (roundedDown <= threshold && !reachesFloor) return roundedDown;
  }
  return threshold;
}

/**
 * Finds the `index` of the stop that stands for any threshold.
 *
 * Its counts may be `error` rows off, and the true ones lie among those of the stops `around`.
 */
export function stopFor(stops, threshold) {
  // The last stop's threshold is NaN, so it is found when all others are below.
  const index = stops.findIndex((stop) => !(stop.threshold < threshold));
  const above = stops[index];
  const isAmongScores = threshold <= above.floor;
  if (!isAmongScores) return { index, error: 0, around: [above] };
  if (threshold === above.threshold) return { index, error: above.slack, around: [above] };

  const below = stops[index - 1];
  const rowsBetween = below.tp + below.fp - above.tp - above.fp;
  const isNearerBelow = threshold - below.threshold < above.floor - threshold;
  return {
    index: isNearerBelow ? index - 1 : index,
    error: rowsBetween + below.slack + above.slack,
    around: [below, above],
  };
}

/** Of the stops where one rate is at least `least`, finds the best in the other rate, if any. */
export function bestStopWith(stops, rate, least, otherRate) {
  let best = null;
  for (const stop of stops) {
    const isEnough = stop[rate] >= least - 1e-12;
    if (!isEnough) continue;
    if (best === null) {
      best = stop;
      continue;
    }
    // The first rate settles a tie in the other.
    const gain = stop[otherRate] - best[otherRate] || stop[rate] - best[rate];
    if (gain > 0) best = stop;
  }
  return best;
}

/**
 * Returns the indices of the stops that the slider rests at.
 *
 * Of many stops, it takes even steps through the rows of both classes, so that rare positives get
 * half of the slider.
 */
export function sliderNotches(stops) {
  const indices = [...stops.keys()].slice(0, -1);
  if (stops.length <= SLIDER_STEPS) return indices;
  return indices.filter((index) => {
    const isEnd = index === 0 || index === indices.length - 1;
    return isEnd || sliderStep(stops[index]) < sliderStep(stops[index - 1]);
  });
}

function sliderStep(stop) {
  // A class without rows has a rate of NaN.
  const flagged = (stop.recall || 0) + (stop.fpr || 0);
  return Math.ceil((SLIDER_STEPS / 2) * flagged);
}
