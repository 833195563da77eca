// Tries thresholds on the model or class that is chosen, and says what each chart shows.

import { axis, chart, element } from "./charts.js";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const COLOURS = 8;
const SLIDER_STEPS = 400;
const colour = (place) => `var(--c${place % COLOURS})`;
const guide = (...values) => ({ values, colour: "var(--soft)", width: 1, dashed: true });
const count = (value) =>
  value.toLocaleString(
    "en",
    value < 1e5 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 },
  );
const amount = (value) => (data.weighted ? `a weight of ${count(value)}` : `${count(value)} rows`);
const fixed = (value) => (Number.isFinite(value) ? value.toFixed(4) : "undefined");
const percent = (share) =>
  Number.isNaN(share)
    ? "undefined"
    : share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 4 });

function unpacked(text, Kind = Float64Array) {
  return [...new Kind(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer)];
}

/** A series' stops by rising threshold, with their rates. The last is above all scores. */
function stopsOf(series) {
  if (!Array.isArray(series.stops)) {
    const { threshold, floor, tp, fp, slack } = Object.fromEntries(
      Object.entries(series.stops).map(([name, text]) => [name, unpacked(text)]),
    );
    series.stops = threshold.map((own, i) => ({
      threshold: own,
      floor: floor[i],
      slack: slack?.[i] ?? 0,
      tp: tp[i],
      fp: fp[i],
      fn: tp[0] - tp[i],
      tn: fp[0] - fp[i],
      precision: tp[i] / (tp[i] + fp[i]),
      recall: tp[i] / tp[0],
      fpr: fp[i] / fp[0],
      f1: (2 * tp[i]) / (tp[i] + fp[i] + tp[0]),
    }));
  }
  return series.stops;
}

/** The shortest number that flags the same rows as a stop, in single precision too. */
function simplest({ threshold, floor }) {
  if (Number.isNaN(threshold)) return Number.POSITIVE_INFINITY;
  for (let digits = 2; digits < 17; digits++) {
    const unit = 10 ** (Math.floor(Math.log10(Math.abs(threshold))) + 1 - digits);
    const down = Number((Math.floor(threshold / unit + 1e-9) * unit).toPrecision(digits));
    if (down <= threshold && !(Math.min(down, Math.fround(down)) <= floor)) return down;
  }
  return threshold;
}

/** The stop that stands for any threshold, and how many rows it may count otherwise. */
function stopAt(stops, value) {
  const index = stops.findIndex((stop) => !(stop.threshold < value));
  const [below, stop] = [stops[index - 1], stops[index]];
  if (!(value <= stop.floor)) return { index, doubt: 0 };
  if (value === stop.threshold) return { index, doubt: stop.slack };
  const doubt = below.tp + below.fp - stop.tp - stop.fp + below.slack + stop.slack;
  return { index: value - below.threshold < stop.floor - value ? index - 1 : index, doubt };
}

/** A comma is a decimal mark, unless it could as well part thousands. */
function numberOf(text) {
  if (/^\W*[1-9]\d{0,2},\d{3}\s*$/.test(text)) return Number.NaN;
  const tidy = text.trim().replace(",", ".").replace("\u2212", "-");
  return tidy === "" ? Number.NaN : Number(tidy.replace(/^([-+]?)inf$/i, "$1Infinity"));
}

const chosen = () => data.series[byId("series").selectedIndex];
let markers = [];
/** The stops that the slider rests at, and the threshold before a rate was asked for. */
let [notches, before] = [[], ""];

/** Shows the counts at the threshold in the box. `remark` says how it was found. */
function show(remark = "") {
  const stops = stopsOf(chosen());
  const value = numberOf(byId("threshold").value);
  byId("try").classList.toggle("doubted", Number.isNaN(value));
  if (Number.isNaN(value)) {
    byId("status").textContent = "Type a number, such as 0.5 or 1000.";
    return;
  }
  const { index, doubt } = stopAt(stops, value);
  const stop = stops[index];
  const exactness = doubt
    ? `These counts are not exact: up to ${amount(doubt)} may be on the other side.`
    : "These counts are exact.";
  byId("status").textContent = `${remark} ${exactness}`.trim();
  for (const [name, other] of Object.entries({ tp: "fn", fn: "tp", fp: "tn", tn: "fp" })) {
    const strength = 6 + 34 * (stop[name] / (stop[name] + stop[other]) || 0);
    const tint = `${colour(name[0] === "t" ? 0 : 1)} ${strength}%`;
    byId(name).textContent = count(stop[name]);
    byId(name).parentNode.style.background = `color-mix(in srgb, ${tint}, transparent)`;
  }
  for (const name of ["precision", "recall", "fpr", "f1"]) {
    byId(name).textContent = (name === "f1" ? fixed : percent)(stop[name]);
  }
  byId("slider").value = notches.findLastIndex((notch) => notch <= index);
  byId("slider").ariaValueText = byId("threshold").value;
  for (const move of markers) move(stop, value);
}

