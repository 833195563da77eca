// Draws each model's metric over time, with its intervals and the stretches that stand out.

import { DAY, MINUTE, makeAxis } from "./axes.js";
import { bandBetween, drawChart, GAP, guideLine } from "./charts.js";
import { addElement, byId, colourOf, countText, metricText, unpack } from "./values.js";

/** The step between periods is taken to be at most this, which is a little over a year. */
const LONGEST_STEP = 4e10;
/** Periods further apart than this many steps have an absent one between them. */
const WIDEST_GAP = 1.5;
/** With more periods than this, the lines are thin. */
const MANY_PERIODS = 150;
/** With more models than this, their intervals would hide each other. */
const MOST_BANDS = 2;

/** Draws the chart of all rows, from the JSON of `of_models` in history_data.py. */
export function drawHistory(packed) {
  const timeline = unpackTimeline(packed);
  drawTimeline(byId("time"), timeline, timeAxis([timeline]), metricAxis([timeline]));
}

/** Draws a small chart for each group, from the JSON of `of_groups`. All have the same axes. */
export function drawGroupHistories(allPacked) {
  if (allPacked.length === 0) return;
  const timelines = allPacked.map(unpackTimeline);
  const x = timeAxis(timelines);
  const y = metricAxis(timelines);
  const figures = byId("group-histories").querySelectorAll("figure");
  for (const [index, timeline] of timelines.entries()) {
    drawTimeline(figures[index], timeline, x, y);
  }
}

function unpackTimeline(packed) {
  const starts = unpack(packed.starts);
  const gaps = starts.slice(1).map((start, index) => start - starts[index]);
  const offsets = unpack(packed.offsets, Float32Array);
  const timeline = {
    metric: packed.metric,
    isDaily: packed.daily,
    starts,
    offsets: starts.map((_, index) => MINUTE * (offsets[index] ?? offsets[0])),
    step: Math.min(...gaps, LONGEST_STEP),
    rows: unpack(packed.rows),
    few: packed.few,
  };
  const models = packed.models.map((model, index) => ({
    name: model.name,
    colour: colourOf(index),
    overall: model.overall,
    periods: unpackPeriods(model, timeline),
    stretches: model.stretches,
  }));
  return { ...timeline, models };
}

function drawTimeline(figure, timeline, x, y) {
  const { models } = timeline;
  const { plot, moveMarker } = drawChart(figure, {
    x,
    y,
    lines: [
      ...stretchShades(models, x, y),
      ...models.flatMap((model) => modelLines(model, timeline)),
      ...models.flatMap((model) => stretchLevels(model, x)),
    ],
    heightWeight: 0.1,
  });
  for (const model of models) {
    for (const period of model.periods) {
      const isShaded = model.stretches.some((stretch) => isInStretch(period, stretch));
      if (isOnLine(period) && period.mark !== "-" && !isShaded) {
        moveMarker(addTriangle(plot, period.mark), period.start, period.value);
      }
    }
  }
}

/** Tells whether a period is in a stretch, whose null ends are those of the history. */
function isInStretch(period, { start, end }) {
  return (start === null || period.start >= start) && (end === null || period.start < end);
}

/** Returns a line along a stretch, at one height. */
function alongStretch({ start, end }, x, height) {
  return [
    [start ?? x.valueAt(0), height],
    [end ?? x.valueAt(1), height],
  ];
}

/** Returns a shade behind each stretch. With several models each is fainter, as they overlap. */
function stretchShades(models, x, y) {
  return models
    .flatMap((model) => model.stretches)
    .map((stretch) => {
      const bottom = alongStretch(stretch, x, y.valueAt(0));
      const top = alongStretch(stretch, x, y.valueAt(1));
      const colour = stretch.mark === "l" ? "var(--alarm)" : "var(--c2)";
      const opacity = 1 / Math.sqrt(models.length);
      return { ...bandBetween(bottom, top, colour), className: "stretch", opacity };
    });
}

/** Returns a level line at the AUC of each of a model's stretches. */
function stretchLevels(model, x) {
  return model.stretches.map((stretch) => ({
    values: alongStretch(stretch, x, stretch.auc),
    colour: "var(--ink)",
    width: 1.5,
  }));
}

