// The allowances that each product family is given and needs, and the steel that cutting them frees.

import { box, html, list, panel, table, text } from "./elements.js";
import { address } from "./server.js";
import { figure, sentence } from "./words.js";

const FIGURES = ["given", "needed", "enough", "cut"];
const DOWNLOADS = { csv: "CSV", xlsx: "Excel" };

export function allowancesPanel({ statement, notes, families, simulated }, period) {
  const header = [
    "Product family", "Verdict", "Measured", "Short",
    ...[["Length", "%"], ["Width", "mm"]].flatMap(([size, unit]) => FIGURES.map((name) => `${size} ${name}, ${unit}`)),
    "Slab lighter, %", "Freed, t a year",
  ];
  const rows = families.map((family) => [
    sentence(family.name),
    html("small", {}, family.statement),
    figure(family.measured),
    figure(family.missed),
    ...sizeCells(family.length_percent, 2),
    ...sizeCells(family.width_mm, 0),
    figure(family.lighter_percent, 2),
    figure(family.tonnes_a_year),
  ]);
  const links = Object.entries(DOWNLOADS).map(([ending, label]) => html("a", { href: address(`allowances.${ending}`, period), download: "" }, label));
  return panel("Allowances", simulated && "Simulated plates: this says nothing about a real mill",
    text("statement", statement),
    families.length > 0 && [
      table(header, rows, { firstFigure: 2, classes: "wrapping allowances" }),
      text("quiet", "Needed gives the median plate's need, and then the greatest. Short plates did not make their order."),
      box("buttons", "The table for slab designers:", links),
      list(notes),
    ]);
}

const sizeCells = ({ given, median_need, greatest_need, enough, cut }, digits) => [
  figure(given, digits),
  median_need == null ? figure(null) : `${figure(median_need, digits)} / ${figure(greatest_need, digits)}`,
  figure(enough, digits),
  cut == null ? figure(null) : html("strong", {}, cut < 0 ? `add ${figure(-cut, digits)}` : figure(cut, digits)),
];