function clearWishes() {
  byId("wanted-precision").value = byId("wanted-recall").value = "";
}

function moveTo(stop, remark) {
  byId("threshold").value = simplest(stop);
  if (!remark) clearWishes();
  show(remark);
}

/** Of the stops with enough of one rate, takes the best in the other. */
function find(rate, other) {
  const text = byId(`wanted-${rate}`).value;
  const number = numberOf(text.replace("%", ""));
  const least = text.includes("%") || number > 1 ? number / 100 : number;
  byId(`wanted-${other}`).value = "";
  byId("threshold").value = before;
  if (!(least >= 0 && least <= 1)) return show(text ? `Give the ${rate} as 90% or 0.9.` : "");
  const stops = stopsOf(chosen()).slice(0, -1);
  const enough = stops.filter((stop) => stop[rate] >= least - 1e-12);
  const among = chosen().complete ? "" : ` of the ${count(stops.length)} in this page`;
  const wish = `a ${rate} of at least ${percent(least)}`;
  if (!enough.length) return show(`No threshold${among} has ${wish}, so it stays where it was.`);
  const best = enough.reduce((a, b) => ((b[other] - a[other] || b[rate] - a[rate]) > 0 ? b : a));
  return moveTo(best, `This threshold has the best ${other}${among} with ${wish}.`);
}

/** One line for each series, or for the chosen one alone where there are too many to tell apart. */
function linesOf(describe) {
  const several = data.series.length <= COLOURS;
  return (several ? data.series : [chosen()]).map((series, place) => ({
    name: data.series.length > 1 && series.name,
    colour: colour(place),
    width: series === chosen() ? 2.5 : 1.25,
    series,
    ...describe(series),
  }));
}

function tellOf(series) {
  return (index) => {
    const stop = stopsOf(series)[index];
    return (
      `${data.series.length > 1 ? `${series.name}, threshold` : "Threshold"} ${simplest(stop)}: ` +
      `recall ${percent(stop.recall)}, precision ${percent(stop.precision)}, ` +
      `false positive rate ${percent(stop.fpr)}, F1 ${fixed(stop.f1)}`
    );
  };
}

function chooseStop({ line, index }) {
  if (line.series === chosen()) moveTo(stopsOf(chosen())[index]);
}

function drawCurve(id, [across, xTitle], [up, yTitle], shape, baseline) {
  const lines = linesOf((series) => ({
    values: stopsOf(series).map((stop) => [stop[across], stop[up]]),
    tell: tellOf(series),
    shape,
  }));
  const { plot, mark } = chart(byId(id), {
    x: axis(xTitle),
    y: axis(yTitle),
    lines: [baseline, ...lines],
    choose: chooseStop,
  });
  const dot = element(plot, "span", "spot chosen");
  markers.push((stop) => mark(dot, stop[across], stop[up]));
}

function drawAlongScores(id, settings) {
  const { plot, mark } = chart(byId(id), { heightCounts: 0.01, ...settings });
  const cut = element(plot, "span", "cut");
  const [low, high] = chosen().axis.range;
  markers.push((_, value) => mark(cut, Math.min(Math.max(value, low), high), 0));
}

function drawScores(series) {
  const whose = data.series.length > 1 ? ` of ${series.name}` : "";
  const along = (title) => axis(title + whose, series.axis.range, series.axis.scale);
  const rates = Object.entries({ precision: "Precision", recall: "Recall", f1: "F1" });
  drawAlongScores("rates", {
    x: along("Threshold"),
    y: axis("Value"),
    choose: chooseStop,
    lines: rates.map(([rate, name], place) => ({
      name,
      series,
      colour: colour(place),
      values: stopsOf(series).map((stop) => [stop.threshold, stop[rate]]),
      shape: "before",
      tell: tellOf(series),
    })),
  });

  const x = along("Score");
  const shares = unpacked(series.shares, Float32Array);
  const bins = shares.length / 2;
  const sides = [shares.slice(0, bins), shares.slice(bins)];
  const edge = (bin) => x.value(bin / bins);
  const y = axis("Share of each side", [0, 1.05 * Math.max(...shares)]);
  const lines = sides.map((own, place) => ({
    name: ["Negatives", "Positives"][place],
    colour: colour(1 - place),
    values: [[edge(0), 0], ...own.map((share, bin) => [edge(bin + 1), share]), [edge(bins), 0]],
    shape: "before",
    filled: true,
    width: 1.25,
  }));
  const read = ([across]) => {
    const bin = Math.min(Math.max(Math.floor(across * bins), 0), bins - 1);
    const [from, to] = [edge(bin), edge(bin + 1)].map((score) => Number(score.toPrecision(5)));
    const [negatives, positives] = sides.map((own) => own[bin]);
    return {
      point: [(bin + 0.5) / bins, y.place(Math.max(negatives, positives))],
      text: `${from} to ${to}: ${percent(positives)} of positives, ${percent(negatives)} of negatives`,
    };
  };
  drawAlongScores("distribution", { x, y, lines, read });
}

