// Draws lines on two axes, and reads out the point under the pointer. It knows nothing of metrics.

const SCALES = {
  linear: [(x) => x, (x) => x],
  log: [Math.log, Math.exp],
  logit: [(p) => Math.log(p) - Math.log1p(-p), (x) => 1 / (1 + Math.exp(-x))],
};
SCALES.time = SCALES.linear;
const SIZE = 1000;
const DAY = 864e5;

export function element(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

function short(value) {
  const tidy = Number(value.toPrecision(12));
  const isExtreme = tidy !== 0 && (Math.abs(tidy) < 1e-3 || Math.abs(tidy) >= 1e6);
  return isExtreme ? tidy.toExponential() : String(tidy);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.min(Math.floor(high / step + 1e-9) - first + 1, 99);
  return Array.from({ length }, (_, i) => (first + i) * step + 0);
}

function evenTicks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((m) => m * power).find((s) => (high - low) / s <= most + 1e-9);
  return multiples(step, low, high).map((value) => [value, short(value)]);
}

function timeTicks(low, high) {
  const iso = (time, from, to) => [time, new Date(time).toISOString().slice(from, to)];
  const steps = [1e3, 1e4, 6e4, 6e5, 18e5, 36e5, 108e5, 216e5, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
  const step = steps.find((own) => (high - low) / own <= 4);
  if (step) {
    const hours = (time) => iso(time, 11, step < 6e4 ? 19 : 16);
    return multiples(step, low, high).map((time) => (time % DAY ? hours(time) : iso(time, 0, 10)));
  }
  const [from, to] = [low, high].map((time) => 1970 * 12 + time / (30.436875 * DAY));
  const months = [1, 2, 3, 6, 12, 24, 60, 120, 600, 6000].find((own) => (to - from) / own <= 7);
  return multiples(months, from - 1, to + 1).map((month) =>
    iso(Date.UTC(2000, month - 2000 * 12), 0, months < 12 ? 7 : 4),
  );
}

/** `place` takes a value to where it lies from 0 to 1, and `value` takes that back. */
export function axis(title, [low, high] = [0, 1], scale = "linear") {
  const [forward, back] = SCALES[scale];
  const [start, end] = [forward(low), forward(high)];
  const place = (value) => (forward(value) - start) / (end - start);
  let ticks = scale === "time" ? timeTicks(low, high) : evenTicks(low, high, 5);
  if (scale === "log" || scale === "logit") {
    const powers = Array.from({ length: 601 }, (_, i) => Number(`1e${i - 300}`));
    const nearOne = powers.filter((p) => p > 1e-16 && p < 1).map((p) => Number(short(1 - p)));
    const round = [...(scale === "logit" ? [0.5, ...nearOne] : []), ...powers];
    const inside = round.filter((value) => value >= low && value <= high);
    ticks = inside.length > 1 ? inside.map((value) => [value, short(value)]) : ticks;
  }
  // Labels must not touch on a phone, where an axis has room for about 34 characters.
  const kept = [];
  for (const [value, label] of ticks) {
    const own = { at: place(value), label };
    const isClear = ({ at, label: other }) =>
      Math.abs(at - own.at) * 34 >= (other.length + label.length) / 2 + 1;
    if (own.at > -1e-9 && own.at < 1 + 1e-9 && kept.every(isClear)) kept.push(own);
  }
  return { title, place, ticks: kept, value: (at) => back(start + at * (end - start)) };
}

function pathOf({ points, shape }) {
  const beyond = shape === "dots" ? 0 : 1;
  const clamp = (at) => Math.round(SIZE * Math.min(Math.max(at, -beyond), 1 + beyond));
  let [path, last] = ["", null];
  for (const [across, up] of points) {
    const [x, y] = [clamp(across), clamp(1 - up)];
    if (Number.isNaN(x + y)) {
      last = null;
    } else if (last !== `${x} ${y}`) {
      const joins = { before: `V${y}H${x}`, after: `H${x}V${y}` };
      path += last === null || shape === "dots" ? `M${x} ${y}h0` : (joins[shape] ?? `L${x} ${y}`);
      last = `${x} ${y}`;
    }
  }
  return path;
}

function drawLines(plot, lines) {
  const shape = (parent, tag) =>
    parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  const svg = shape(plot, "svg");
  svg.setAttribute("viewBox", `-4 -4 ${SIZE + 8} ${SIZE + 8}`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const line of lines) {
    const path = shape(svg, "path");
    path.setAttribute("d", pathOf(line));
    path.classList.toggle("filled", Boolean(line.filled));
    Object.assign(path.style, {
      color: line.colour,
      opacity: line.opacity ?? 1,
      strokeWidth: line.width ?? 2,
      strokeDasharray: line.dashed ? "5 5" : "none",
    });
  }
}

/** Of the lines that can `tell`, the point nearest to a place in the plot. */
function nearest(lines, [across, up], heightCounts) {
  let best = { distance: Number.POSITIVE_INFINITY };
  for (const line of lines.filter((own) => own.tell)) {
    for (const [index, point] of line.points.entries()) {
      const distance = Math.hypot(point[0] - across, (point[1] - up) * heightCounts);
      if (distance < best.distance) best = { distance, point, line, index };
    }
  }
  return best.line && { ...best, text: best.line.tell(best.index) };
}

/**
 * Fills a figure. A line has `values` as [x, y], a `colour`, and perhaps a `name` for the legend
 * and `tell(index)` for the readout. `read(place)` can give the readout instead, and `choose(found)`
 * hears of clicks. Returns the `plot`, and `mark(node, x, y)` to place one of its children.
 */
export function chart(figure, { x, y, lines = [], heightCounts = 1, steps = 50, read, choose }) {
  const frame = figure.querySelector(".chart");
  frame.replaceChildren();
  element(frame, "div", "", y.title);
  const plot = element(frame, "div", "plot");
  element(frame, "div", "x-title", x.title);
  const legend = element(frame, "div", "legend");
  const put = (node, [across, up]) => {
    const percent = (at) => `${100 * Math.min(Math.max(at, 0), 1)}%`;
    Object.assign(node.style, { left: percent(across), bottom: percent(up) });
    node.hidden = Number.isNaN(across + up);
    return node;
  };

  const grid = { colour: "var(--rule)", width: 1, points: [] };
  for (const { at, label } of x.ticks) {
    element(plot, "span", "x-tick", label).style.left = `${100 * at}%`;
    grid.points.push([at, 0], [at, 1], [Number.NaN, 0]);
  }
  for (const { at, label } of y.ticks) {
    element(plot, "span", "y-tick", label).style.bottom = `${100 * at}%`;
    grid.points.push([0, at], [1, at], [Number.NaN, 0]);
  }
  for (const line of lines) {
    line.points = line.values.map(([across, up]) => [x.place(across), y.place(up)]);
    if (line.name) {
      const entry = element(legend, "span");
      element(entry, "i").style.color = line.colour;
      entry.append(line.name);
    }
  }
  drawLines(plot, [grid, ...lines]);

  const spot = element(plot, "span", "spot");
  const readout = Object.assign(element(plot, "span", "readout"), { role: "status" });
  const middle = (Math.floor(steps / 2) + 0.5) / steps;
  let [pointer, found] = [[middle, middle], null];
  function point(place) {
    found = place && (read ? read(place) : nearest(lines, place, heightCounts));
    spot.hidden = readout.hidden = !found;
    if (found) {
      pointer = place;
      put(spot, found.point);
      readout.textContent = found.text;
      const isHigh = found.point[1] > 0.5;
      Object.assign(readout.style, { top: isHigh ? "" : "0", bottom: isHigh ? "0.3em" : "" });
    }
  }
  for (const type of ["pointermove", "pointerdown", "click"]) {
    plot.addEventListener(type, ({ clientX, clientY, buttons, pointerType }) => {
      const box = plot.getBoundingClientRect();
      point([(clientX - box.left) / box.width, (box.bottom - clientY) / box.height]);
      if (found && (type === "click" || (buttons && pointerType === "mouse"))) choose?.(found);
    });
  }
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(null));
  plot.addEventListener("blur", () => point(null));
  plot.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
    if (event.key in moves) {
      event.preventDefault();
      point(pointer.map((at, i) => Math.min(Math.max(at + moves[event.key][i] / steps, 0), 1)));
    } else if (event.key === "Enter" && found) {
      choose?.(found);
    }
  });
  Object.assign(plot, { tabIndex: 0, role: "group" });
  plot.ariaLabel = `${y.title} against ${x.title}. The arrow keys read its values.`;
  point(null);

  const mark = (node, across, up) => put(node, [x.place(across), y.place(up)]);
  return { plot, mark };
}
