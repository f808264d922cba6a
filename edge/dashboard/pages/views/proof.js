// Proof: the saving against the slabs that were held out at random.

import { chart, span } from "../parts/charts.js";
import { bars, box, facts, html, panel, table, text } from "../parts/elements.js";
import { periodPage } from "../parts/loader.js";
import { figure } from "../parts/words.js";

const METHOD = [
  "Before the model is asked, chance decides whether a slab gets advice or stays on the mill's own table.",
  "Each slab counts as it was drawn, even if the model declined or the mill rolled something else.",
  "The held-out plates show what the advised ones would have lost, allowing for the sizes rolled.",
  "Crop is the steel beyond the shear line at both ends, within the side trim.",
  "Fix the period before you look. Trying periods until one looks good spoils the interval.",
];

const BESIDE_THE_DEMO =
  "The demo's terminal gives the true saving, since the simulator also rolls each slab on the mill's table. No real mill can, " +
  "so this page estimates it from the few held-out plates. The terminal's first figure is by area; this one is by weight, in " +
  "which thick plates count for more. Compare the terminal's figure by weight with the interval, which holds it 19 times in 20.";

const list = (lines) => html("ul", {}, lines.map((line) => html("li", {}, line)));

export const proofPage = (signal) => periodPage("proof", "All", build, signal);

function build(proof) {
  const groups = [["Advised", proof.advised], ["Held out", proof.held_out]];
  const header = ["Drawn as", "Slabs", "Measured", "Rolled with the advice", "Mean crop, kg"];
  const rows = groups.map(([name, group]) =>
    [name, figure(group.drawn), figure(group.measured), figure(group.followed), figure(group.mean_crop_kg, 1)]);
  const progress = groups.map(([label, group]) => ({ label, count: group.measured }));
  const worrying = ["loss", "doubtful"].includes(proof.verdict);
  return [
    proof.limit && text("quiet", proof.limit),
    panel("The saving", proof.simulated && "Simulated plates: this says nothing about a real mill",
      text(`statement ${worrying ? "notice" : ""}`, proof.statement),
      proof.percent && estimate(proof),
      proof.percent && proof.simulated && text("quiet", BESIDE_THE_DEMO),
      proof.verdict === "too_few" && bars(progress, proof.least_plates, (count) => `${count} of ${proof.least_plates}`)),
    box("columns",
      panel("The two groups", "Means are not adjusted for product mix", table(header, rows, { firstFigure: 1 }), list(proof.notes)),
      panel("Method", "", list(METHOD))),
  ];
}

function estimate({ percent, tonnes, table_crop_kg, advised }) {
  const fact = (label, { estimate, low, high }, digits, unit) =>
    [label, figure(estimate, digits, unit), `95% interval: ${figure(low, digits)} to ${figure(high, digits, unit)}`];
  const plates = [
    { label: "On the mill's table (estimated)", count: table_crop_kg.estimate },
    { label: "As rolled (measured)", count: advised.mean_crop_kg },
  ];
  return box("columns result",
    box("stack",
      facts([fact("Crop saved, by weight", percent, 1, "%"), fact(`Steel saved on ${figure(advised.measured)} plates`, tonnes, 2, "t")], "large"),
      text("quiet", "Crop of the mean advised plate"),
      bars(plates, Math.max(...plates.map((each) => each.count)), (kg) => figure(kg, 1, "kg"))),
    chart({
      x: { range: span([-5, 5, percent.low, percent.high]), title: "Crop saved, %, with its 95% interval. At 0 nothing is saved." },
      y: { range: [-1, 1] },
      marks: [
        { kind: "reference", points: [[0, -1], [0, 1]] },
        { kind: "interval", points: [[percent.low, 0], [percent.high, 0]] },
        { kind: "estimate", points: [[percent.estimate, 0]], dots: (value) => figure(value, 1, "%") },
      ],
      classes: "end",
    }));
}