function drawCalibration() {
  const lines = linesOf((series) => {
    const all = unpacked(series.calibration ?? "", Float32Array);
    const bins = all.length / 3;
    return {
      values: all.slice(0, bins).map((score, bin) => [score, all[bins + bin]]),
      tell: (bin) =>
        `${series.name}: mean score ${Number(all[bin].toPrecision(4))}, and ` +
        `${percent(all[bins + bin])} of ${amount(all[2 * bins + bin])} positive`,
    };
  }).filter((line) => line.values.length);
  const top = Math.min(1.05 * Math.max(0, ...lines.flatMap((line) => line.values.flat())), 1) || 1;
  const dots = lines.map((line) => ({ ...line, name: "", shape: "dots", width: 6 }));
  chart(byId("calibration"), {
    x: axis("Mean score", [0, top]),
    y: axis("Share that is positive", [0, top]),
    lines: [guide([0, 0], [top, top]), ...lines, ...dots],
  });
}

function drawTime({ metric, daily, few, models, ...packed }) {
  const [starts, rows] = [unpacked(packed.starts), unpacked(packed.rows)];
  const step = Math.min(...starts.slice(1).map((start, i) => start - starts[i]), 4e10);
  const areAllFew = !few.includes("0");
  const [lines, signs, heights] = [[], [], []];
  for (const [place, model] of models.entries()) {
    const [values, lower, upper] = [model.values, model.lower, model.upper].map((text) =>
      unpacked(text, Float32Array),
    );
    const own = { colour: colour(place) };
    const at = (column) => (i) => [starts[i], column[i]];
    // Lines break where a period is absent or has too few rows.
    const runs = [];
    for (const i of starts.keys()) {
      if (Number.isNaN(values[i])) continue;
      if (few[i] === "0" || areAllFew) heights.push(values[i]);
      if (few[i] === "1") continue;
      if (runs.at(-1)?.at(-1) !== i - 1 || starts[i] - starts[i - 1] > 1.5 * step) runs.push([]);
      runs.at(-1).push(i);
      if (model.marks[i] !== "-") signs.push([model.marks[i] === "l", starts[i], values[i]]);
    }
    const joined = (part) => runs.flatMap((run) => [...part(run), [Number.NaN, 0]]);
    const band = (run) => [...run.map(at(lower)), ...[...run].reverse().map(at(upper))];
    const tell = (i) =>
      `${new Date(starts[i]).toISOString().slice(0, daily ? 10 : 19)}` +
      `${models.length > 1 ? `, ${model.name}` : ""}: ${metric} ${fixed(values[i])}` +
      `${Number.isNaN(lower[i]) ? "" : ` (${fixed(lower[i])} to ${fixed(upper[i])})`}, ` +
      `${count(rows[i])} rows`;
    const all = [...starts.keys()];
    const width = starts.length > 150 ? 1 : 2;
    lines.push(
      { ...own, values: models.length > 2 ? [] : joined(band), filled: true, width: 0 },
      { ...own, values: all.map(at(values)), shape: "dots", width: 4, opacity: 0.35, tell },
      { ...own, values: runs.flat().map(at(values)), shape: "dots", width: 2.5 * width },
      { ...own, values: joined((run) => run.map(at(values))), name: model.name, width },
    );
    if (model.overall !== null) {
      const level = (time) => [time, model.overall];
      lines.push({ ...guide(level(starts[0] - step), level(starts.at(-1) + step)), ...own });
      heights.push(model.overall);
    }
  }
  heights.sort((a, b) => a - b);
  const [low, high] = [heights[0] ?? 0, heights.at(-1) ?? 1];
  const margin = Math.max((high - low) / 6, 0.02);
  const side = Math.max((starts.at(-1) - starts[0]) / 50, starts.length > 1 ? 1 : 864e5);
  const { plot, mark } = chart(byId("time"), {
    x: axis("Start of the period, in UTC", [starts[0] - side, starts.at(-1) + side], "time"),
    y: axis(metric, [low - margin, Math.min(high + margin, high > 1 ? high + margin : 1.005)]),
    lines,
    heightCounts: 0.1,
  });
  for (const [isLow, time, value] of signs) {
    mark(
      element(plot, "span", isLow ? "sign low" : "sign", isLow ? "\u25bc" : "\u25b2"),
      time,
      value,
    );
  }
}

