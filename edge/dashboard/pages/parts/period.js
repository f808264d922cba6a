// Choosing a stretch of time. The choice is kept in the address: `last`, or `from` and `until`.

import { noteInAddress, readAddress } from "./address.js";
import { box, button, html, text } from "./elements.js";
import { dateAndTime } from "./words.js";

const PRESET_HOURS = { "1 h": 1, "8 h": 8, "24 h": 24, "7 days": 168, "30 days": 720, All: Infinity };

/** One end of a period: a date, and a time that may be left out. A date alone counts with its whole day. */
function endField(key, label, onchange) {
  const [date, time] = ["date", "time"].map((type) => html("input", { type, "aria-label": `${label}, ${type}`, onchange }));
  const node = box("period-end", html("span", {}, label), date, time);
  node.show = (query) => {
    const [day = "", clock = ""] = query[key]?.split("T") ?? [];
    [date.value, time.value] = [day, clock];
  };
  node.written = () => ({ [key]: [date.value, time.value && `T${time.value}`].join("") });
  node.seconds = () => {
    if (!date.value && !time.value && !date.validity.badInput) return null;
    const at = new Date(`${date.value}T${time.value || (key === "until" ? "24:00" : "00:00")}`).getTime() / 1000;
    if (Number.isNaN(at)) throw new Error(`"${label}" needs a whole date.`);
    return at;
  };
  return node;
}

function inWords({ since, until }) {
  const [from, to] = [since, until].map((at) => at && dateAndTime(at).slice(0, 16));
  return from || to ? `Slabs announced ${from ? `from ${from} ` : ""}until ${to || "now"}` : "All slabs in the history";
}

/**
 * `usual` is the preset for an address that names no period; without one there are no presets, and no limit.
 * The node's `open()` follows the address, and its `query()` gives `since` and `until` as the API takes them.
 */
export function periodPicker(usual, onchange) {
  const ends = [endField("from", "From", () => choose(null)), endField("until", "Until", () => choose(null))];
  const presets = usual ? Object.keys(PRESET_HOURS).map((name) => button(name, () => choose(name))) : [];
  const stated = text("quiet period", ""), node = box("buttons", presets, ends, stated);
  let preset;

  function mark(name) {
    preset = name;
    presets.forEach((each) => each.setAttribute("aria-pressed", each.textContent === preset));
  }

  function choose(name) {
    if (name) ends.forEach((end) => end.show({}));
    const written = Object.assign({}, ...ends.map((end) => end.written()));
    mark(name ?? (written.from || written.until ? null : usual));
    noteInAddress({ last: name, ...written });
    onchange();
  }

  node.open = () => {
    const { query } = readAddress();
    ends.forEach((end) => end.show(query));
    mark(query.from || query.until ? null : Object.hasOwn(PRESET_HOURS, query.last) ? query.last : usual);
  };
  node.query = () => {
    stated.textContent = "";
    const [since, until] = ends.map((end) => end.seconds());
    const period = preset ? { since: Math.max(0, Date.now() / 1000 - 3600 * PRESET_HOURS[preset]) } : { since, until };
    stated.textContent = inWords(period);
    return period;
  };
  node.open();
  return node;
}
