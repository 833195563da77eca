// Fills the table of the groups' rates and gaps, at the nearest threshold for which they are known.
//
// A gap is a group's rate less that of the largest group, which is the first.

import { simplestThreshold, stopFor, stopsOf } from "./stops.js";
import { replaceRows } from "./tables.js";
import { byId, countText, data, percentText, setText, unpack } from "./values.js";

/** Each rate of each group has its value, and the two ends of its gap's interval. */
const GAP_NUMBERS = 3;

const unpackedGaps = new Map();

/** Returns each threshold that has gaps, with its `stopIndex` and its `numbers`. */
export function gapsOf(series) {
  if (!unpackedGaps.has(series)) unpackedGaps.set(series, series.gaps ? unpackGaps(series) : []);
  return unpackedGaps.get(series);
}

function unpackGaps(series) {
  const thresholds = unpack(series.gaps.thresholds);
  const values = unpack(series.gaps.values, Float32Array);
  const size = values.length / thresholds.length;
  return thresholds.map((threshold, index) => {
    const found = stopFor(stopsOf(series), threshold);
    return {
      threshold,
      stopIndex: found.index,
      isExact: found.error === 0,
      numbers: values.slice(index * size, (index + 1) * size),
    };
  });
}

/** Shows the gaps nearest to a threshold. `found` is what `stopFor` gives for that. */
export function showGaps(series, threshold, found) {
  if (!series.gaps) return;
  const nearest = nearestGaps(gapsOf(series), threshold, found.index);
  const flagsSameRows = nearest.stopIndex === found.index && nearest.isExact && found.error === 0;
  const whose = data.series.length > 1 ? `Of ${series.name}, at` : "At";
  let place = `${whose} your threshold, ${byId("threshold").value.trim()}.`;
  if (nearest.threshold !== threshold && !flagsSameRows) {
    const shown = shortThreshold(series, nearest);
    place = `${whose} a threshold of ${shown}, the nearest to yours for which this page has them.`;
  }
  const { names, groupCount } = series.gaps;
  if (groupCount > names.length) {
    place += ` These are the ${names.length} largest of the ${countText(groupCount)} groups.`;
  }
  setText(byId("gaps-place"), place);
  replaceRows(byId("gaps").querySelector(".sheet"), gapRows(series.gaps, nearest.numbers));
}

function nearestGaps(allGaps, threshold, stopIndex) {
  const same = allGaps.find((gaps) => gaps.threshold === threshold);
  if (same) return same;
  const distances = allGaps.map((gaps) => Math.abs(gaps.stopIndex - stopIndex));
  return allGaps[distances.indexOf(Math.min(...distances))];
}

/** Returns the threshold of some gaps, in as few digits as flag the same rows. */
function shortThreshold(series, gaps) {
  const stop = stopsOf(series)[gaps.stopIndex];
  return gaps.threshold === stop.threshold ? simplestThreshold(stop) : gaps.threshold;
}

/** Returns a row for each group. A cell has the rate, and on a second line its gap. */
function gapRows({ names, rates }, numbers) {
  function numbersOf(group, rate) {
    const start = (group * rates.length + rate) * GAP_NUMBERS;
    return numbers.slice(start, start + GAP_NUMBERS);
  }

  function cellText(group, rate) {
    const [value, lower, upper] = numbersOf(group, rate);
    const [reference] = numbersOf(0, rate);
    if (group === 0 || Number.isNaN(value - reference)) return percentText(value);
    return `${percentText(value)}\n${gapText(value - reference, lower, upper)}`;
  }

  return names.map((name, group) => ({
    texts: [name, ...rates.map((_, rate) => cellText(group, rate))],
    mark: "",
  }));
}

/** Writes a gap and its interval in percentage points, to two digits of the interval's width. */
function gapText(gap, lower, upper) {
  const width = 100 * (upper - lower);
  const places = width > 0 ? Math.max(1 - Math.floor(Math.log10(width)), 1) : 2;

  function points(share) {
    const rounded = Number((100 * share).toFixed(places));
    return `${rounded > 0 ? "+" : ""}${rounded.toFixed(places)}`;
  }

  if (Number.isNaN(width)) return points(gap);
  return `${points(gap)} (${points(lower)} to ${points(upper)})`;
}
