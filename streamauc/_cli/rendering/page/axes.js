// The axes of charts: their scales, and their ticks. A position on an axis runs from 0 to 1.

import { roundToDigits } from "./values.js";

const SECOND = 1000;
export const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const MEAN_MONTH = 30.436875 * DAY;

const TIME_STEPS = [
  SECOND,
  10 * SECOND,
  MINUTE,
  10 * MINUTE,
  30 * MINUTE,
  HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  DAY,
  2 * DAY,
  7 * DAY,
  14 * DAY,
];
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 600, 6000];
/** The most steps that an axis has, if it is of numbers, of times or of months. */
const MOST_STEPS = { numbers: 5, times: 8, months: 8 };
const MOST_TICKS = 99;
/** An axis has room for about this many characters on a phone, and across a whole wide page. */
const AXIS_CHARACTERS = { narrow: 28, wide: 86 };
/** A tick that only rounding has put beyond the end of an axis is kept. */
const ROUNDING = 1e-9;

const LINEAR = { forward: (value) => value, back: (value) => value };
const SCALES = {
  linear: LINEAR,
  time: LINEAR,
  log: { forward: Math.log, back: Math.exp },
  logit: {
    forward: (share) => Math.log(share) - Math.log1p(-share),
    back: (logit) => 1 / (1 + Math.exp(-logit)),
  },
};

/**
 * Returns an axis. `positionOf` takes a value to its position, and `valueAt` takes that back.
 *
 * On an axis of times, `offsetAt(time)` says how far the local clocks are then ahead of UTC.
 */
export function makeAxis(title, [low, high] = [0, 1], scale = "linear", offsetAt = () => 0) {
  const { forward, back } = SCALES[scale];
  const start = forward(low);
  const length = forward(high) - start;

  function positionOf(value) {
    return (forward(value) - start) / length;
  }

  function valueAt(position) {
    return back(start + position * length);
  }

  const isOfTimes = scale === "time";
  const offered = isOfTimes ? localTicks(low, high, offsetAt) : numberTicks(scale, low, high);
  const onAxis = offered
    .map(({ value, label }) => ({ position: positionOf(value), label }))
    .filter(({ position }) => position > -ROUNDING && position < 1 + ROUNDING);
  const narrow = withThoseThatFit([], onAxis, AXIS_CHARACTERS.narrow);
  // Only a chart over time can take the whole width.
  const wide = isOfTimes ? withThoseThatFit(narrow, onAxis, AXIS_CHARACTERS.wide) : narrow;
  const ticks = wide.map((tick) => ({ ...tick, isWideOnly: !narrow.includes(tick) }));
  return { title, ticks, positionOf, valueAt };
}

/** Adds each offered tick whose label would touch no other, on an axis of so many characters. */
function withThoseThatFit(ticks, offered, characters) {
  function areApart(first, second) {
    const distance = Math.abs(first.position - second.position) * characters;
    return distance >= (first.label.length + second.label.length) / 2 + 1;
  }

  const kept = [...ticks];
  for (const tick of offered) {
    if (kept.every((other) => areApart(tick, other))) kept.push(tick);
  }
  return kept;
}

/** Returns the ticks that an axis could have. Where two labels touch, the earlier one is kept. */
function numberTicks(scale, low, high) {
  if (scale === "log" || scale === "logit") {
    const values = roundValues(scale).filter((value) => value >= low && value <= high);
    if (values.length > 1) return values.map(numberTick);
  }
  return evenTicks(low, high);
}

/** Returns the powers of ten. A logit scale also has 0.5, and 0.9, 0.99 and so on. */
function roundValues(scale) {
  const powers = [];
  for (let exponent = -300; exponent <= 300; exponent++) {
    powers.push(Number(`1e${exponent}`));
  }
  if (scale === "log") return powers;
  const small = powers.filter((power) => power > 1e-16 && power < 1);
  const nearOne = small.map((power) => roundToDigits(1 - power, 12));
  return [0.5, ...nearOne, ...powers];
}

/** Returns ticks whose step is 1, 2 or 5 times a power of ten. */
function evenTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / MOST_STEPS.numbers));
  const steps = [1, 2, 5, 10].map((factor) => factor * power);
  const step = steps.find((each) => (high - low) / each <= MOST_STEPS.numbers + ROUNDING);
  return multiplesBetween(step, low, high).map(numberTick);
}

function numberTick(value) {
  const rounded = roundToDigits(value, 12);
  const isExtreme = rounded !== 0 && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e6);
  return { value, label: isExtreme ? rounded.toExponential() : String(rounded) };
}

/** Returns ticks at the moments when the local clocks show round times. */
function localTicks(low, high, offsetAt) {
  return timeTicks(low + offsetAt(low), high + offsetAt(high)).map(({ value, label }) => {
    // The offset is that of the moment itself, which a first guess finds.
    const guess = value - offsetAt(value);
    return { value: value - offsetAt(guess), label };
  });
}

/** Returns ticks at round times, which are in epoch milliseconds. Midnight has its date. */
function timeTicks(low, high) {
  const step = TIME_STEPS.find((each) => (high - low) / each <= MOST_STEPS.times);
  if (step === undefined) return monthTicks(low, high);
  const clockFormat = step < MINUTE ? "hh:mm:ss" : "hh:mm";
  const times = multiplesBetween(step, low, high);
  // Dates come first, so that no time of day crowds one out.
  times.sort((a, b) => (a % DAY !== 0) - (b % DAY !== 0));
  return times.map((time) => {
    const iso = new Date(time).toISOString();
    const date = iso.slice(0, "yyyy-mm-dd".length);
    const clock = iso.slice("yyyy-mm-ddT".length).slice(0, clockFormat.length);
    return { value: time, label: time % DAY ? clock : date };
  });
}

/** Returns ticks at the starts of months or of years. Months are counted from the year 0. */
function monthTicks(low, high) {
  const first = 1970 * 12 + low / MEAN_MONTH;
  const last = 1970 * 12 + high / MEAN_MONTH;
  const step = MONTH_STEPS.find((each) => (last - first) / each <= MOST_STEPS.months);
  const format = step < 12 ? "yyyy-mm" : "yyyy";
  return multiplesBetween(step, first - 1, last + 1).map((month) => {
    // Date.UTC would take the year 0 for 1900.
    const time = Date.UTC(2000, month - 2000 * 12);
    return { value: time, label: new Date(time).toISOString().slice(0, format.length) };
  });
}

function multiplesBetween(step, low, high) {
  const first = Math.ceil(low / step - ROUNDING);
  const last = Math.floor(high / step + ROUNDING);
  const length = Math.min(last - first + 1, MOST_TICKS);
  return Array.from({ length }, (_, index) => (first + index) * step);
}
