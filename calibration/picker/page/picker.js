// The list of points: clicking, typing, fitting and saving. Text reaches the page only as textContent or value.
// Cells are kept as they are typed. It is the tool that reads them, by the same rules as a file's numbers.

import { Draft } from "./draft.js";
import { FrameView, Magnifier } from "./view.js";

const FIT_DELAY_MS = 250;
const RECONNECT_MS = 1500;
const GRAB_RADIUS = 9; // on screen
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const AXES = ["x_mm", "y_mm", "z_mm"];
const REFUSED = 409; // the status of an answer that gives its reason
const STOPPED = "The tool has stopped. Your entries are kept in this browser: run the same command again, then Save.";

const find = (selector) => document.querySelector(selector);
const picture = Object.assign(new Image(), { src: "frame.png" });
const [start] = await Promise.all([ask("start"), picture.decode()]);
if (start.problem) {
  find("#saved").textContent = start.problem;
  throw new Error(start.problem);
}
const frame = new FrameView(find("#frame"), picture);
const magnifier = new Magnifier(find("#magnifier"), picture);
const draft = new Draft(start, showList);

const rows = new Map(); // each point's row of the table
let selected = null;
let next = null; // the point that the next click in the frame places; with none, it adds a point
let placingAgain = null; // a placed point that takes that click first
let hover = null; // the pixel under the pointer, while the magnifier follows it
let fit = {};
let findings = new Map(); // for each point: how its cells were read, and its residual
let confirmed = null; // the direction of the arrow when the user confirmed it
let fitTimer;

const hasPixel = (point) => point.u !== null && point.v !== null;
const isPlaced = (point) => hasPixel(point) && point.clicked_on === start.frame;
const isBlunder = (point) => findings.get(point)?.residual?.used === false;
const oldPixels = () => draft.kept.filter((point) => hasPixel(point) && !isPlaced(point));
const nameOf = (point) => point.name.trim() || `point ${draft.kept.indexOf(point) + 1}`;
const isConfirmed = () => confirmed !== null && confirmed === fit.downstream;

/** The list is worked downwards and never wraps round, so that a marker that was passed over stays so. */
function unplacedAfter(point) {
  return draft.points.slice(draft.points.indexOf(point) + 1).find((each) => !each.removed && !isPlaced(each)) ?? null;
}

function element(tag, text, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  if (!response) return { problem: STOPPED };
  if (response.ok || response.status === REFUSED) return response.json();
  return { problem: `The tool could not take the points (status ${response.status}).` };
}

function showList() {
  rows.clear();
  find("tbody").replaceChildren();
  draft.points.forEach(addRow);
  find("#saved").textContent = "";
  next = unplacedAfter(draft.kept.findLast(isPlaced));
  select(next);
  refit();
}

function addRow(point) {
  const row = find("#row").content.firstElementChild.cloneNode(true);
  const inputs = [...row.querySelectorAll("input")];
  inputs.forEach((input, index) => {
    input.onfocus = () => select(point);
    input.onblur = () => setTimeout(drawPanel); // once the focus has gone, the cell shows what was read from it
    input.oninput = () => {
      point[input.name] = input.value;
      edited();
    };
    input.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      (inputs[index + 1] ?? frame.canvas).focus();
      inputs[index + 1]?.select();
    };
  });
  row.querySelector(".pixel").onclick = () => select(point, true);
  row.querySelector(".remove").onclick = () => setRemoved(point, true);
  row.querySelector(".restore").onclick = () => setRemoved(point, false);
  rows.set(point, row);
  find("tbody").append(row);
}

function setRemoved(point, removed) {
  point.removed = removed;
  if (point === next) next = unplacedAfter(point);
  select(null);
  edited();
}

/** Selecting a marker further down skips to it. One that was passed over takes the next click only if `toPlace`. */
function select(point, toPlace = false) {
  [selected, hover] = [point, null];
  placingAgain = toPlace && isPlaced(point) ? point : null;
  const isAhead = next && draft.points.indexOf(point) > draft.points.indexOf(next);
  if ((toPlace || isAhead) && !isPlaced(point)) next = point;
  draw();
  rows.get(point)?.scrollIntoView({ block: "nearest" });
}

function move(point, [u, v]) {
  const within = (value, side) => Math.round(100 * Math.min(Math.max(value, 0), side - 1)) / 100;
  Object.assign(point, { u: within(u, picture.width), v: within(v, picture.height), clicked_on: start.frame });
  if (point === next) next = unplacedAfter(point);
  select(point);
  edited();
}

