// A piece's settings for one pass: the mill's own, the proposed and the applied, as figures and as curves.

import { chart, legend, span } from "./charts.js";
import { table, text } from "./elements.js";
import { figure, sentence } from "./words.js";

const PASSES = {
  sizing: { suffix: "s", along: "Along the slab, mm" },
  broadsiding: { suffix: "b", along: "Across the plate, mm" },
};
const ADDITIONS = { centre_dip: "Centre dip", added_at_ends: "At ends", unused: "Unused" };

/** Each of a pass's settings as [key, name, digits]. A name ends in its symbol, such as Dh_b. */
export const settingsOf = (pass, addition) => [
  ["plateau_mm", "Plateau L1", 0],
  ["ramp_mm", "Ramp L2", 0],
  ["height_mm", "Height Dh", 2],
  ["addition_mm", `${ADDITIONS[addition] ?? "Addition"} G`, 2],
].map(([key, name, digits]) => [key, `${name}_${PASSES[pass].suffix}`, digits]);

const LAPSES = {
  withdrawn: "The advice was withdrawn, which leaves the mill its own settings.",
  expired: "The advice expired, which leaves the mill its own settings.",
};

export function settingsReason({ outcome, code, reason, advice_reason, unadvised }) {
  if (unadvised) return null;
  if (outcome !== code && LAPSES[outcome]) return text("quiet", LAPSES[outcome]);
  return text("quiet", sentence(outcome === "shadow" ? `${reason}: ${advice_reason}` : reason));
}

export function settingsFigures({ profiled_pass, own, proposed, applied, code, outcome, addition, unadvised }) {
  if (unadvised) return text("empty", `It gets no settings: ${unadvised}.`);
  if (!code && !applied) return text("empty", `Level 2 has not asked for its ${profiled_pass} settings.`);
  const sent = outcome === "recommended" ? "Proposed" : sentence(outcome);
  const proposal = code === "recommended" ? sent : proposed ? "Not sent" : "Advice";
  const sets = [["other", "Mill's own", own], ["main", proposal, proposed], ["applied", "Applied", applied]];
  const known = sets.filter(([, , set]) => set?.curve.length);
  const rows = settingsOf(profiled_pass, addition).map(([key, name, digits]) => [
    name,
    ...sets.map(([, , set]) => figure(set?.[key], digits)),
  ]);
  const points = known.flatMap(([, , set]) => set.curve);
  return [
    table(["mm", ...sets.map(([, name]) => name)], rows, { firstFigure: 1 }),
    points.length > 0 && chart({
      x: { range: [0, points.at(-1)[0]], title: PASSES[profiled_pass].along },
      y: { range: span([0, ...points.map(([, mm]) => mm)]), title: "Extra thickness, mm" },
      marks: known.map(([kind, , set]) => ({ kind, points: set.curve })),
      classes: "low",
    }),
    legend(Object.fromEntries(known.map(([kind, name]) => [kind, name]))),
  ];
}
