// Learning: how sure the controller is for each product family, what it is trying, and the saving over time.

import { pieceLink } from "../parts/address.js";
import { chart, legend, span, timeTicks } from "../parts/charts.js";
import { box, facts, html, panel, table, text } from "../parts/elements.js";
import { periodPage } from "../parts/loader.js";
import { get } from "../parts/server.js";
import { settingsOf } from "../parts/settings.js";
import { dateAndTime, figure, outcomeOf, sentence, squareMetres } from "../parts/words.js";

const CERTAINTIES = { sure: "Sure to save", unsure: "Not yet sure", no_advice: "Keeps the mill's own" };
const BAR_PERCENT = [-25, 100];

export const learningPage = (signal) => periodPage((period) => get("learning", period), "All", build, signal);

const ENDS = { pass: "broadsiding", loss: "Crop", part: "" };

function build(learning) {
  const parts = learning.sizing
    ? [[learning, { ...ENDS, part: ": the ends" }], [learning.sizing, { pass: "sizing", loss: "Side loss", part: ": the sides" }]]
    : [[learning, ENDS]];
  const each = (draw) => parts.map(([known, words]) => draw(known, words));
  return [
    learning.limit && text("quiet", learning.limit),
    each(({ fault }, { pass, part }) => fault && text("notice", `${sentence(fault)}. Until that is over, only small trials are advised${part && ` for ${pass}`}.`)),
    each((known, words) => box("columns wider-left", savingPanel(known, words), standingPanel(known, words))),
    each(familiesPanel),
    each(trialsPanel),
  ];
}

function standingPanel({ families, learned_pieces, exploring_sets, sent_sets }, { part }) {
  const sure = families.filter((family) => family.certainty === "sure");
  return panel(`Where it stands${part}`, "Now, whatever the period", facts([
    ["Learned from", figure(learned_pieces), "pieces, including any that trained a bundle"],
    ["Sure to save in", `${sure.length} of ${families.length}`, "of the latest product families"],
    ["Trials", `${exploring_sets} of ${sent_sets}`, "of the latest sets that were sent"],
  ], "large"));
}

function savingPanel({ measured, expected }, { loss, part }) {
  const title = `The saving over time${part}`;
  if (!measured.length && !expected.length) return panel(title, "", text("empty", "Too few plates were measured in this period."));
  const level = ({ from_at, until_at }, value) => [[from_at, value], [until_at, value]];
  const marks = [
    ...measured.flatMap((stretch) => [
      { kind: "band", points: [...level(stretch, stretch.percent.low), ...level(stretch, stretch.percent.high).reverse()] },
      { kind: "main", points: level(stretch, stretch.percent.estimate) },
    ]),
    { kind: "other", points: expected, dots: (at, value) => `Expected, about ${dateAndTime(at)}: ${figure(value, 0, "%")}` },
  ];
  const points = marks.flatMap((mark) => mark.points), times = points.map(([at]) => at);
  const range = [Math.min(...times) - 5, Math.max(...times) + 5];
  return panel(title, "By weight, against the mill's own table",
    chart({
      x: { range, ticks: timeTicks },
      y: { range: span([0, 10, ...points.map(([, percent]) => percent)]), title: `${loss} saved, %` },
      marks: [{ kind: "reference", points: range.map((at) => [at, 0]) }, ...marks],
      classes: "end",
    }),
    legend({ ...(measured.length && { main: "Measured against held-out plates", band: "95% interval" }), other: "Expected by the controller" }),
    !measured.length && text("quiet", "Nothing here is proven yet. The Proof page says what is missing."));
}

const withMargin = ({ estimate, high }, write = figure) => `${write(estimate)} ± ${write(high - estimate)}`;

function intervalBar({ low, high }) {
  const [least, most] = BAR_PERCENT, bar = box("reach"), zero = box("zero");
  const place = (percent) => 100 * Math.min(Math.max((percent - least) / (most - least), 0), 1);
  Object.assign(bar.style, { left: `${place(low)}%`, right: `${100 - place(high)}%` });
  zero.style.left = `${place(0)}%`;
  return box("bar interval-bar", bar, zero);
}

function familiesPanel({ families, recent_pieces }, { loss, part }) {
  const title = `How sure it is${part}`;
  if (!families.length) return panel(title, "", text("empty", "The controller has not advised any family of broadsided slabs lately."));
  const header = ["Product family", "Latest slab", "Verdict", "Saving, right of the line", "Saving, %", `${loss} without advice, m²`, "Pieces"];
  const rows = families.map((family) => [
    sentence(family.name),
    pieceLink(family),
    CERTAINTIES[family.certainty],
    family.saving_percent ? intervalBar(family.saving_percent) : html("small", {}, sentence(family.reason)),
    family.saving_percent ? withMargin(family.saving_percent) : figure(null),
    withMargin(family.own_crop_mm2, squareMetres),
    figure(family.pieces),
  ]);
  return panel(title, `Families among the latest ${figure(recent_pieces)} pieces, newest first`,
    table(header, rows, { firstFigure: 4, classes: "wrapping" }),
    text("quiet", "These are the controller's own beliefs, and no proof. Each is of the advice that the family's latest slab would get now."));
}

function trialsPanel({ trials, learning }, { pass, part }) {
  const title = `What it is trying${part}`;
  const why = learning === "off" ? "Learning is off, so it makes no trials." : "No trial has been sent to the mill lately.";
  if (!trials.length) return panel(title, "", text("empty", why));
  const rows = trials.map((trial) => [
    pieceLink(trial),
    html("time", {}, dateAndTime(trial.created_at)),
    sentence(trial.family),
    outcomeOf(trial),
    ...settingsOf(pass).map(([key, , digits]) => `${figure(trial.own[key], digits)} → ${figure(trial.proposed[key], digits)}`),
  ]);
  const header = ["Piece", "Announced", "Product family", "Settings", ...settingsOf(pass).map(([, name]) => name.split(" ")[1])];
  return panel(title, "The mill's own → the trial, in mm",
    table(header, rows, { firstFigure: 4, classes: "wrapping" }),
    text("quiet", "A trial is nudged away from the best known settings, inside the limits, to learn what they do."));
}
