// Piece: find one, and see everything that is known of it.

import { noteInAddress, pieceLink, readAddress } from "../parts/address.js";
import { contourChart, contourLegend, widthNotice } from "../parts/contours.js";
import { box, button, facts, fill, html, panel, table, text } from "../parts/elements.js";
import { loader } from "../parts/loader.js";
import { periodPicker } from "../parts/period.js";
import { wholePlate } from "../parts/plate.js";
import { get } from "../parts/server.js";
import { settingsFigures, settingsReason } from "../parts/settings.js";
import { widthsChart } from "../parts/widths.js";
import * as words from "../parts/words.js";

const { figure, named, squareMetres } = words;
const ROUTES = { broadsided: "Broadsided", straight: "Straight", cross: "Cross-rolled" };

export function piecePage(signal) {
  let toScale = true, shownRow = null;
  const typed = () => {
    noteInAddress({ find: field.value });
    found.reload();
  };
  const field = html("input", { type: "search", maxlength: 32, oninput: typed });
  const period = periodPicker(null, () => found.restart());
  const scales = (wanted) => {
    toScale = wanted;
    detail.reload();
  };

  async function search() {
    const listed = await get("pieces", { piece_id: field.value, ...period.query() });
    return { ...listed, shownRow, query: readAddress().query };
  }

  async function loadPiece() {
    const { name, query } = readAddress();
    const { pieces } = name ? await get("pieces", { named: name }) : { pieces: [] };
    const row = pieces.find(({ id }) => !query.row || String(id) === query.row)?.id;
    if (row !== shownRow) {
      shownRow = row;
      found.reload();
    }
    return { name, piece: row && (await get(`pieces/${row}`)), others: pieces.filter(({ id }) => id !== row), toScale };
  }

  const follow = () => {
    field.value = readAddress().query.find ?? "";
    period.open();
  };
  follow();
  const found = loader(search, foundList, signal), detail = loader(loadPiece, (shown) => pieceDetail(shown, scales), signal);
  const finder = panel("Find a piece", "", html("label", {}, "Piece id, or a part of it", field), period, found);
  const node = box("columns with-list", finder, detail);
  node.open = () => {
    follow();
    found.reload();
    detail.restart();
  };
  return node;
}

function foundList({ pieces, more, shownRow, query }) {
  if (!pieces.length) return text("empty", query.find || query.from || query.until ? "No piece matches." : "The history holds no piece yet.");
  const rows = pieces.map((piece) => [
    pieceLink(piece, query),
    html("time", {}, words.dateAndTime(piece.created_at).slice(0, 16)),
    figure(piece.crop_kg, 1),
  ]);
  const rowClass = (index) => pieces[index].id === shownRow && "chosen";
  return [
    table(["Piece", "Announced", "Crop, kg"], rows, { firstFigure: 2, rowClass, classes: "wrapping" }),
    more && text("quiet", `Only the first ${pieces.length} are listed. Narrow the search.`),
  ];
}

function pieceDetail({ name, piece, others, toScale }, scales) {
  const namesakes = others.length > 0 && text("notice", [
    "Other pieces have had this id: ",
    others.map((other, index) => [index > 0 && ", ", pieceLink(other), ` of ${words.dateAndTime(other.created_at)}`]),
  ]);
  const missing = others.length ? `This ${name} is not in the history.` : `The history has no piece with the id ${name}.`;
  if (!piece) return panel("Piece", "", text("empty", name ? missing : "Choose a piece from the list."), namesakes);
  const { settings, sizing } = piece;
  const choices = [["To scale", true], ["Magnified", false]].map(([label, value]) =>
    button(label, () => scales(value), { "aria-pressed": String(value === toScale) }));
  const ends = Object.entries(piece.ends).map(([name, end]) => endColumn(piece, name, end, toScale));
  const seen = panel("Frames", "The clearest of each end", frames(piece.sightings));
  return [
    namesakes,
    summary(piece),
    wholePlate("The finished plate", piece.plates.finishing),
    panel("Contours", box("buttons", contourLegend(toScale, piece), choices), box("columns ends", ends)),
    sizing && panel("Widths", "Hot, as the piece lay after roughing", widthsChart(piece.widths, "")),
    wholePlate("The slab after roughing", piece.plates.roughing),
    sizing
      ? [box("columns", settingsPanel("Sizing settings", sizing), settingsPanel("Broadsiding settings", settings)), seen]
      : box("columns wider-left", seen, settingsPanel("Settings", settings)),
  ];
}

function settingsPanel(title, settings) {
  const origin = settings.code && `${words.outcomeOf(settings)}, set ${settings.sequence}, ${words.MODES[settings.mode]}`;
  return panel(title, origin, settingsReason(settings), settingsFigures(settings));
}

