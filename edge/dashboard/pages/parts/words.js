// How figures, times and the service's codes read.

export const MODES = { shadow: "Shadow", advisory: "Advisory", closed_loop: "Closed loop" };
export const HEALTH = {
  normal: "Normal",
  failure: "✖ Failure",
  check_function: "▼ Check function",
  off_spec: "▲ Out of specification",
  maintenance_required: "◆ Maintenance required",
};
export const UNKNOWN = "–";

export const severity = (health) => ({ normal: "", failure: "failure" })[health] ?? "warning";
export const sentence = (words) => (words ? words[0].toUpperCase() + words.slice(1) : "");
export const named = (code) => (code ? sentence(code.replaceAll("_", " ")) : UNKNOWN);

/** What became of a piece's advice. */
export const outcomeOf = ({ outcome, followed }) => (followed == null ? named(outcome) : followed ? "Followed" : "Not followed");

export const sizingOutcomeOf = (piece) => outcomeOf({ outcome: piece.sizing_outcome, followed: piece.sizing_followed });

export function figure(value, digits = 0, unit = "") {
  if (value == null) return UNKNOWN;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  return `${value.toLocaleString("en", options)} ${unit}`.trim();
}

export const squareMetres = (mm2, unit = "") => figure(mm2 == null ? null : mm2 / 1e6, 3, unit);

export function plateSize(piece) {
  const sizes = [piece.plate_thickness_mm, piece.plate_width_mm, piece.plate_length_mm];
  return sizes[0] == null ? UNKNOWN : sizes.map((mm, index) => figure(mm, index ? 0 : 1)).join(" × ");
}

// Times are the browser's local ones. Swedish writes them as ISO 8601 does.
export const dateAndTime = (at) => new Date(at * 1000).toLocaleString("sv");
export const timeOfDay = (at) => dateAndTime(at).slice(11);

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= each) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}
