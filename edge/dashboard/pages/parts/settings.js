// A piece's settings: the mill's own, the proposed and the applied, as figures and as curves.

import { chart, legend, span } from "./charts.js";
import { table, text } from "./elements.js";
import { figure, sentence } from "./words.js";

export const SETTINGS = [
  ["plateau_mm", "Plateau L1_b", 0],
  ["ramp_mm", "Ramp L2_b", 0],
  ["height_mm", "Height Dh_b", 2],
  ["addition_mm", "Addition G_b", 2],
];
const ADDITIONS = { centre_dip: "Centre dip G_b", added_at_ends: "At ends G_b", unused: "Unused G_b" };
const LAPSES = {
  withdrawn: "The advice was withdrawn, which leaves the mill its own settings.",
  expired: "The advice expired, which leaves the mill its own settings.",
};

export function settingsReason({ outcome, code, reason, advice_reason, unadvised }) {
  if (unadvised) return null;
  if (outcome !== code && LAPSES[outcome]) return text("quiet", LAPSES[outcome]);
  return text("quiet", sentence(outcome === "shadow" ? `${reason}: ${advice_reason}` : reason));
}

export function settingsFigures({ own, proposed, applied, code, outcome, addition, unadvised }) {
  if (unadvised) return text("empty", `It gets no settings: ${unadvised}.`);
  const sent = outcome === "recommended" ? "Proposed" : sentence(outcome);
  const proposal = code === "recommended" ? sent : proposed ? "Not sent" : "Advice";
  const sets = [["other", "Mill's own", own], ["main", proposal, proposed], ["applied", "Applied", applied]];
  const known = sets.filter(([, , set]) => set?.curve.length);
  const rows = SETTINGS.map(([key, name, digits]) => [
    (key === "addition_mm" && ADDITIONS[addition]) || name,
    ...sets.map(([, , set]) => figure(set?.[key], digits)),
  ]);
  const points = known.flatMap(([, , set]) => set.curve);
  return [
    table(["mm", ...sets.map(([, name]) => name)], rows, { firstFigure: 1 }),
    points.length > 0 && chart({
      x: { range: [0, points.at(-1)[0]], title: "Across the plate, mm" },
      y: { range: span([0, ...points.map(([, mm]) => mm)]), title: "Extra thickness, mm" },
      marks: known.map(([kind, , set]) => ({ kind, points: set.curve })),
      classes: "low",
    }),
    legend(Object.fromEntries(known.map(([kind, name]) => [kind, name]))),
  ];
}