const loss = (mm2, kg) => (mm2 == null ? words.UNKNOWN : `${squareMetres(mm2, "m²")}, ${figure(kg, 1, "kg")}`);

function summary(piece) {
  const { slab, settings, sizing } = piece;
  const notices = [
    piece.doubt && `Level 2 contradicted itself: ${piece.doubt}.`,
    piece.unfamiliar && `The prediction lies outside the model's history: ${piece.unfamiliar}.`,
    sizing?.followed === false && "The mill did not roll the recommended sizing settings.",
    settings.followed === false && `The mill did not roll the recommended ${sizing ? "broadsiding " : ""}settings.`,
  ];
  const state = `${piece.stage === "announced" ? "Not yet rolled" : named(piece.stage)}. Announced ${words.dateAndTime(piece.created_at)}`;
  const turn = piece.turned_deg ? `. Turned ${piece.turned_deg}° after roughing` : "";
  return box("panel",
    box("heading", html("h1", {}, piece.piece_id), html("small", {}, state + turn)),
    facts([
      slab && ["Slab, mm", [slab.thickness_mm, slab.width_mm, slab.length_mm].map((mm) => figure(mm)).join(" × ")],
      ["Plate, mm", words.plateSize(piece)],
      ...orderFacts(piece),
      ["Crop", loss(piece.area_mm2, piece.crop_kg)],
      sizing && ["Side loss from uneven width", loss(piece.side_mm2, piece.side_kg)],
      ...(settings.unadvised ? [] : modelFacts(piece)),
    ]),
    notices.filter(Boolean).map((notice) => text("notice", notice)),
    Object.entries(piece.ends).map(([name, end]) => [
      widthNotice(`The ${name} after roughing`, end.intermediate),
      widthNotice(`The ${name} after finishing`, end.finished),
    ]));
}

function orderFacts({ order, route, trim_mm }) {
  const ordered = [order.ordered_width_mm, order.ordered_length_mm];
  return [
    ordered.some(Boolean) && ["Ordered, mm", [ordered.map((mm) => figure(mm)).join(" × "), ...order.further_lengths_mm.map((mm) => figure(mm))].join(" + ")],
    order.grade && ["Grade", order.grade],
    order.temperature_c && ["Furnace", figure(order.temperature_c, 0, "°C")],
    route && ["Route", ROUTES[route], !order.route && "inferred"],
    order.broadsiding_thickness_mm && ["Broadsided to", figure(order.broadsiding_thickness_mm, 1, "mm")],
    ["Side trim", trim_mm ? figure(trim_mm, 0, "mm") : "Mill edge", order.trim_mm == null && "the default"],
  ];
}

function modelFacts({ predicted_area_mm2, prediction_error_mm, width_prediction_error_mm, settings, sizing, forecast_model }) {
  return [
    ["Predicted crop", squareMetres(predicted_area_mm2, "m²")],
    ["Prediction error", figure(prediction_error_mm, 1, "mm")],
    sizing && ["Width prediction error", figure(width_prediction_error_mm, 1, "mm")],
    ["Model", settings.model ?? sizing?.model ?? "None"],
    forecast_model && forecast_model !== settings.model && ["Predicted by", forecast_model],
  ];
}

function endColumn(piece, name, { intermediate, predicted, finished }, toScale) {
  const view = (title, shape, forecast) => {
    const area = shape && `${squareMetres(shape.area_mm2, "m²")}, symmetry ${figure(shape.symmetry_ratio, 2)}`;
    const figures = shape ? `${area}, width ${figure(shape.width_mm, 0, "mm")}` : forecast && "Predicted only";
    return [
      box("", html("strong", {}, `${named(name)} ${title}`), shape?.off_width && [" ", html("span", { class: "warning" }, "Off width")], text("quiet", figures)),
      contourChart(piece, shape, forecast, { toScale, classes: "end" }),
    ];
  };
  return [view("after roughing", intermediate), view("after finishing", finished, predicted)];
}

function frames(sightings) {
  if (!sightings.length) return text("empty", "No camera has seen this piece.");
  return box("frames", sightings.map((seen) => {
    const title = `${named(seen.stand)} ${seen.end}`, gone = () => text("empty", "Frame not kept");
    const link = html("a", { href: seen.frame, target: "_blank" });
    fill(link, html("img", { src: seen.frame, alt: title, onerror: () => link.replaceWith(gone()) }));
    const lines = [
      `${words.timeOfDay(seen.seen_at)}, ${seen.frame_count} frames`,
      seen.camera !== seen.stand && `Camera: ${seen.camera}`,
      `Calibration ${seen.calibration}`,
      seen.code !== "attributed" && `Not used: ${seen.reason || named(seen.code)}`,
    ];
    return html("figure", {}, seen.frame ? link : gone(), html("figcaption", {}, title, lines.map((line) => html("small", {}, line))));
  }));
}