function drawMatrix({ classes, counts: packed }) {
  const [size, counts] = [classes.length, unpacked(packed)];
  const totals = classes.map((_, row) =>
    counts.slice(row * size, (row + 1) * size).reduce((sum, own) => sum + own),
  );
  const read = ([across, up]) => {
    const [column, row] = [across, 1 - up].map((at) =>
      Math.min(Math.max(Math.floor(at * size), 0), size - 1),
    );
    const rows = counts[row * size + column];
    return {
      point: [(column + 0.5) / size, 1 - (row + 0.5) / size],
      text: `${classes[row]} taken for ${classes[column]}: ${amount(rows)}, ${percent(rows / totals[row])}`,
    };
  };
  const span = `${classes[0]} to ${classes.at(-1)}`;
  const bare = (title) => ({ ...axis(title), ticks: [] });
  const { plot } = chart(byId("heat"), {
    x: bare(`Predicted class, left to right: ${span}`),
    y: bare(`True class, top to bottom: ${span}`),
    steps: size,
    read,
  });
  const canvas = Object.assign(element(plot, "canvas"), { width: size, height: size });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "#3b8fd9" });
  plot.prepend(canvas);
  for (const [cell, rows] of counts.entries()) {
    pen.globalAlpha = Math.sqrt(rows / totals[Math.floor(cell / size)]) || 0;
    pen.fillRect(cell % size, Math.floor(cell / size), 1, 1);
  }
}

/** Even steps through both sides' rows, so that rare positives get half of the slider. */
function notchesOf(stops) {
  const step = ({ recall, fpr }) => Math.ceil((SLIDER_STEPS / 2) * ((recall || 0) + (fpr || 0)));
  const isKept = (i) => i === 0 || i === stops.length - 2 || step(stops[i]) < step(stops[i - 1]);
  return [...stops.keys()].slice(0, -1).filter((i) => stops.length <= SLIDER_STEPS || isKept(i));
}

function open(place, threshold = data.series[place].start) {
  byId("series").selectedIndex = place;
  const series = chosen();
  const base = stopsOf(series)[0].precision;
  markers = [];
  drawCurve("roc", ["fpr", "False positive rate"], ["recall", "Recall"], "", guide([0, 0], [1, 1]));
  drawCurve(
    "pr",
    ["recall", "Recall"],
    ["precision", "Precision"],
    "after",
    guide([0, base], [1, base]),
  );
  drawScores(series);
  if (byId("calibration")) drawCalibration();
  notches = notchesOf(stopsOf(series));
  byId("slider").max = notches.length - 1;
  clearWishes();
  byId("threshold").value = threshold;
  show();
}

function listen() {
  const on = (id, type, act) => byId(id).addEventListener(type, act);
  on("series", "change", () => open(byId("series").selectedIndex));
  on("threshold", "input", () => {
    clearWishes();
    show();
  });
  on("threshold", "dblclick", () => byId("threshold").select());
  for (const rate of ["precision", "recall"]) {
    on(`wanted-${rate}`, "focus", () => {
      before = byId("threshold").value;
    });
  }
  on("wanted-precision", "input", () => find("precision", "recall"));
  on("wanted-recall", "input", () => find("recall", "precision"));
  on("slider", "input", ({ target }) => moveTo(stopsOf(chosen())[notches[target.value]]));
  on("copy", "click", () => {
    byId("threshold").select();
    // Unlike navigator.clipboard, this works wherever the file is served from.
    show(document.execCommand("copy") ? "Copied." : "The threshold is selected, to be copied.");
  });
  // Browsers restore controls in their own ways, so the page keeps its choices and sets them all.
  for (const type of ["change", "click", "keyup"]) {
    addEventListener(type, () =>
      history.replaceState([byId("series").selectedIndex, byId("threshold").value], ""),
    );
  }
  const aucs = data.series.map((series) => series.auc);
  const best = data.ofClasses ? 0 : Math.max(aucs.indexOf(Math.max(...aucs)), 0);
  const resume = () => open(...(history.state?.[0] in data.series ? history.state : [best]));
  addEventListener("pageshow", (event) => event.persisted && resume());
  resume();
}

if (data.series.length) listen();
if (data.time) drawTime(data.time);
if (data.matrix) drawMatrix(data.matrix);
