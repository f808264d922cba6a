// A piece's widths from its tail to its head: as measured after each stand, and as predicted.

import { chart, legend, span } from "./charts.js";
import { text } from "./elements.js";

export function widthsChart({ intermediate_mm, predicted, finished_mm }, classes) {
  const points = (widths) => widths?.map((mm, station) => [(100 * station) / (widths.length - 1), mm]);
  const lines = [
    ["band", "90% band", predicted && [...points(predicted.high_mm), ...points(predicted.low_mm).reverse()]],
    ["other", "After roughing", points(intermediate_mm)],
    ["predicted", "Predicted", points(predicted?.widths_mm)],
    ["edge", "Finished", points(finished_mm)],
  ].filter(([, , known]) => known);
  if (!lines.length) return text("empty", "Its widths were not measured.");
  return [
    chart({
      x: { range: [0, 100], title: "From the tail's shear line to the head's, %" },
      y: { range: span(lines.flatMap(([, , known]) => known.map(([, mm]) => mm))), title: "Width, mm" },
      marks: lines.map(([kind, , known]) => ({ kind, points: known })),
      classes,
    }),
    legend(Object.fromEntries(lines.slice().reverse().map(([kind, label]) => [kind, label]))),
  ];
}
