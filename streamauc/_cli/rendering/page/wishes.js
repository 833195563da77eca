// Finds the threshold for a wish, and the words to go with it. Nothing here touches the page.
//
// A wish is a precision or a recall that the reader asks for. It is `{ rate, text, isSure }`: which
// of the two, what was typed, and whether it must hold on new rows.

import { bestStopWith, simplestThreshold, stopFor, stopsOf } from "./stops.js";
import { countText, parseNumber, percentText, roundToDigits, unpack } from "./values.js";

const OTHER_RATE = { precision: "recall", recall: "precision" };
const SURE = "95% sure";

/**
 * Returns `{ threshold, remark, offer }`. The threshold is null if the wish cannot be met.
 *
 * If there is an `offer`, its `text` tells of a threshold that will hold on new rows, and its
 * `wish` is the one that leads there, if any does.
 */
export function answerWish(series, wish) {
  const least = parseShare(wish.text);
  if (!(least >= 0 && least <= 1)) {
    const remark = wish.text ? `Give the ${wish.rate} as 90% or 0.9.` : "";
    return { threshold: null, remark };
  }
  const rung = sureRung(series, wish.rate, least);
  if (wish.isSure && rung) {
    const remark = `This threshold is ${SURE} to have ${limitText(wish.rate, least)} on new rows.`;
    return { threshold: rung.threshold, remark };
  }
  return { ...bestOnTheseRows(series, wish.rate, least), offer: offerFor(series, wish, least) };
}

/** Reads a share that is typed as 90%, 90 or 0.9. */
function parseShare(text) {
  const number = parseNumber(text.replace("%", ""));
  const isPercentage = text.includes("%") || number > 1;
  return isPercentage ? number / 100 : number;
}

function limitText(rate, least) {
  return `a ${rate} of at least ${percentText(least)}`;
}

/** Finds the threshold that has enough of one rate, and with that the best in the other. */
function bestOnTheseRows(series, rate, least) {
  const stops = stopsOf(series).slice(0, -1);
  const best = bestStopWith(stops, rate, least, OTHER_RATE[rate]);
  const kept = `the page's ${countText(stops.length)} thresholds`;
  const all = series.complete ? "all thresholds" : kept;
  const limit = `${limitText(rate, least)} on these rows`;
  if (best === null) {
    return { threshold: null, remark: `Of ${all}, none has ${limit}, so it stays where it was.` };
  }
  return {
    threshold: simplestThreshold(best),
    remark: `Of ${all}, this has the best ${OTHER_RATE[rate]} with ${limit}.`,
  };
}

/** Returns the thresholds that are sure of ever higher rates, as `Ladder` in noise_data.py does. */
function ladderOf(series, rate) {
  const numbers = unpack(series.sure[rate] ?? "");
  const rungs = numbers.length / 2;
  return numbers.slice(0, rungs).map((sureRate, index) => ({
    rate: sureRate,
    threshold: numbers[rungs + index],
  }));
}

/** Returns the best `threshold` that is sure to have the least rate, with its `stop`, or null. */
function sureRung(series, rate, least) {
  const rung = ladderOf(series, rate).find((each) => each.rate >= least);
  if (!rung) return null;
  const stops = stopsOf(series);
  const stop = stops[stopFor(stops, rung.threshold).index];
  // With clusters, a sure threshold need not be a stop's.
  const threshold = rung.threshold === stop.threshold ? simplestThreshold(stop) : rung.threshold;
  return { threshold, stop };
}

/** Offers the threshold that is sure to meet the wish, or else the most that any is sure of. */
function offerFor(series, wish, least) {
  const { rate } = wish;
  if (!(rate in series.sure)) return { text: "On new rows it may fall short." };

  function describe({ threshold, stop }, sureRate) {
    const other = OTHER_RATE[rate];
    return (
      `${threshold} is ${SURE} to have ${limitText(rate, sureRate)} on new rows. ` +
      `Its ${other} is ${percentText(stop[other])}.`
    );
  }

  const rung = sureRung(series, rate, least);
  if (rung) {
    return { text: `A threshold of ${describe(rung, least)}`, wish: { ...wish, isSure: true } };
  }
  const refusal = `These rows cannot prove such a ${rate} for any threshold.`;
  const highest = ladderOf(series, rate).at(-1);
  if (!highest) return { text: refusal };
  const text = `${roundedDown(100 * highest.rate)}%`;
  const most = parseShare(text);
  return {
    text: `${refusal} At best, a threshold of ${describe(sureRung(series, rate, most), most)}`,
    wish: { rate, text, isSure: true },
  };
}

/** Rounds a positive number down to three digits. */
function roundedDown(value) {
  const unit = 10 ** (Math.floor(Math.log10(value)) - 2);
  return roundToDigits((Math.ceil(value / unit) - 1) * unit, 3);
}
