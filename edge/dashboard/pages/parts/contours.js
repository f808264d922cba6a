// One end of a plate, seen from above: the steel, its shear line and its crop, with the prediction over it.

import { chart, legend } from "./charts.js";
import { text } from "./elements.js";
import { figure } from "./words.js";

const BODY_SHARE = 0.2; // how much of the plate behind the shear line is drawn, for each unit of crop

/** The longest reach of any of a piece's contours, so that all its ends can share one scale. */
function reachOf(piece) {
  const ends = Object.values(piece.ends);
  const contours = ends.flatMap((end) => [end.intermediate?.contour_mm, end.finished?.contour_mm, end.predicted?.high_mm]);
  return 1.08 * Math.max(20, ...contours.flatMap((contour) => contour ?? []));
}

export function contourChart(piece, measured, predicted, { toScale, classes, name }) {
  const width = measured?.width_mm ?? piece.plate_width_mm, reach = reachOf(piece);
  if (!measured && !predicted) return text("empty", "Not measured");
  const half = width / 2 - (measured?.trim_mm ?? piece.trim_mm), back = -BODY_SHARE * (toScale ? Math.max(reach, half / 2) : reach);
  const lanes = (contour) => contour.map((mm, lane) => [half * ((2 * lane) / (contour.length - 1) - 1), mm]);
  const shear = [[-half, 0], [half, 0]];
  return chart({
    x: { range: [-width / 2, width / 2], title: "Across the plate (y), mm" },
    y: { range: [back, reach], title: `${name ? `${name}: past` : "Past"} the shear line, mm${toScale ? "" : " (magnified)"}` },
    marks: [
      { kind: "body", points: [...shear, [half, back], [-half, back]] },
      measured && { kind: "crop", points: [shear[0], ...lanes(measured.contour_mm), shear[1]] },
      predicted && { kind: "band", points: [...lanes(predicted.high_mm), ...lanes(predicted.low_mm).reverse()] },
      { kind: "shear", points: shear },
      predicted && measured && !toScale && { kind: "symmetric", points: lanes(measured.symmetric_mm) },
      measured && { kind: "edge", points: lanes(measured.contour_mm) },
      predicted && { kind: "predicted", points: lanes(predicted.contour_mm) },
    ],
    toScale,
    classes,
  });
}

/** A notice for an end that is far off its width. */
export function widthNotice(name, measured) {
  if (!measured?.off_width) return null;
  const { width_mm, expected_width_mm } = measured, offMm = width_mm - expected_width_mm;
  const off = `${figure(Math.abs(offMm), 0, "mm")} too ${offMm > 0 ? "wide" : "narrow"}`;
  return text("notice", `${name} is ${off}: ${figure(width_mm, 0, "mm")}, where Level 2 expected ${figure(expected_width_mm, 0, "mm")}.`);
}

export const contourLegend = (toScale, piece) => legend({
  edge: "Measured",
  ...(piece.forecast_model && {
    symmetric: !toScale && "Made symmetric",
    predicted: toScale ? "Predicted (symmetric)" : "Predicted",
    band: "90% band",
  }),
  crop: "Crop",
  shear: "Shear line",
});
