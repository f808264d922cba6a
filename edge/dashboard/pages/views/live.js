// Live: the cameras, the next settings, the pieces on the line, and the latest finished plate.

import { pieceLink } from "../parts/address.js";
import { cameraPanel } from "../parts/camera.js";
import { contourChart, contourLegend, widthNotice } from "../parts/contours.js";
import { box, html, panel, region, table, text } from "../parts/elements.js";
import { get } from "../parts/server.js";
import { settingsFigures, settingsReason } from "../parts/settings.js";
import { dateAndTime, duration, figure, named, outcomeOf, plateSize, squareMetres, timeOfDay } from "../parts/words.js";

const PAST_STAGES = ["finished", "left", "rejected"];
// Advice that has lapsed, is out of limits, or is for a held-out slab, must not be copied from the screen into the mill.
const SHOWN_ADVICE = ["recommended", "shadow"];

export function livePage(signal) {
  const cameras = new Map(), cameraRow = box("columns cameras"), standing = html("span");
  const settings = region((shown) => settingsPanel(shown, standing), "columns one");
  const pieces = region(piecesPanel, "columns one"), plate = region(platePanel, "columns one");
  const node = box("columns wide-left live-data", cameraRow, settings, pieces, plate);
  let plateRow;

  async function showPlate(row) {
    if (row === plateRow) return;
    plateRow = row;
    const piece = row && (await get(`pieces/${row}`).catch(() => (plateRow = undefined)));
    if (row === plateRow) plate.show(piece);
  }

  node.showLive = (live) => {
    for (const [name, camera] of Object.entries(live.cameras).sort().reverse()) {
      if (!cameras.has(name)) cameras.set(name, cameraRow.appendChild(cameraPanel(name, signal)));
      cameras.get(name).show(camera);
    }
    settings.show(live.settings && { ...live.settings, valid_for_s: null });
    standing.className = live.settings?.valid ? "tag strong" : "tag";
    standing.textContent = live.settings && standingOf(live.settings);
    pieces.show(live.pieces);
    showPlate(live.latest_finished);
  };
  return node;
}

function standingOf({ valid, valid_for_s, acknowledged, rolled, stage }) {
  if (valid) return `${acknowledged ? "Taken by the mill" : "Offered"}, valid for ${duration(valid_for_s)}`;
  if (!rolled) return "The mill keeps its own";
  return stage === "rejected" ? "Rejected" : "Already rolled";
}

function settingsPanel(settings, standing) {
  if (!settings) return panel("Next settings", "", text("empty", "No slab is waiting to be rolled."));
  const { outcome } = settings;
  const saving = outcome === "recommended" && `Expected saving ${squareMetres(settings.expected_saving_mm2, "m²")}`;
  return panel(
    settings.waiting ? "Next settings" : "Latest settings",
    standing,
    box("heading", html("h1", {}, settings.piece_id), html("strong", {}, saving || named(outcome))),
    settingsReason(settings),
    settingsFigures({ ...settings, proposed: SHOWN_ADVICE.includes(outcome) ? settings.proposed : null }),
  );
}

function piecesPanel(pieces) {
  if (!pieces.length) return panel("Pieces", "", text("empty", "Level 2 has not reported a piece yet."));
  const header = ["Piece", "Announced", "Stage", "Settings", "Plate, mm", "Predicted, m²", "Crop, m²", "Crop, kg"];
  const rows = pieces.map((piece) => [
    pieceLink(piece),
    timeOfDay(piece.created_at),
    [named(piece.stage), piece.off_width && [" ", html("span", { class: "warning" }, "Off width")]],
    outcomeOf(piece),
    plateSize(piece),
    squareMetres(piece.predicted_area_mm2),
    squareMetres(piece.area_mm2),
    figure(piece.crop_kg, 1),
  ]);
  const rowClass = (index) => (PAST_STAGES.includes(pieces[index].stage) ? "past" : "chosen");
  const listed = table(header, rows, { firstFigure: 4, rowClass, classes: "wrapping" });
  return panel("Pieces", "Those in progress are in bold. Crop is of both ends.", listed);
}

function platePanel(piece) {
  if (!piece) return panel("Latest plate", "", text("empty", "No finished plate has been measured yet."));
  const ends = Object.entries(piece.ends).map(([name, { finished, predicted }]) =>
    contourChart(piece, finished, predicted, { toScale: false, classes: "low", name: named(name) }));
  const notices = Object.entries(piece.ends).map(([name, { finished }]) => widthNotice(`The ${name}`, finished));
  const aside = [pieceLink(piece), `, finished ${dateAndTime(piece.finished_at)}, crop ${figure(piece.crop_kg, 1, "kg")}`];
  return panel("Latest plate", aside, notices, ends, contourLegend(false, piece));
}
