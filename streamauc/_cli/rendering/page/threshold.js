// Runs the section "Try a threshold": its controls, its counts, and the markers on the charts.
//
// The text in the threshold's box is the one source of truth. Every control writes to that box and
// then calls `showCounts`.

import { drawCurves } from "./curves.js";
import { gapsOf, showGaps } from "./gaps.js";
import { intervalOver, simplestThreshold, sliderNotches, stopFor, stopsOf } from "./stops.js";
import {
  amountText,
  byId,
  colourOf,
  countText,
  data,
  metricText,
  parseNumber,
  percentText,
  tint,
} from "./values.js";
import { answerWish } from "./wishes.js";

const WISHED_RATES = ["precision", "recall"];
/** If the groups have gaps at this many thresholds, the slider rests at just those. */
const FEWEST_GAP_NOTCHES = 100;
/** The tint of a count that has none of its class's rows, and what all of them add, in percent. */
const LEAST_TINT = 6;
const ADDED_TINT = 34;

/** The functions that move the threshold's marker on each chart. */
let markerMovers = [];
/** The indices of the stops that the slider rests at. */
let notches = [];
/** What was in the threshold's box before a precision or a recall was asked for. */
let thresholdBeforeWish = "";
/** The precision or the recall that the reader asks for, as wishes.js takes it, or null. */
let currentWish = null;
/** The wish that the offer's button leads to. */
let offeredWish = null;

/** Connects the controls, and opens the best model or the weakest class. */
export function setUpThreshold() {
  const box = byId("threshold");
  byId("series").addEventListener("change", onChoosingSeries);
  box.addEventListener("input", onTyping);
  box.addEventListener("dblclick", () => box.select());
  byId("slider").addEventListener("input", onSliding);
  byId("copy").addEventListener("click", copyThreshold);
  byId("take-offer").addEventListener("click", takeOffer);
  for (const rate of WISHED_RATES) setUpWish(rate);

  // Browsers restore controls in their own ways, so the page keeps its choices and sets them all.
  for (const type of ["change", "click", "keyup", "hashchange"]) {
    addEventListener(type, saveChoices);
  }
  addEventListener("pageshow", (event) => {
    if (event.persisted) restoreChoices();
  });
  restoreChoices();
}

function chosenSeries() {
  return data.series[byId("series").selectedIndex];
}

function saveChoices() {
  const choices = {
    fingerprint: data.fingerprint,
    index: byId("series").selectedIndex,
    threshold: byId("threshold").value,
    wish: currentWish,
  };
  history.replaceState(choices, "");
}

/** Goes back to the reader's choices, unless another report has taken this file's place. */
function restoreChoices() {
  const choices = history.state;
  if (choices?.fingerprint === data.fingerprint) {
    openSeries(choices.index, choices.wish, choices.threshold);
  } else {
    openSeries(firstSeriesIndex(), null);
  }
}

/** Returns the model with the highest AUC, or of classes the first, which is the weakest. */
function firstSeriesIndex() {
  if (data.ofClasses) return 0;
  const aucs = data.series.map((series) => series.auc);
  return Math.max(aucs.indexOf(Math.max(...aucs)), 0);
}

function onChoosingSeries() {
  openSeries(byId("series").selectedIndex, currentWish);
}

/** Chooses a model or a class and draws its charts. A wish that it can meet sets its threshold. */
function openSeries(index, wish, threshold = data.series[index].start) {
  byId("series").selectedIndex = index;
  markerMovers = drawCurves(chosenSeries(), moveToStop);
  notches = notchesOf(chosenSeries());
  byId("slider").max = notches.length - 1;
  thresholdBeforeWish = threshold;
  byId("threshold").value = threshold;
  followWish(wish);
}

/** Returns the indices of the stops for the slider. If it can, it rests only where gaps are. */
function notchesOf(series) {
  const stops = stopsOf(series);
  const withGaps = new Set(gapsOf(series).map((gaps) => gaps.stopIndex));
  if (withGaps.size < FEWEST_GAP_NOTCHES) return sliderNotches(stops);
  const ends = [0, stops.length - 2];
  withGaps.delete(stops.length - 1);
  return [...new Set([...withGaps, ...ends])].sort((a, b) => a - b);
}

function onTyping() {
  followWish(null);
}

