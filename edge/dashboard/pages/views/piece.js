// Piece: find one, and see everything that is known of it.

import { contourChart, contourLegend, widthNotice } from "../parts/contours.js";
import { box, button, facts, fill, html, panel, table, text } from "../parts/elements.js";
import { loader } from "../parts/loader.js";
import { secondsIn, timeField } from "../parts/period.js";
import { get } from "../parts/server.js";
import { settingsFigures } from "../parts/settings.js";
import * as words from "../parts/words.js";

const { figure, named, sentence, squareMetres } = words;
const ROUTES = { broadsided: "Broadsided", straight: "Straight", cross: "Cross-rolled" };

export function piecePage(signal, row) {
  let toScale = true;
  const reload = () => found.reload();
  const name = html("input", { type: "search", maxlength: 32, oninput: reload });
  const since = timeField(reload), until = timeField(reload);
  const search = () => get("pieces", { piece_id: name.value, since: secondsIn(since), until: secondsIn(until) });
  const scales = (wanted) => {
    toScale = wanted;
    detail.reload();
  };

  async function loadPiece() {
    if (!row) {
      const { pieces } = await get("pieces");
      row ??= (pieces.find((piece) => piece.area_mm2 != null) ?? pieces[0])?.id;
      reload();
    }
    return { piece: row && (await get(`pieces/${row}`)), toScale };
  }

  const found = loader(async () => ({ ...(await search()), row }), foundList, signal);
  const detail = loader(loadPiece, (shown) => pieceDetail(shown, scales), signal);
  const fields = [["Piece id starts with", name], ["Announced from", since], ["until", until]];
  const finder = panel("Find a piece", "", fields.map((field) => html("label", {}, field)), found);
  const node = box("columns with-list", finder, detail);
  node.open = (chosen) => {
    row = chosen;
    reload();
    detail.reload();
  };
  return node;
}

function foundList({ pieces, more, row }) {
  if (!pieces.length) return text("empty", "No piece matches.");
  const rows = pieces.map((piece) => [
    html("a", { href: `#piece/${piece.id}` }, piece.piece_id),
    words.dateAndTime(piece.created_at).slice(0, 16),
    figure(piece.crop_kg, 1),
  ]);
  const rowClass = (index) => pieces[index].id === row && "chosen";
  return [
    table(["Piece", "Announced", "Crop, kg"], rows, { firstFigure: 2, rowClass }),
    more && text("quiet", `Only the first ${pieces.length} are listed. Narrow the search.`),
  ];
}

function pieceDetail({ piece, toScale }, scales) {
  if (!piece) return panel("Piece", "", text("empty", "The history holds no piece yet."));
  const { settings } = piece;
  const choices = [["To scale", true], ["Magnified", false]].map(([label, value]) =>
    button(label, () => scales(value), { "aria-pressed": String(value === toScale) }));
  const ends = Object.entries(piece.ends).map(([name, end]) => endColumn(piece, name, end, toScale));
  const origin = settings.code && `${named(settings.code)}, set ${settings.sequence}, ${words.MODES[settings.mode]}`;
  return [
    summary(piece),
    panel("Contours", box("buttons", contourLegend(toScale, piece), choices), box("columns ends", ends)),
    box("columns wider-left",
      panel("Frames", "The clearest of each end", frames(piece.sightings)),
      panel("Settings", origin, !settings.unadvised && text("quiet", sentence(settings.reason)), settingsFigures(settings))),
  ];
}

function summary(piece) {
  const { slab, settings } = piece;
  const notices = [
    piece.doubt && `Level 2 contradicted itself: ${piece.doubt}.`,
    piece.unfamiliar && `The prediction lies outside the model's history: ${piece.unfamiliar}.`,
    piece.followed === false && "The mill did not roll the recommended settings.",
  ];
  const state = `${named(piece.stage)}. Announced ${words.dateAndTime(piece.created_at)}`;
  const turn = piece.turned_deg ? `. Turned ${piece.turned_deg}° after roughing` : "";
  return box("panel",
    box("heading", html("h1", {}, piece.piece_id), html("small", {}, state + turn)),
    facts([
      slab && ["Slab, mm", [slab.thickness_mm, slab.width_mm, slab.length_mm].map((mm) => figure(mm)).join(" × ")],
      ["Plate as rolled, mm", words.plateSize(piece)],
      ...orderFacts(piece),
      ["Crop", piece.area_mm2 == null ? words.UNKNOWN : `${squareMetres(piece.area_mm2, "m²")}, ${figure(piece.crop_kg, 1, "kg")}`],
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
    ordered.some(Boolean) && ["Ordered, mm", ordered.map((mm) => figure(mm)).join(" × ")],
    order.grade && ["Grade", order.grade],
    order.temperature_c && ["Furnace", figure(order.temperature_c, 0, "°C")],
    route && ["Route", ROUTES[route], !order.route && "inferred"],
    order.broadsiding_thickness_mm && ["Broadsided to", figure(order.broadsiding_thickness_mm, 1, "mm")],
    ["Side trim", trim_mm ? figure(trim_mm, 0, "mm") : "Mill edge", order.trim_mm == null && "the default"],
  ];
}

function modelFacts({ predicted_area_mm2, prediction_error_mm, settings, forecast_model }) {
  return [
    ["Predicted crop", squareMetres(predicted_area_mm2, "m²")],
    ["Prediction error", figure(prediction_error_mm, 1, "mm")],
    ["Model", settings.model ?? "None"],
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
