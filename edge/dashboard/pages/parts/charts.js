// SVG charts, drawn at the size that the page gives them.

import { box, fill, html, svg } from "./elements.js";
import { dateAndTime, figure } from "./words.js";

const TIME_STEPS_S = [10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];

const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

function numberTicks([low, high], count) {
  const least = (high - low) / count, decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  return multiples(step, low, high).map((value) => [value, figure(value, digits)]);
}

/** How far local clocks are behind UTC at this time. Summer time may change that within a chart. */
const zoneS = (at) => new Date(at * 1000).getTimezoneOffset() * 60;

/** Ticks at round times of the local clock. */
export function timeTicks([low, high], count) {
  const least = (high - low) / count;
  const step = TIME_STEPS_S.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400);
  const part = step >= 86400 ? [0, 10] : step >= 21600 ? [5, 16] : [11, step < 60 ? 19 : 16];
  // Short steps stay evenly spaced, so that an hour which the clocks repeat or skip is ticked like any other.
  const zoneAt = (clock) => zoneS(step > 3600 ? clock + zoneS(clock) : low);
  const times = multiples(step, low - zoneAt(low), high - zoneAt(high)).map((clock) => clock + zoneAt(clock));
  return times.filter((at) => at >= low && at <= high).map((at) => [at, dateAndTime(at).slice(...part)]);
}

/** A range that holds all the values, with a little room at both ends. One that starts at zero gets none there. */
export function span(values) {
  const known = values.filter((value) => value != null), low = Math.min(...known), high = Math.max(...known);
  const room = 0.08 * (high - low) || 1;
  return [low && low - room, high + room];
}

/**
 * `x` and `y` are {range, title, ticks}; a `y` with no title has no axis. Each mark is {kind, points, dots}: a CSS
 * class, [x, y] pairs, and a function that describes a point. With `toScale`, a unit is as long on both axes.
 */
export function chart({ x, y, marks, toScale = false, classes = "" }) {
  const picture = svg("svg", { role: "img", "aria-label": `${y.title ?? ""} ${x.title ?? "over time"}` });
  const node = box(`chart ${classes}`, picture);
  const sizes = new ResizeObserver(([{ contentRect }]) => {
    if (!node.isConnected) sizes.disconnect();
    else if (contentRect.width) fill(picture, draw(x, y, marks, toScale, contentRect));
  });
  sizes.observe(node);
  return node;
}

function draw(x, y, marks, toScale, size) {
  const unit = rem(), left = (y.title ? 3 : 1) * unit, top = 1.5 * unit, bottom = size.height - (x.title ? 2.5 : 1.4) * unit;
  const width = size.width - left - unit, height = bottom - top;
  let [x0, x1] = x.range, [y0, y1] = y.range;
  if (toScale) {
    const perPixel = Math.max((x1 - x0) / width, (y1 - y0) / height), middle = (x0 + x1) / 2;
    [x0, x1, y1] = [middle - (perPixel * width) / 2, middle + (perPixel * width) / 2, y0 + perPixel * height];
  }
  const across = (value) => left + (width * (value - x0)) / (x1 - x0);
  const up = (value) => bottom - (height * (value - y0)) / (y1 - y0);
  const label = (words, atX, atY, anchor) => svg("text", { x: atX, y: atY, "text-anchor": anchor }, words);
  return [
    (x.ticks ?? numberTicks)([x0, x1], width / (5.5 * unit)).map(([value, words]) => [
      svg("line", { class: "grid", x1: across(value), x2: across(value), y1: top, y2: bottom }),
      label(words, across(value), bottom + 1.1 * unit, "middle"),
    ]),
    y.title && numberTicks([y0, y1], Math.max(3, height / (1.6 * unit))).map(([value, words]) => [
      svg("line", { class: "grid", x1: left, x2: left + width, y1: up(value), y2: up(value) }),
      label(words, left - 0.4 * unit, up(value) + 0.28 * unit, "end"),
    ]),
    label(y.title, 0, 0.8 * unit, "start"),
    label(x.title, left + width / 2, size.height - 0.25 * unit, "middle"),
    marks.filter(Boolean).map((mark) => drawMark(mark, across, up)),
  ];
}

function drawMark({ kind, points, dots }, across, up) {
  const known = points.filter(([, value]) => value != null);
  const path = known.map(([x, y], index) => `${index ? "L" : "M"}${across(x).toFixed(1)} ${up(y).toFixed(1)}`);
  const dot = ([x, y]) => svg("circle", { class: kind, cx: across(x), cy: up(y), r: 3 }, svg("title", {}, dots(x, y)));
  return [svg("path", { class: kind, d: path.join("") }), dots && known.map(dot)];
}

/** `labels` names each kind of mark. */
export function legend(labels) {
  const shape = (kind) => (["band", "crop"].includes(kind) ? "M0 0H26V10H0Z" : "M1 5H26");
  const entries = Object.entries(labels).filter(([, words]) => words);
  return box("legend", entries.map(([kind, words]) =>
    html("span", {}, svg("svg", {}, svg("path", { class: kind, d: shape(kind) })), words)));
}
