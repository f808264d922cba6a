// Proof: the saving against the slabs that were held out at random, and the allowances that could be cut.

import { allowancesPanel } from "../parts/allowances.js";
import { chart, span } from "../parts/charts.js";
import { bars, box, facts, list, panel, table, text } from "../parts/elements.js";
import { periodPage } from "../parts/loader.js";
import { get } from "../parts/server.js";
import { figure } from "../parts/words.js";

const METHOD = [
  "Before the model is asked, chance decides whether a slab gets advice or stays on the mill's own table.",
  "Each slab counts as it was drawn, even if the model declined or the mill rolled something else.",
  "The held-out plates show what the advised ones would have lost, allowing for the sizes rolled.",
  "Crop is the steel beyond the shear line at both ends, within the side trim.",
  "Fix the period before you look. Trying periods until one looks good spoils the interval.",
];
const METHOD_FOR_SIDES = [
  "Side loss is the mean width less the least, over the length between the shear lines. It needs the plate's whole outline.",
  "One draw covers both profiles, so each saving is that of both together. Ends and sides together count only plates that have both figures.",
];

const BESIDE_THE_DEMO =
  "The demo's terminal gives the true saving, since the simulator also rolls each slab on the mill's table. No real mill can, " +
  "so this page estimates it from the few held-out plates. The terminal's first figure is by area; this one is by weight, in " +
  "which thick plates count for more. Compare the terminal's figure by weight with the interval, which holds it 19 times in 20.";

async function load(period) {
  const [proof, allowances] = await Promise.all(["proof", "allowances"].map((path) => get(path, period)));
  // A period that ends now moves on by the second. Kept to the minute, it leaves the page alone while nothing changes.
  return { proof, allowances, period: { ...period, since: period.since && 60 * Math.floor(period.since / 60) } };
}

export const proofPage = (signal) => periodPage(load, "All", build, signal);

function build({ proof, allowances, period }) {
  const { sides, together } = proof, parts = sides ? [["Ends", proof], ["Sides", sides], ["Together", together]] : [["", proof]];
  const header = [sides && "Loss", "Drawn as", "Slabs", "Measured", "Rolled with the advice", `Mean ${sides ? "loss" : "crop"}, kg`].filter(Boolean);
  const rows = parts.flatMap(([part, each]) => groupsOf(each).map(([name, group]) =>
    [part, name, figure(group.drawn), figure(group.measured), figure(group.followed), figure(group.mean_crop_kg, 1)].filter(Boolean)));
  return [
    proof.limit && text("quiet", proof.limit),
    sides
      ? [savingPanel("The saving", "Crop and side loss", together), box("columns", savingPanel("At the ends", "Crop", proof, true), savingPanel("At the sides", "Side loss", sides, true))]
      : savingPanel("The saving", "Crop", proof),
    allowancesPanel(allowances, period),
    box("columns",
      panel("The two groups", "Means are not adjusted for product mix", table(header, rows, { firstFigure: header.length - 4, classes: "wrapping" }), list(proof.notes_on_all)),
      panel("Method", "", list([...METHOD, ...(sides ? METHOD_FOR_SIDES : [])]))),
  ];
}

const groupsOf = ({ advised, held_out }) => [["Advised", advised], ["Held out", held_out]];

function savingPanel(title, loss, proof, isPart = false) {
  const progress = groupsOf(proof).map(([label, group]) => ({ label, count: group.measured }));
  const worrying = ["loss", "doubtful"].includes(proof.verdict), simulated = proof.simulated && !isPart;
  return panel(title, simulated && "Simulated plates: this says nothing about a real mill",
    text(`${isPart ? "" : "statement"} ${worrying ? "notice" : ""}`, proof.statement),
    proof.percent && (isPart ? savings(loss, proof) : estimate(loss, proof)),
    proof.percent && simulated && text("quiet", BESIDE_THE_DEMO),
    proof.verdict === "too_few" && bars(progress, proof.least_plates, (count) => `${count} of ${proof.least_plates}`));
}

function savings(loss, { percent, tonnes, table_crop_kg, advised }) {
  const fact = (label, { estimate, low, high }, digits, unit) =>
    [label, figure(estimate, digits, unit), `95% interval: ${figure(low, digits)} to ${figure(high, digits, unit)}`];
  const plates = [
    { label: "On the mill's table (estimated)", count: table_crop_kg.estimate },
    { label: "As rolled (measured)", count: advised.mean_crop_kg },
  ];
  return box("stack",
    facts([fact(`${loss} saved, by weight`, percent, 1, "%"), fact(`Steel saved on ${figure(advised.measured)} plates`, tonnes, 2, "t")], "large"),
    text("quiet", `${loss} of the mean advised plate`),
    bars(plates, Math.max(...plates.map((each) => each.count)), (kg) => figure(kg, 1, "kg")));
}

function estimate(loss, proof) {
  const { percent } = proof;
  return box("columns result",
    savings(loss, proof),
    chart({
      x: { range: span([-5, 5, percent.low, percent.high]), title: `${loss} saved, %, with its 95% interval. At 0 nothing is saved.` },
      y: { range: [-1, 1] },
      marks: [
        { kind: "reference", points: [[0, -1], [0, 1]] },
        { kind: "interval", points: [[percent.low, 0], [percent.high, 0]] },
        { kind: "estimate", points: [[percent.estimate, 0]], dots: (value) => figure(value, 1, "%") },
      ],
      classes: "end",
    }));
}
