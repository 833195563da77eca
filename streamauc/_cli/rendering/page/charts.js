// Draws lines on two axes, and reads out the point under the pointer. It knows nothing of metrics.
//
// A pair of values is [x, y] in the units of the axes. A point is [across, up], each from 0 to 1.

import { addElement, clamp, setText, textNodes } from "./values.js";

/** The width and the height of the lines' SVG, in its own units. */
const SVG_SIZE = 1000;
const ARROW_MOVES = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowDown: [0, -1],
  ArrowUp: [0, 1],
};

/** Among a line's values, this leaves a gap. */
export const GAP = [Number.NaN, 0];

/** Returns a faint dashed line between two pairs of values. */
export function guideLine(from, to) {
  return { values: [from, to], colour: "var(--soft)", width: 1, dashed: true };
}

/** Returns a shaded band, given the pairs of values along its lower edge and along its upper. */
export function bandBetween(lowerEdge, upperEdge, colour) {
  return {
    values: [...lowerEdge, ...upperEdge.toReversed()],
    colour,
    filled: true,
    width: 0,
    className: "band",
  };
}

/**
 * Draws a chart into a figure element, in place of any that was there.
 *
 * The settings are:
 * - `x` and `y`: the axes, from `makeAxis`.
 * - `lines`: each has `values` and a `colour`. It may have a `name` for the legend, a `width`, an
 *   `opacity`, a `className`, `dashed`, `filled`, and `describe(index)` to give the readout of one
 *   of its values. Its `shape` may be "dots", or "before" for steps that rise before they go
 *   across. If it has a `route`, it is drawn through those values instead.
 * - `heightWeight`: how much the height counts in finding the value nearest to the pointer.
 * - `readAt(point)`: gives the readout as `{ point, text }`, in place of the lines' `describe`.
 * - `keySteps`: how many presses of an arrow key cross the chart.
 * - `onChoose({ line, index })`: is called when a value is clicked.
 *
 * It returns the `plot` element, and `moveMarker(element, x, y)` to place one of its children.
 */
export function drawChart(figure, settings) {
  const { x, y, lines = [], heightWeight = 1, keySteps = 50, readAt, onChoose } = settings;

  function pointOf([xValue, yValue]) {
    return [x.positionOf(xValue), y.positionOf(yValue)];
  }

  function readNearest(point) {
    return nearestValue(placedLines, point, heightWeight);
  }

  function moveMarker(element, xValue, yValue) {
    placeAt(element, pointOf([xValue, yValue]));
  }

  const frame = figure.querySelector(".chart");
  frame.replaceChildren();
  addElement(frame, "div", "", y.title);
  const plot = addElement(frame, "div", "plot");
  addElement(frame, "div", "x-title", x.title);
  addLegend(frame, lines);

  const placedLines = lines.map((line) => ({ ...line, points: line.values.map(pointOf) }));
  addTickLabels(plot, x, y);
  const drawnLines = placedLines.map((line) => ({
    ...line,
    points: line.route?.map(pointOf) ?? line.points,
  }));
  addLines(plot, [gridLine(x, y), ...drawnLines]);
  addReadout(plot, readAt ?? readNearest, keySteps, onChoose);

  plot.tabIndex = 0;
  plot.role = "group";
  plot.ariaLabel = `${y.title} against ${x.title}. The arrow keys read its values.`;
  return { plot, moveMarker };
}

/** Moves a child of the plot to a point, or to the nearest edge. An undefined point hides it. */
function placeAt(element, [across, up]) {
  element.style.left = `${100 * clamp(across, 0, 1)}%`;
  element.style.bottom = `${100 * clamp(up, 0, 1)}%`;
  element.hidden = Number.isNaN(across + up);
}

function addLegend(frame, lines) {
  const legend = addElement(frame, "div", "legend");
  for (const line of lines) {
    if (!line.name) continue;
    const entry = addElement(legend, "span");
    const sample = addElement(entry, "i");
    sample.style.color = line.colour;
    entry.append(...textNodes(line.name));
  }
}

function addTickLabels(plot, x, y) {
  for (const tick of x.ticks) {
    const label = addElement(plot, "span", "x-tick", tick.label);
    label.classList.toggle("wide-only", tick.isWideOnly);
    label.style.left = `${100 * tick.position}%`;
  }
  for (const tick of y.ticks) {
    const label = addElement(plot, "span", "y-tick", tick.label);
    label.style.bottom = `${100 * tick.position}%`;
  }
}

/** Returns the whole grid as one line with gaps. */
function gridLine(x, y) {
  const points = [];
  for (const { position } of x.ticks) {
    points.push([position, 0], [position, 1], GAP);
  }
  for (const { position } of y.ticks) {
    points.push([0, position], [1, position], GAP);
  }
  return { colour: "var(--rule)", width: 1, points };
}

