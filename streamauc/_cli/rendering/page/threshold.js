// Runs the section "Try a threshold": its controls, its counts, and the markers on the charts.
//
// The text in the threshold's box is the one source of truth. Every control writes to that box and
// then calls `showCounts`.

import { drawCurves } from "./curves.js";
import { bestStopWith, simplestThreshold, sliderNotches, stopFor, stopsOf } from "./stops.js";
import {
  amountText,
  byId,
  colourOf,
  countText,
  data,
  metricText,
  percentText,
  tint,
} from "./values.js";

/** The tint of a count that has none of its class's rows, and what all of them add, in percent. */
const LEAST_TINT = 6;
const ADDED_TINT = 34;

/** The functions that move the threshold's marker on each chart. */
let markerMovers = [];
/** The indices of the stops that the slider rests at. */
let notches = [];
/** What was in the threshold's box before a precision or a recall was asked for. */
let thresholdBeforeWish = "";

/** Connects the controls, and opens the best model or the weakest class. */
export function setUpThreshold() {
  const box = byId("threshold");
  byId("series").addEventListener("change", () => openSeries(byId("series").selectedIndex));
  box.addEventListener("input", onTyping);
  box.addEventListener("dblclick", () => box.select());
  byId("slider").addEventListener("input", onSliding);
  byId("copy").addEventListener("click", copyThreshold);
  setUpWish("precision", "recall");
  setUpWish("recall", "precision");

  // Browsers restore controls in their own ways, so the page keeps its choices and sets them all.
  for (const type of ["change", "click", "keyup"]) {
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
  const choices = { index: byId("series").selectedIndex, threshold: byId("threshold").value };
  history.replaceState(choices, "");
}

function restoreChoices() {
  const choices = history.state;
  if (choices && choices.index in data.series) {
    openSeries(choices.index, choices.threshold);
  } else {
    openSeries(firstSeriesIndex());
  }
}

/** Returns the model with the highest AUC, or of classes the first, which is the weakest. */
function firstSeriesIndex() {
  if (data.ofClasses) return 0;
  const aucs = data.series.map((series) => series.auc);
  return Math.max(aucs.indexOf(Math.max(...aucs)), 0);
}

/** Chooses a model or a class, draws its charts, and shows its counts at a threshold. */
function openSeries(index, threshold = data.series[index].start) {
  byId("series").selectedIndex = index;
  markerMovers = drawCurves(chosenSeries(), moveToStop);
  notches = sliderNotches(stopsOf(chosenSeries()));
  byId("slider").max = notches.length - 1;
  clearWishes();
  byId("threshold").value = threshold;
  showCounts();
}

function onTyping() {
  clearWishes();
  showCounts();
}

function onSliding() {
  const index = notches[byId("slider").value];
  moveToStop(stopsOf(chosenSeries())[index]);
}

function moveToStop(stop) {
  byId("threshold").value = simplestThreshold(stop);
  clearWishes();
  showCounts();
}

function copyThreshold() {
  byId("threshold").select();
  // Unlike navigator.clipboard, this works wherever the file is served from.
  const isCopied = document.execCommand("copy");
  showCounts(isCopied ? "Copied." : "The threshold is selected, to be copied.");
}

/** Reads a typed number. A comma is a decimal mark, but one that could part thousands gives NaN. */
function parseNumber(text) {
  const couldBeThousands = /^\W*[1-9]\d{0,2},\d{3}\s*$/.test(text);
  if (couldBeThousands || text.trim() === "") return Number.NaN;
  const plain = text
    .trim()
    .replace(",", ".")
    .replace("\u2212", "-")
    .replace(/^([-+]?)inf$/i, "$1Infinity");
  return Number(plain);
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
  const { index, error } = stopFor(stops, threshold);
  const stop = stops[index];
  const exactness = error
    ? `These counts are not exact: up to ${amountText(error)} may be on the other side.`
    : "These counts are exact.";
  byId("status").textContent = `${remark} ${exactness}`.trim();

  showStop(stop);
  byId("slider").value = notches.findLastIndex((notch) => notch <= index);
  byId("slider").ariaValueText = byId("threshold").value;
  for (const move of markerMovers) move(stop, threshold);
}

/** Fills in the four counts and their rates. */
function showStop(stop) {
  const right = colourOf(0);
  const wrong = colourOf(1);
  const positives = stop.tp + stop.fn;
  const negatives = stop.fp + stop.tn;
  showCount("tp", stop.tp, positives, right);
  showCount("fn", stop.fn, positives, wrong);
  showCount("fp", stop.fp, negatives, wrong);
  showCount("tn", stop.tn, negatives, right);
  byId("precision").textContent = percentText(stop.precision);
  byId("recall").textContent = percentText(stop.recall);
  byId("fpr").textContent = percentText(stop.fpr);
  byId("f1").textContent = metricText(stop.f1);
}

/** Shows one count, tinted by its share of its class. */
function showCount(id, count, classTotal, colour) {
  const share = classTotal > 0 ? count / classTotal : 0;
  byId(id).textContent = countText(count);
  byId(id).parentNode.style.background = tint(colour, LEAST_TINT + ADDED_TINT * share);
}

// A wish is a precision or a recall that the reader asks for.

function setUpWish(rate, otherRate) {
  const box = byId(`wanted-${rate}`);
  box.addEventListener("focus", () => {
    thresholdBeforeWish = byId("threshold").value;
  });
  box.addEventListener("input", () => meetWish(rate, otherRate));
}

function clearWishes() {
  byId("wanted-precision").value = "";
  byId("wanted-recall").value = "";
}

/** Reads a share that is typed as 90%, 90 or 0.9. */
function parseShare(text) {
  const number = parseNumber(text.replace("%", ""));
  const isPercentage = text.includes("%") || number > 1;
  return isPercentage ? number / 100 : number;
}

/** Moves to the threshold that has enough of one rate, and with that the best in the other. */
function meetWish(rate, otherRate) {
  const text = byId(`wanted-${rate}`).value;
  const least = parseShare(text);
  byId(`wanted-${otherRate}`).value = "";
  // A wish that cannot be met must not leave the threshold that its first digits led to.
  byId("threshold").value = thresholdBeforeWish;
  if (!(least >= 0 && least <= 1)) {
    showCounts(text ? `Give the ${rate} as 90% or 0.9.` : "");
    return;
  }

  const series = chosenSeries();
  const stops = stopsOf(series).slice(0, -1);
  const best = bestStopWith(stops, rate, least, otherRate);
  const among = series.complete ? "" : ` of the ${countText(stops.length)} in this page`;
  const wish = `a ${rate} of at least ${percentText(least)}`;
  if (best === null) {
    showCounts(`No threshold${among} has ${wish}, so it stays where it was.`);
  } else {
    byId("threshold").value = simplestThreshold(best);
    showCounts(`This threshold has the best ${otherRate}${among} with ${wish}.`);
  }
}