/** A click picks up the point that is there, or places the one that is waiting, or adds a new one. */
function clickFrame([u, v]) {
  if (Math.min(u, v) < -0.5 || u > picture.width || v > picture.height) return;
  const isThere = (point) => isPlaced(point) && Math.hypot(point.u - u, point.v - v) * frame.scale < GRAB_RADIUS;
  const there = draft.kept.find(isThere);
  if (there && !placingAgain) select(there);
  else move(placingAgain ?? next ?? newPoint(), [u, v]);
}

function newPoint() {
  let number = draft.points.length + 1;
  while (draft.points.some((point) => point.name === `P${number}`)) number += 1;
  const point = { name: `P${number}`, u: null, v: null, x_mm: "", y_mm: "", z_mm: draft.kept.at(-1)?.z_mm ?? "0" };
  draft.points.push(point);
  addRow(point);
  return point;
}

function skip() {
  next = unplacedAfter(next);
  select(next);
}

function clearPixel() {
  Object.assign(selected, { u: null, v: null, clicked_on: "" });
  select(selected, true);
  edited();
}

function adoptPixels() {
  for (const point of oldPixels()) point.clicked_on ||= start.frame;
  edited();
  showList();
}

/** Half a turn of the table's axes. A sign is all that changes, so a cell keeps any unit that was typed. */
function turnRound() {
  const negated = (text) => (/^[-\u2212\u2013]/.test(text) ? text.slice(1) : text && `-${text.replace(/^\+/, "")}`);
  for (const point of draft.points) {
    Object.assign(point, { x_mm: negated(point.x_mm.trim()), y_mm: negated(point.y_mm.trim()) });
  }
  edited();
}

function pressKey(event) {
  if (!selected || !isPlaced(selected) || event.ctrlKey || event.metaKey) return;
  if (event.key in ARROWS) {
    const [du, dv] = ARROWS[event.key].map((sign) => sign * (event.shiftKey ? 1 : 0.2));
    event.preventDefault();
    move(selected, [selected.u + du, selected.v + dv]);
  } else if (!selected.x_mm && /^[\d.,+-]$/.test(event.key)) {
    rows.get(selected).querySelector("[name=x_mm]").focus(); // typing goes straight into x
  }
}

function edited() {
  draft.edited();
  find("#saved").textContent = "";
  find("#restored").hidden = true; // Discard would now take new entries too
  drawPanel();
  refit(FIT_DELAY_MS);
}

function refit(delay = 0) {
  clearTimeout(fitTimer);
  fitTimer = setTimeout(async () => {
    const [asked, points] = [draft.edits, draft.kept];
    const answer = await ask("fit", { job: start.job, points });
    if (asked !== draft.edits) return; // the points have changed meanwhile
    if (answer.problem === STOPPED) refit(RECONNECT_MS);
    else if (fit.problem === STOPPED) find("#saved").textContent = "";
    fit = answer;
    const found = (point, index) => ({ typed: { ...point }, ...fit.rows?.[index], residual: fit.residuals?.[index] });
    findings = new Map(points.map((point, index) => [point, found(point, index)]));
    draw();
  }, delay);
}

async function save() {
  const asked = draft.edits;
  find("#save").disabled = true;
  const downstream = isConfirmed() ? confirmed : null;
  const entries = { job: start.job, points: draft.kept, base: draft.base, downstream };
  const { problem, message, complete, base, merged } = await ask("save", entries);
  const isCurrent = asked === draft.edits;
  find("#save").disabled = false;
  if (merged && !isCurrent) return save(); // that merge lacks what was typed meanwhile
  if (merged) {
    draft.store({ points: merged, base, unsaved: true, edits: asked + 1 });
    showList();
  } else if (base) {
    draft.store({ base, unsaved: !isCurrent });
    find("#restored").hidden = true;
  }
  if (problem) refit();
  const late = isCurrent ? "" : " What you changed meanwhile is not saved.";
  const textContent = problem ? `Not saved. ${problem}` : message + late;
  Object.assign(find("#saved"), { textContent, className: complete && isCurrent ? "complete" : "" });
  find("#remarks").scrollTop = 0;
  draw();
}

function marks() {
  const kindOf = (point) => {
    if (!isPlaced(point)) return "old";
    if (point === selected) return "selected";
    return isBlunder(point) ? "blunder" : "used";
  };
  const markOf = (point) => ({ pixel: [point.u, point.v], name: point.name, kind: kindOf(point) });
  return draft.kept.filter(hasPixel).map(markOf);
}

