// The whole plate from above, with its outline and cuts, over charts of its width and its centre line.

import { chart, legend, span } from "./charts.js";
import { box, facts, html, panel, svg, text } from "./elements.js";
import { figure, squareMetres } from "./words.js";

const PICTURE_MARGIN_MM = 200; // by which the picture reaches beyond each tip

export function wholePlate(title, plate) {
  if (!plate) return null;
  if (!plate.hot) return panel(title, "", text("notice", `The outline is refused: ${plate.reason}.`));
  const { hot, cuts } = plate;
  const along = { range: [-PICTURE_MARGIN_MM / 1000, (hot.length_mm + PICTURE_MARGIN_MM) / 1000], title: "From the tip of the tail, m" };
  return panel(title, legend({ outline: "Outline", cut: cuts && "The order and its cuts" }),
    facts(shapeFacts(plate)),
    cuts && cutPlan(plate),
    topView(title, plate),
    stationChart(along, "Width, mm", hot, hot.widths_mm, hot.width_uncertainty_mm, plate.expected_width_mm),
    stationChart(along, "Centre line, mm to the left of its chord", hot, hot.centres_mm, hot.camber_uncertainty_mm, 0),
    text("quiet", "The charts are hot, and their bands show the uncertainty. The thin line under Width is Level 2's width."));
}

const within = (value, uncertainty, digits) => `${figure(value, digits)} ± ${figure(uncertainty, digits)}`;

function shapeFacts({ hot, cold }) {
  const both = (label, show) => [label, show(hot), `${show(cold)} cold`];
  return [
    both("Length, mm", (shape) => within(shape.length_mm, shape.length_uncertainty_mm, 0)),
    both("Mean width, mm", (shape) => within(shape.width_mm, shape.width_uncertainty_mm, 1)),
    both("Camber to the left, mm", (shape) => within(shape.camber_mm, shape.camber_uncertainty_mm, 1)),
    both("Largest rectangle, mm", (shape) => `${figure(shape.rectangle_width_mm)} × ${figure(shape.rectangle_length_mm)}`),
    ["Side loss, m²", `${squareMetres(hot.side_loss_mm2)} ± ${squareMetres(hot.side_loss_uncertainty_mm2)}`],
    ["Yield, %", within(100 * hot.yield_share, 100 * hot.yield_uncertainty, 2)],
  ];
}

function cutPlan({ cuts, verdict }) {
  const across = [cuts.head_mm, ...cuts.dividing_mm, cuts.tail_mm].map((mm) => figure(mm)).join("; ");
  const margins = `${within(cuts.length_margin_mm, cuts.length_uncertainty_mm, 0)} mm in length and `
    + `${within(cuts.width_margin_mm, cuts.width_uncertainty_mm, 1)} mm in width`;
  return text(cuts.fit === "fits" ? "" : "notice", [
    html("strong", {}, `${verdict}.`),
    ` Its margins are ${margins}. Cut the cold plate across at ${across} mm, and its sides at `,
    `${figure(cuts.right_mm, 1)} and ${figure(cuts.left_mm, 1)} mm, turned by ${figure(cuts.angle_deg, 3)}°.`,
  ]);
}

function topView(title, { hot, outline_mm, ordered_mm, picture }) {
  const width = hot.length_mm + 2 * PICTURE_MARGIN_MM, half = Math.max(...outline_mm.map(([, y]) => Math.abs(y))) + 150;
  const polygon = (kind, points) => svg("path", { class: kind, d: `M${points.map(([x, y]) => `${x} ${-y}`).join("L")}Z` });
  // The picture's box is far taller than it, so that its width sets its scale.
  const photo = svg("image", { href: picture, x: -PICTURE_MARGIN_MM, y: -width, width, height: 2 * width, onerror: () => photo.remove() });
  const frame = { x: -PICTURE_MARGIN_MM, y: -half, width, height: 2 * half };
  return box("top-view", svg("svg", { role: "img", "aria-label": `${title}, with its head to the right`, viewBox: Object.values(frame).join(" ") },
    svg("rect", frame), photo, polygon("outline", outline_mm), ordered_mm.map((corners) => polygon("cut", corners))));
}

function stationChart(x, title, { shear_lines_mm: [first, last] }, values, uncertainty, level) {
  const points = (offset) => values.map((mm, station) => [(first + ((last - first) * station) / (values.length - 1)) / 1000, mm + offset]);
  const band = [...points(uncertainty), ...points(-uncertainty).reverse()];
  return chart({
    x,
    y: { range: span([level, ...band.map(([, mm]) => mm)]), title },
    marks: [{ kind: "reference", points: x.range.map((at) => [at, level]) }, { kind: "band", points: band }, { kind: "edge", points: points(0) }],
    classes: "end",
  });
}