/** Returns one model's periods. A `mark` is "l" for lower than the others, "h" or "-". */
function unpackPeriods(model, timeline) {
  const values = unpack(model.values, Float32Array);
  const lower = unpack(model.lower, Float32Array);
  const upper = unpack(model.upper, Float32Array);
  return timeline.starts.map((start, index) => ({
    start,
    offset: timeline.offsets[index],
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

/** Returns an axis that has the periods of all these timelines, in their local time. */
function timeAxis(timelines) {
  const periods = timelines.flatMap((timeline) => timeline.models[0].periods);
  periods.sort((a, b) => a.start - b.start);
  const first = periods[0].start;
  const last = periods.at(-1).start;
  const margin = last > first ? Math.max((last - first) / 50, 1) : DAY;

  function offsetAt(time) {
    return (periods.findLast((period) => period.start <= time) ?? periods[0]).offset;
  }

  const zones = [...new Set(periods.map((period) => period.offset))].map(zoneText);
  const title = `Start of the period, in ${zones.join(" or ")}`;
  return makeAxis(title, [first - margin, last + margin], "time", offsetAt);
}

/** Names the zone that is so many milliseconds ahead of UTC, such as UTC+09:00. */
function zoneText(offset) {
  if (offset === 0) return "UTC";
  const clock = new Date(Math.abs(offset)).toISOString().slice("yyyy-mm-ddT".length);
  return `UTC${offset > 0 ? "+" : "-"}${clock.slice(0, "hh:mm".length)}`;
}

/** Returns the values that a chart must show. Unreliable periods count only if they are most. */
function valuesToShow(timeline) {
  const unreliableCount = [...timeline.few].filter((flag) => flag === "1").length;
  const areMostUnreliable = unreliableCount > timeline.few.length / 2;
  const values = [];
  for (const model of timeline.models) {
    for (const period of model.periods) {
      if (Number.isNaN(period.value)) continue;
      if (!period.isUnreliable || areMostUnreliable) values.push(period.value);
    }
    if (model.overall !== null) values.push(model.overall);
    values.push(...model.stretches.map((stretch) => stretch.auc));
  }
  return values;
}

/** Returns an axis that fits the metric of all these timelines. */
function metricAxis(timelines) {
  const values = timelines.flatMap(valuesToShow);
  values.sort((a, b) => a - b);
  const lowest = values[0] ?? 0;
  const highest = values.at(-1) ?? 1;
  const margin = Math.max((highest - lowest) / 6, 0.02);
  // A metric that stays under 1 is taken to end there.
  const top = highest > 1 ? highest + margin : Math.min(highest + margin, 1.005);
  return makeAxis(timelines[0].metric, [lowest - margin, top]);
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

/** Returns the band of a run's intervals. */
function runBand(run, colour) {
  const lowerEdge = run.map((period) => [period.start, period.lower]);
  const upperEdge = run.map((period) => [period.start, period.upper]);
  return bandBetween(lowerEdge, upperEdge, colour);
}

/** Returns all that is drawn of one model, from the back to the front. */
function modelLines(model, timeline) {
  const { colour, periods } = model;
  const runs = unbrokenRuns(periods, timeline.step);
  const width = periods.length > MANY_PERIODS ? 1 : 2;

  const bandedRuns = timeline.models.length > MOST_BANDS ? [] : runs;
  const bands = bandedRuns.map((run) => runBand(run, colour));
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
  const name = timeline.models.length > 1 ? model.name : "";
  const line = { colour, values: lineValues, name, width };

  const lines = [...bands, faintDots, solidDots, line];
  if (model.overall !== null) {
    const from = [timeline.starts[0] - timeline.step, model.overall];
    const to = [timeline.starts.at(-1) + timeline.step, model.overall];
    lines.push({ ...guideLine(from, to), colour });
  }
  return lines;
}

function describePeriod(period, model, timeline) {
  const format = timeline.isDaily ? "yyyy-mm-dd" : "yyyy-mm-ddThh:mm:ss";
  let text = new Date(period.start + period.offset).toISOString().slice(0, format.length);
  if (!timeline.isDaily) text += ` ${zoneText(period.offset)}`;
  if (timeline.models.length > 1) text += `, ${model.name}`;
  text += `: ${timeline.metric} ${metricText(period.value)}`;
  if (!Number.isNaN(period.lower)) {
    text += ` (${metricText(period.lower)} to ${metricText(period.upper)})`;
  }
  return `${text}, ${countText(period.rows)} rows`;
}
