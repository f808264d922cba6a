// The list of points: clicking, typing, fitting and saving. Text reaches the page only as textContent or value.

import { FrameView, Magnifier } from "./view.js";

const FIT_DELAY_MS = 250;
const GRAB_RADIUS = 9; // on screen
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NUMBER_FIELDS = ["x_mm", "y_mm", "z_mm"];

const find = (selector) => document.querySelector(selector);
const picture = Object.assign(new Image(), { src: "frame.png" });
const [start] = await Promise.all([fetch("points").then((response) => response.json()), picture.decode()]);
const frame = new FrameView(find("#frame"), picture);
const magnifier = new Magnifier(find("#magnifier"), picture);

const points = start.points;
const rows = new Map(); // each point's row of the table
let selected = null;
let placing = false; // whether the next click in the frame places the selected point
let hover = null; // the pixel under the pointer, while the magnifier follows it
let fit = {};
let fitTimer;
let edits = 0;
let savedEdits = 0;

const isPlaced = (point) => point.u !== null && point.v !== null;
const waiting = () => (placing ? selected : points.find((point) => !isPlaced(point))); // for the next click

function element(tag, text, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

async function post(path) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(points) };
  const response = await fetch(path, request).catch(() => null);
  if (response?.ok) return response.json();
  const problem = response ? `The points were refused (${response.status}).` : "The calibration tool has stopped.";
  return { problem, message: `Not saved. ${problem}` };
}

/** Null for anything unclear. 1,250 could be a fraction or thousands, so it is not guessed. */
function parseNumber(text) {
  const tidy = text.trim().replace("\u2212", "-");
  const clear = /^[+-]?\d{1,10}([.,]\d*)?$/.test(tidy) && !/^[+-]?[1-9]\d{0,2},\d{3}$/.test(tidy);
  return clear ? Number(tidy.replace(",", ".")) : null;
}

function addRow(point) {
  const row = find("#row").content.firstElementChild.cloneNode(true);
  const inputs = [...row.querySelectorAll("input")];
  inputs.forEach((input, index) => {
    const numeric = NUMBER_FIELDS.includes(input.name);
    input.value = point[input.name] ?? "";
    input.onfocus = () => select(point);
    input.oninput = () => {
      point[input.name] = numeric ? parseNumber(input.value) : input.value;
      input.setCustomValidity(point[input.name] === null ? "Type a number such as -1250.5" : "");
      edited();
    };
    input.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      (inputs[index + 1] ?? frame.canvas).focus();
      inputs[index + 1]?.select();
    };
  });
  row.querySelector(".pixel").onclick = () => select(point, true);
  row.querySelector(".remove").onclick = () => remove(point);
  rows.set(point, row);
  find("tbody").append(row);
}

function remove(point) {
  points.splice(points.indexOf(point), 1);
  rows.get(point).remove();
  rows.delete(point);
  fit = { ...fit, residuals: {} }; // they are numbered by position
  select(null);
  edited();
}

function select(point, placeAgain = false) {
  [selected, hover] = [point, null];
  placing = point !== null && (placeAgain || !isPlaced(point));
  rows.get(point)?.scrollIntoView({ block: "nearest" });
  draw();
}

function move(point, [u, v]) {
  const within = (value, side) => Math.round(100 * Math.min(Math.max(value, 0), side - 1)) / 100;
  Object.assign(point, { u: within(u, picture.width), v: within(v, picture.height) });
  select(point);
  edited();
}

/** A click picks up the point that is there, or places the one that is waiting, or adds a new one. */
function clickFrame(event) {
  const [u, v] = frame.pixelAt(event);
  if (Math.min(u, v) < -0.5 || u > picture.width || v > picture.height) return;
  const there = points.find((each) => isPlaced(each) && Math.hypot(each.u - u, each.v - v) * frame.scale < GRAB_RADIUS);
  if (there && !placing) return select(there);
  let point = waiting();
  if (!point) {
    point = { name: unusedName(), x_mm: null, y_mm: null, z_mm: points.at(-1)?.z_mm ?? 0 };
    points.push(point);
    addRow(point);
  }
  move(point, [u, v]);
}

function unusedName() {
  let number = points.length + 1;
  while (points.some((point) => point.name === `P${number}`)) number += 1;
  return `P${number}`;
}

function pressKey(event) {
  if (!selected || !isPlaced(selected) || event.ctrlKey || event.metaKey) return;
  if (event.key in ARROWS) {
    const [du, dv] = ARROWS[event.key].map((sign) => sign * (event.shiftKey ? 1 : 0.2));
    event.preventDefault();
    move(selected, [selected.u + du, selected.v + dv]);
  } else if (selected.x_mm === null && /^[\d-]$/.test(event.key)) {
    rows.get(selected).querySelector("[name=x_mm]").focus(); // typing goes straight into x
  }
}

function edited() {
  edits += 1;
  find("#saved").textContent = "";
  clearTimeout(fitTimer);
  fitTimer = setTimeout(refit, FIT_DELAY_MS);
}

async function refit() {
  const asked = edits;
  const answer = await post("fit");
  if (asked !== edits) return; // the points have changed meanwhile
  fit = answer;
  const figures = (fit.figures ?? []).map(({ label, value }) => element("div", label, element("strong", value)));
  find("#figures").replaceChildren(...figures);
  find("#pose").textContent = fit.pose ?? "";
  find("#notes").replaceChildren(...(fit.notes ?? [fit.problem]).map((note) => element("p", note)));
  draw();
}

async function save() {
  const asked = edits;
  find("#save").disabled = true;
  const { message, complete, kept } = await post("save");
  find("#save").disabled = false;
  if (kept) savedEdits = asked;
  Object.assign(find("#saved"), { textContent: message, className: complete && asked === edits ? "complete" : "" });
}

function marks() {
  return points.flatMap((point, index) => {
    const kind = point === selected ? "selected" : fit.residuals?.[index]?.used === false ? "blunder" : "used";
    return isPlaced(point) ? [{ pixel: [point.u, point.v], name: point.name, kind }] : [];
  });
}

function draw() {
  points.forEach((point, index) => {
    const [row, residual] = [rows.get(point), fit.residuals?.[index]];
    const pixel = isPlaced(point) ? `${point.u.toFixed(1)}, ${point.v.toFixed(1)}` : "not placed";
    row.classList.toggle("selected", point === selected);
    row.classList.toggle("blunder", residual?.used === false);
    row.querySelector(".pixel").textContent = point === waiting() ? "click the frame" : pixel;
    row.querySelector(".residual").textContent = residual?.mm.toFixed(1) ?? "";
  });
  frame.draw(fit.grid ?? [], marks());
  drawMagnifier();
}

function drawMagnifier() {
  const middle = hover ?? (selected && isPlaced(selected) ? [selected.u, selected.v] : frame.middle);
  magnifier.draw(middle, marks());
}

frame.canvas.onclick = clickFrame;
frame.canvas.onkeydown = pressKey;
frame.canvas.onpointermove = (event) => {
  hover = frame.pixelAt(event);
  drawMagnifier();
};
frame.canvas.onpointerleave = () => {
  hover = null;
  drawMagnifier();
};
magnifier.canvas.onclick = (event) => {
  if (selected && isPlaced(selected)) move(selected, magnifier.pixelAt(event));
  frame.canvas.focus();
};
find("#save").onclick = save;
find("#frame-name").textContent = start.frame;
addEventListener("resize", draw);
addEventListener("beforeunload", (event) => edits !== savedEdits && event.preventDefault());
points.forEach(addRow);
select(points.find((point) => !isPlaced(point)) ?? null);
refit();
