// Live: the cameras, the next settings, the pieces on the line, and the latest finished plate.

import { pieceLink } from "../parts/address.js";
import { cameraPanel } from "../parts/camera.js";
import { contourChart, contourLegend, widthNotice } from "../parts/contours.js";
import { box, html, panel, region, table, text } from "../parts/elements.js";
import { get } from "../parts/server.js";
import { settingsFigures, settingsReason } from "../parts/settings.js";
import { widthsChart } from "../parts/widths.js";
import { dateAndTime, duration, figure, named, outcomeOf, plateSize, sizingOutcomeOf, squareMetres, timeOfDay } from "../parts/words.js";

const PAST_STAGES = ["finished", "left", "rejected"];
// Advice that has lapsed, is out of limits, or is for a held-out slab, must not be copied from the screen into the mill.
const SHOWN_ADVICE = ["recommended", "shadow"];

export function livePage(signal) {
  const cameras = new Map(), cameraRow = box("columns cameras"), sizing = settingsRegion(), settings = settingsRegion();
  const pieces = region(piecesPanel, "columns one"), plate = region(platePanel, "columns one");
  const node = box("columns wide-left live-data", cameraRow, sizing, settings, pieces, plate);
  let plateRow;
  sizing.hidden = true;

  async function showPlate(row) {
    if (row === plateRow) return;
    plateRow = row;
    const piece = row && (await get(`pieces/${row}`).catch(() => (plateRow = undefined)));
    if (row === plateRow) plate.show(piece);
  }

  node.showLive = (live) => {
    // Reverse alphabetical order puts roughing before finishing.
    for (const [name, camera] of Object.entries(live.cameras).sort().reverse()) {
      if (!cameras.has(name)) cameras.set(name, cameraRow.appendChild(cameraPanel(name, signal)));
      cameras.get(name).show(camera);
    }
    node.classList.toggle("with-sizing", live.has_sizing);
    sizing.hidden = !live.has_sizing;
    if (live.has_sizing) sizing.showSet("sizing settings", live.sizing);
    settings.showSet(live.has_sizing ? "broadsiding settings" : "settings", live.settings);
    pieces.show([live.pieces, live.has_sizing]);
    showPlate(live.latest_finished);
  };
  return node;
}

/** The time that is left changes by the second, so it is written into the panel without building that anew. */
function settingsRegion() {
  const standing = html("span"), node = region(([name, shown]) => settingsPanel(name, shown, standing), "columns one");
  node.showSet = (name, set) => {
    node.show([name, set && { ...set, valid_for_s: null }]);
    standing.className = set?.valid ? "tag strong" : "tag";
    standing.textContent = set && standingOf(set);
  };
  return node;
}

function standingOf({ valid, valid_for_s, acknowledged, rolled, stage, code }) {
  if (valid) return `${acknowledged ? "Taken by the mill" : "Offered"}, valid for ${duration(valid_for_s)}`;
  if (!rolled) return code ? "The mill keeps its own" : "Not asked for yet";
  return stage === "rejected" ? "Rejected" : "Already rolled";
}

function settingsPanel(name, settings, standing) {
  if (!settings) return panel(`Next ${name}`, "", text("empty", "No slab is waiting to be rolled."));
  const { outcome } = settings;
  const saving = outcome === "recommended" && `Expected saving ${squareMetres(settings.expected_saving_mm2, "m²")}`;
  return panel(
    `${settings.waiting ? "Next" : "Latest"} ${name}`,
    standing,
    box("heading", html("h1", {}, settings.piece_id), html("strong", {}, saving || (outcome && named(outcome)))),
    settingsReason(settings),
    settingsFigures({ ...settings, proposed: SHOWN_ADVICE.includes(outcome) ? settings.proposed : null }),
  );
}

function piecesPanel([pieces, hasSizing]) {
  if (!pieces.length) return panel("Pieces", "", text("empty", "Level 2 has not reported a piece yet."));
  const progress = hasSizing ? ["Stage", "Sizing", "Broadsiding"] : ["Announced", "Stage", "Settings"];
  const header = ["Piece", ...progress, "Plate, mm", "Predicted, m²", "Crop, m²", "Crop, kg", ...(hasSizing ? ["Sides, kg"] : [])];
  const rows = pieces.map((piece) => [
    pieceLink(piece),
    !hasSizing && timeOfDay(piece.created_at),
    [named(piece.stage), piece.off_width && [" ", html("span", { class: "warning" }, "Off width")]],
    hasSizing && sizingOutcomeOf(piece),
    outcomeOf(piece),
    plateSize(piece),
    squareMetres(piece.predicted_area_mm2),
    squareMetres(piece.area_mm2),
    figure(piece.crop_kg, 1),
    hasSizing && figure(piece.side_kg, 1),
  ].filter(Boolean));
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
  if (!piece.sizing) return panel("Latest plate", aside, notices, ends, contourLegend(false, piece));
  return panel("Latest plate", [aside, `, side loss ${figure(piece.side_kg, 1, "kg")}`], notices,
    box("columns three", box("stack", ends[0], contourLegend(false, piece)), box("stack", ends[1]), box("stack", widthsChart(piece.widths, "low"))));
}