function addSvgElement(parent, tag) {
  return parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
}

function addLines(plot, lines) {
  const svg = addSvgElement(plot, "svg");
  // The margin keeps a line along an edge from being cut in half.
  svg.setAttribute("viewBox", `-4 -4 ${SVG_SIZE + 8} ${SVG_SIZE + 8}`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const line of lines) {
    const path = addSvgElement(svg, "path");
    path.setAttribute("d", pathCommands(line));
    if (line.className) path.classList.add(line.className);
    path.classList.toggle("filled", Boolean(line.filled));
    path.style.color = line.colour;
    path.style.opacity = line.opacity ?? 1;
    path.style.strokeWidth = line.width ?? 2;
    path.style.strokeDasharray = line.dashed ? "5 5" : "none";
  }
}

/** Returns the SVG path of a line. A point that rounds to the one before it is left out. */
function pathCommands({ points, shape }) {
  // A dot beyond the plot sits at its edge, whereas a line runs on out of sight.
  const overhang = shape === "dots" ? 0 : 1;
  let commands = "";
  let previous = null;
  for (const [across, up] of points) {
    const x = Math.round(SVG_SIZE * clamp(across, -overhang, 1 + overhang));
    const y = Math.round(SVG_SIZE * clamp(1 - up, -overhang, 1 + overhang));
    if (Number.isNaN(x + y)) {
      previous = null;
    } else if (previous === null || previous.x !== x || previous.y !== y) {
      commands += commandTo(x, y, previous === null ? "dots" : shape);
      previous = { x, y };
    }
  }
  return commands;
}

/** Returns the command that takes a path on to a point. A dot is a stroke of no length. */
function commandTo(x, y, shape) {
  if (shape === "dots") return `M${x} ${y}h0`;
  if (shape === "before") return `V${y}H${x}`;
  return `L${x} ${y}`;
}

/** Of the lines that can `describe` their values, finds the value nearest to a point, if any. */
function nearestValue(lines, [across, up], heightWeight) {
  let nearest = null;
  let shortest = Number.POSITIVE_INFINITY;
  for (const line of lines) {
    if (!line.describe) continue;
    for (const [index, point] of line.points.entries()) {
      const distance = Math.hypot(point[0] - across, (point[1] - up) * heightWeight);
      if (distance < shortest) {
        shortest = distance;
        nearest = { line, index, point };
      }
    }
  }
  if (nearest === null) return null;
  return { ...nearest, text: nearest.line.describe(nearest.index) };
}

/** Lets the pointer and the arrow keys read a chart's values, and choose one. */
function addReadout(plot, readAt, keySteps, onChoose) {
  const spot = addElement(plot, "span", "spot");
  const readout = addElement(plot, "span", "readout");
  readout.role = "status";
  const middle = (Math.floor(keySteps / 2) + 0.5) / keySteps;
  let pointer = [middle, middle];
  let reading = null;

  function hideReading() {
    reading = null;
    spot.hidden = true;
    readout.hidden = true;
  }

  function showReading(point) {
    reading = readAt(point);
    if (!reading) {
      hideReading();
      return;
    }
    pointer = point;
    placeAt(spot, reading.point);
    readout.hidden = false;
    setText(readout, reading.text);
    // The text goes in the half of the plot that the spot is not in.
    const isHigh = reading.point[1] > 0.5;
    readout.style.top = isHigh ? "" : "0";
    readout.style.bottom = isHigh ? "0.3em" : "";
  }

  function chooseReading() {
    if (reading && onChoose) onChoose(reading);
  }

  function onPointer(event) {
    const box = plot.getBoundingClientRect();
    const across = (event.clientX - box.left) / box.width;
    const up = (box.bottom - event.clientY) / box.height;
    showReading([across, up]);
    const isDragging = event.buttons && event.pointerType === "mouse";
    if (event.type === "click" || isDragging) chooseReading();
  }

  function onPointerLeave(event) {
    // A finger leaves as soon as it lifts, and its reading should stay.
    if (event.pointerType !== "touch") hideReading();
  }

  function onKey(event) {
    if (event.key in ARROW_MOVES) {
      event.preventDefault();
      const [right, upward] = ARROW_MOVES[event.key];
      const across = clamp(pointer[0] + right / keySteps, 0, 1);
      const up = clamp(pointer[1] + upward / keySteps, 0, 1);
      showReading([across, up]);
    } else if (event.key === "Enter") {
      chooseReading();
    }
  }

  for (const type of ["pointermove", "pointerdown", "click"]) {
    plot.addEventListener(type, onPointer);
  }
  plot.addEventListener("pointerleave", onPointerLeave);
  plot.addEventListener("blur", hideReading);
  plot.addEventListener("keydown", onKey);
  hideReading();
}