/** Bring a point's row up to date. Returns a message for each of its cells that cannot be read. */
function drawRow(point) {
  const [row, { typed, read, unclear, residual } = {}] = [rows.get(point), findings.get(point)];
  const isNext = point === (placingAgain ?? next);
  const unplaced = hasPixel(point) ? "old pixel" : "not placed";
  const pixel = isPlaced(point) ? `${point.u.toFixed(1)}, ${point.v.toFixed(1)}` : unplaced;
  const classes = { selected: point === selected, next: isNext, removed: point.removed, blunder: isBlunder(point) };
  for (const [name, isOn] of Object.entries(classes)) row.classList.toggle(name, Boolean(isOn));
  row.querySelector(".pixel").textContent = isNext ? "click the frame" : pixel;
  row.querySelector(".residual").textContent = residual?.mm.toFixed(1) ?? "";
  return [...row.querySelectorAll("input")].flatMap((input) => {
    const wasRead = read && AXES.includes(input.name) && typed[input.name] === point[input.name];
    const reason = (wasRead && unclear[input.name]) || "";
    if (input !== document.activeElement) input.value = (wasRead ? read : point)[input.name];
    Object.assign(input, { disabled: Boolean(point.removed), title: reason }).setCustomValidity(reason);
    return reason ? [`${nameOf(point)}, ${input.name[0]}: ${reason}.`] : [];
  });
}

function draw() {
  drawPanel();
  drawFrame();
}

function drawPanel() {
  const paragraphs = (texts) => texts.filter(Boolean).map((text) => element("p", text));
  const figure = ({ label, value, remark }) =>
    Object.assign(element("div", label, element("strong", value)), { title: remark });
  const waiting = placingAgain ?? next;
  find("#unclear").replaceChildren(...paragraphs(draft.points.flatMap(drawRow)));
  const isSaidBySave = find("#saved").textContent.includes(fit.problem);
  find("#notes").replaceChildren(...paragraphs(fit.notes ?? [!isSaidBySave && fit.problem]));
  find("#figures").replaceChildren(...(fit.figures ?? []).map(figure));
  find("#pose").textContent = fit.pose ?? "";
  find("#next").textContent = waiting ? `The next click places ${nameOf(waiting)}` : "The next click adds a point";
  find("#skip").disabled = !next || Boolean(placingAgain);
  find("#clear").disabled = !selected || !hasPixel(selected);
  find("#unsaved").hidden = !draft.unsaved;
  find("#other-frame").hidden = !oldPixels().some((point) => point.clicked_on);
  find("#unknown-frame").hidden = !oldPixels().some((point) => !point.clicked_on);
  Object.assign(find("#confirm"), { disabled: !fit.arrow, checked: isConfirmed() });
  find("#turn").disabled = !fit.arrow || isConfirmed();
}

function drawFrame() {
  frame.draw(fit.grid ?? [], fit.arrow, marks());
  drawMagnifier();
}

function drawMagnifier() {
  magnifier.draw(hover ?? (selected && hasPixel(selected) ? [selected.u, selected.v] : frame.middle), marks());
}

function pointAt(pixel) {
  hover = pixel;
  drawMagnifier();
}

frame.listen({ onClick: clickFrame, onHover: pointAt, onMoved: drawFrame });
frame.canvas.onkeydown = pressKey;
magnifier.canvas.onclick = (event) => {
  if (selected && hasPixel(selected)) move(selected, magnifier.pixelAt(event));
  frame.canvas.focus();
};
find("#confirm").onchange = (event) => {
  confirmed = event.target.checked ? fit.downstream : null;
  draw();
};
find("#whole").onclick = () => {
  frame.zoom = 1;
  drawFrame();
};
find("#restored button").onclick = () => {
  draft.store({ points: start.points, base: start.base, unsaved: false });
  location.reload();
};
find("#unknown-frame button").onclick = adoptPixels;
find("#turn").onclick = (event) => event.detail < 2 && turnRound(); // a double click turns it once
find("#skip").onclick = skip;
find("#clear").onclick = clearPixel;
find("#save").onclick = save;
find("#frame-name").textContent = start.frame_name;
find("#direction").hidden = !start.calibrates;
find("#restored").hidden = !draft.unsaved;
addEventListener("resize", draw);
addEventListener("beforeunload", (event) => draft.unsaved && event.preventDefault());
showList();
