// Draws each model's metric over time, with its intervals and the periods that stand out.

import { DAY, makeAxis } from "./axes.js";
import { drawChart, GAP, guideLine } from "./charts.js";
import { addElement, byId, colourOf, countText, metricText, unpack } from "./values.js";

/** The step between periods is taken to be at most this, which is a little over a year. */
const LONGEST_STEP = 4e10;
/** Periods further apart than this many steps have an absent one between them. */
const WIDEST_GAP = 1.5;
/** With more periods than this, the lines are thin. */
const MANY_PERIODS = 150;
/** With more models than this, their intervals would hide each other. */
const MOST_BANDS = 2;

/** Draws the chart from the JSON of `history` in chart_data.py. */
export function drawHistory(packed) {
  const starts = unpack(packed.starts);
  const gaps = starts.slice(1).map((start, index) => start - starts[index]);
  const timeline = {
    metric: packed.metric,
    isDaily: packed.daily,
    modelCount: packed.models.length,
    starts,
    step: Math.min(...gaps, LONGEST_STEP),
    rows: unpack(packed.rows),
    few: packed.few,
  };
  const models = packed.models.map((model, index) => ({
    name: model.name,
    colour: colourOf(index),
    overall: model.overall,
    periods: unpackPeriods(model, timeline),
  }));

  const { plot, moveMarker } = drawChart(byId("time"), {
    x: timeAxis(starts),
    y: metricAxis(models, timeline),
    lines: models.flatMap((model) => modelLines(model, timeline)),
    heightWeight: 0.1,
  });
  for (const period of models.flatMap((model) => model.periods)) {
    if (isOnLine(period) && period.mark !== "-") {
      moveMarker(addTriangle(plot, period.mark), period.start, period.value);
    }
  }
}

/** Returns one model's periods. A `mark` is "l" for lower than the others, "h" or "-". */
function unpackPeriods(model, timeline) {
  const values = unpack(model.values, Float32Array);
  const lower = unpack(model.lower, Float32Array);
  const upper = unpack(model.upper, Float32Array);
  return timeline.starts.map((start, index) => ({
    start,
    rows: timeline.rows[index],
    isUnreliable: timeline.few[index] === "1",
    value: values[index],
    lower: lower[index],
    upper: upper[index],
    mark: model.marks[index],
  }));
}

/** Tells whether the line goes through a period. The others get only a faint dot. */
function isOnLine(period) {
  return !Number.isNaN(period.value) && !period.isUnreliable;
}

function addTriangle(plot, mark) {
  if (mark === "l") return addElement(plot, "span", "sign low", "\u25bc");
  return addElement(plot, "span", "sign", "\u25b2");
}

function timeAxis(starts) {
  const first = starts[0];
  const last = starts.at(-1);
  const margin = starts.length > 1 ? Math.max((last - first) / 50, 1) : DAY;
  return makeAxis("Start of the period, in UTC", [first - margin, last + margin], "time");
}

/** Returns an axis that fits the overall metrics and the reliable periods, or else all periods. */
function metricAxis(models, timeline) {
  const areAllUnreliable = !timeline.few.includes("0");
  const values = [];
  for (const model of models) {
    for (const period of model.periods) {
      if (Number.isNaN(period.value)) continue;
      if (!period.isUnreliable || areAllUnreliable) values.push(period.value);
    }
    if (model.overall !== null) values.push(model.overall);
  }
  values.sort((a, b) => a - b);
  const lowest = values[0] ?? 0;
  const highest = values.at(-1) ?? 1;
  const margin = Math.max((highest - lowest) / 6, 0.02);
  // A metric that stays under 1 is taken to end there.
  const top = highest > 1 ? highest + margin : Math.min(highest + margin, 1.005);
  return makeAxis(timeline.metric, [lowest - margin, top]);
}

/** Splits periods into runs of neighbours. A run ends where a period is absent or off the line. */
function unbrokenRuns(periods, step) {
  const runs = [];
  let previous = null;
  for (const period of periods) {
    if (!isOnLine(period)) {
      previous = null;
      continue;
    }
    if (previous === null || period.start - previous.start > WIDEST_GAP * step) runs.push([]);
    runs.at(-1).push(period);
    previous = period;
  }
  return runs;
}

function valuesOf(periods) {
  return periods.map((period) => [period.start, period.value]);
}

/** Returns the outline of a run's intervals: along their lower ends, and back along the upper. */
function bandOutline(run) {
  const lowerEnds = run.map((period) => [period.start, period.lower]);
  const upperEnds = run.map((period) => [period.start, period.upper]);
  return [...lowerEnds, ...upperEnds.reverse()];
}

/** Returns all that is drawn of one model, from the back to the front. */
function modelLines(model, timeline) {
  const { colour, periods } = model;
  const runs = unbrokenRuns(periods, timeline.step);
  const width = periods.length > MANY_PERIODS ? 1 : 2;

  const bandedRuns = timeline.modelCount > MOST_BANDS ? [] : runs;
  const bandValues = bandedRuns.flatMap((run) => [...bandOutline(run), GAP]);
  const band = { colour, values: bandValues, filled: true, width: 0 };
  const faintDots = {
    colour,
    values: valuesOf(periods),
    shape: "dots",
    width: 4,
    opacity: 0.35,
    describe: (index) => describePeriod(periods[index], model, timeline),
  };
  const solidDots = { colour, values: valuesOf(runs.flat()), shape: "dots", width: 2.5 * width };
  const lineValues = runs.flatMap((run) => [...valuesOf(run), GAP]);
  const line = { colour, values: lineValues, name: model.name, width };

  const lines = [band, faintDots, solidDots, line];
  if (model.overall !== null) {
    const from = [timeline.starts[0] - timeline.step, model.overall];
    const to = [timeline.starts.at(-1) + timeline.step, model.overall];
    lines.push({ ...guideLine(from, to), colour });
  }
  return lines;
}

function describePeriod(period, model, timeline) {
  const format = timeline.isDaily ? "yyyy-mm-dd" : "yyyy-mm-ddThh:mm:ss";
  let text = new Date(period.start).toISOString().slice(0, format.length);
  if (timeline.modelCount > 1) text += `, ${model.name}`;
  text += `: ${timeline.metric} ${metricText(period.value)}`;
  if (!Number.isNaN(period.lower)) {
    text += ` (${metricText(period.lower)} to ${metricText(period.upper)})`;
  }
  return `${text}, ${countText(period.rows)} rows`;
}