function onSliding() {
  const index = notches[byId("slider").value];
  moveToStop(stopsOf(chosenSeries())[index]);
}

function moveToStop(stop) {
  byId("threshold").value = simplestThreshold(stop);
  followWish(null);
}

function copyThreshold() {
  byId("threshold").select();
  // Unlike navigator.clipboard, this works wherever the file is served from.
  const isCopied = document.execCommand("copy");
  showCounts(isCopied ? "Copied." : "The threshold is selected, to be copied.");
}

/** Shows the counts at the threshold in the box. The `remark` says how that was found. */
function showCounts(remark = "") {
  const threshold = parseNumber(byId("threshold").value);
  byId("try").classList.toggle("doubted", Number.isNaN(threshold));
  if (Number.isNaN(threshold)) {
    byId("status").textContent = "Type a number, such as 0.5 or 1000.";
    return;
  }
  const stops = stopsOf(chosenSeries());
  const found = stopFor(stops, threshold);
  const { index, error } = found;
  const stop = stops[index];
  const exactness = error
    ? `These counts are not exact: up to ${amountText(error)} may be on the other side.`
    : "These counts are exact.";
  byId("status").textContent = `${remark} ${exactness}`.trim();

  showStop(stop);
  showRates(stop, found.around);
  showGaps(chosenSeries(), threshold, found);
  byId("slider").value = notches.findLastIndex((notch) => notch <= index);
  byId("slider").ariaValueText = byId("threshold").value;
  for (const move of markerMovers) move(stop, threshold);
}

/** Fills in the four counts. */
function showStop(stop) {
  const right = colourOf(0);
  const wrong = colourOf(1);
  const positives = stop.tp + stop.fn;
  const negatives = stop.fp + stop.tn;
  showCount("tp", stop.tp, positives, right);
  showCount("fn", stop.fn, positives, wrong);
  showCount("fp", stop.fp, negatives, wrong);
  showCount("tn", stop.tn, negatives, right);
}

/** Fills in the rates of a stop, with intervals that hold those of the stops `around` it. */
function showRates(stop, around) {
  for (const rate of Object.keys(stop.intervals)) {
    const write = rate === "f1" ? metricText : percentText;
    const [lower, upper] = intervalOver(around, rate);
    const hasInterval = !Number.isNaN(stop[rate] + lower);
    byId(rate).textContent = write(stop[rate]);
    byId(`${rate}-interval`).textContent = hasInterval ? `${write(lower)} to ${write(upper)}` : "";
  }
}

/** Shows one count, tinted by its share of its class. */
function showCount(id, count, classTotal, colour) {
  const share = classTotal > 0 ? count / classTotal : 0;
  byId(id).textContent = countText(count);
  byId(id).parentNode.style.background = tint(colour, LEAST_TINT + ADDED_TINT * share);
}

// A wish is a precision or a recall that the reader asks for.

function setUpWish(rate) {
  const box = byId(`wanted-${rate}`);
  box.addEventListener("focus", () => {
    thresholdBeforeWish = byId("threshold").value;
  });
  box.addEventListener("input", () => followWish({ rate, text: box.value, isSure: false }));
}

function takeOffer() {
  followWish(offeredWish);
  // The button is gone now, and the keyboard must not lose its place.
  byId("copy").focus();
}

/** Moves to the threshold for a wish. With null, it drops any wish and keeps the threshold. */
function followWish(wish) {
  currentWish = wish;
  for (const rate of WISHED_RATES) {
    const box = byId(`wanted-${rate}`);
    const text = wish?.rate === rate ? wish.text : "";
    // To set the text that is being typed would move the caret.
    if (box.value !== text) box.value = text;
  }
  if (wish === null) {
    showOffer(null);
    showCounts();
    return;
  }
  const { threshold, remark, offer } = answerWish(chosenSeries(), wish);
  // A wish that cannot be met must not leave the threshold that its first digits led to.
  byId("threshold").value = threshold ?? thresholdBeforeWish;
  showOffer(offer);
  showCounts(remark);
}

function showOffer(offer) {
  offeredWish = offer?.wish;
  byId("offer").hidden = !offer;
  byId("offer-text").textContent = offer?.text ?? "";
  byId("take-offer").hidden = !offeredWish;
}
