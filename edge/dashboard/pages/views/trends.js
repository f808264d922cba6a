// Trends: crop, side loss, prediction error, symmetry, the whole plate and refusals over a period.

import { chart, legend, span, timeTicks } from "../parts/charts.js";
import { bars, box, facts, panel, text } from "../parts/elements.js";
import { periodPage } from "../parts/loader.js";
import { get } from "../parts/server.js";
import { dateAndTime, duration, figure, squareMetres } from "../parts/words.js";

export const trendsPage = (signal) => periodPage((period) => get("trends", period), "8 h", build, signal);

function build(trends) {
  const { means } = trends, hasSizing = trends.sizing_setups.length > 0;
  const byAdvice = (name) => ({
    main: [`advised_${name}`, "With the advice"],
    other: [`other_${name}`, "Other settings"],
    apart: [`unprofiled_${name}`, "Not broadsided"],
  });
  const ends = { main: ["head_symmetry", "Head"], other: ["tail_symmetry", "Tail"] };
  const counts = (list, otherwise) => (list.length ? bars(list, list[0].count) : text("empty", otherwise));
  return [
    trends.limit && text("quiet", trends.limit),
    box("panel", facts([
      ["Pieces", figure(trends.pieces), `${figure(trends.measured)} measured at both ends`],
      ["Crop", figure(trends.crop_tonnes, 2, "t"), "of the measured plates"],
      ["Mean crop", figure(means.crop_kg, 1, "kg"), `${squareMetres(means.area_mm2)} m² a plate`],
      hasSizing && ["Side loss", figure(trends.side_tonnes, 2, "t"), `${figure(means.side_kg, 1, "kg")} a plate`],
      ["Prediction error", figure(means.prediction_error_mm, 1, "mm"), "mean over the lanes"],
      ["Symmetry", `${figure(means.head_symmetry, 2)} / ${figure(means.tail_symmetry, 2)}`, "head / tail; 1 is even"],
      ["Yield", figure(means.yield_percent, 2, "%"), `mean of ${figure(trends.outlined)} whole outlines`],
    ], "large")),
    box("columns three",
      trendPanel(trends, "Crop area", "m² a plate", byAdvice("area_mm2"), { scale: 1e-6 }),
      trendPanel(trends, "Crop weight", "kg a plate", byAdvice("crop_kg")),
      panel("Answers to the mill", hasSizing ? "Slabs, for broadsiding" : "Slabs", counts(trends.setups, "No slab was announced.")),
      hasSizing && [
        trendPanel(trends, "Side loss", "kg a plate, from uneven width", byAdvice("side_kg")),
        trendPanel(trends, "Width prediction error", "mm", { main: ["width_prediction_error_mm", "Mean along the plate"] }),
        panel("Answers for sizing", "Slabs", counts(trends.sizing_setups)),
      ],
      trendPanel(trends, "Prediction error", "mm", { main: ["prediction_error_mm", "Both ends"] }),
      trendPanel(trends, "Symmetry", "Crop on the +y side over that on the -y side", ends, { level: 1, room: 0.2 }),
      panel("Refused ends", "Counted in whole hours", counts(trends.refusals, "No end was refused.")),
      trendPanel(trends, "Yield", "%", { main: ["yield_percent", "Largest rectangle, less the trim"] }, { level: 100 }),
      trendPanel(trends, "Width error", "mm", { main: ["width_error_mm", "Mean width, less Level 2's"] }),
      trendPanel(trends, "Camber", "mm", { main: ["camber_mm", "To the left"], other: ["camber_size_mm", "To either side"] })),
  ];
}

/** `lines` gives each kind of mark its series and its label. The axis always takes in `level`, and `room` either side of it. */
function trendPanel({ times_at, step_s, series, means }, title, unit, lines, { scale = 1, level = 0, room = 0 } = {}) {
  const shown = Object.entries(lines).filter(([, [name]]) => means[name] != null);
  const marks = shown.map(([kind, [name, label]]) => ({
    kind,
    points: series[name].map((value, index) => [times_at[index] + step_s / 2, value == null ? null : value * scale]),
    dots: (at, value) => `${label}, from ${dateAndTime(at - step_s / 2)}: ${value.toPrecision(4)}`,
  }));
  const values = marks.flatMap((mark) => mark.points.map(([, value]) => value));
  if (!shown.length) return panel(title, "", text("empty", "Nothing was measured in this period."));
  const range = [times_at[0], times_at.at(-1) + step_s];
  return panel(title, `Means over ${duration(step_s)}`,
    chart({
      x: { range, ticks: timeTicks },
      y: { range: span([level - room, level + room, ...values]), title: unit },
      marks: [{ kind: "reference", points: range.map((at) => [at, level]) }, ...marks],
      classes: "tall",
    }),
    legend(Object.fromEntries(shown.map(([kind, [, label]]) => [kind, label]))));
}
