// Choosing a stretch of time.

import { box, button, html } from "./elements.js";

const PRESET_HOURS = { "1 h": 1, "8 h": 8, "24 h": 24, "7 days": 168, "30 days": 720, All: Infinity };

export const timeField = (onchange) => html("input", { type: "datetime-local", onchange });
export const secondsIn = (field) => (field.value ? new Date(field.value).getTime() / 1000 : null);

/** The node's `query()` gives `since` and `until` as the API takes them. */
export function periodPicker(preset, onchange) {
  const since = timeField(() => choose(null)), until = timeField(() => choose(null));
  const presets = Object.keys(PRESET_HOURS).map((name) => button(name, () => choose(name)));
  const node = box("buttons", presets, html("label", {}, "From", since), html("label", {}, "until", until));
  const mark = () => presets.forEach((each) => each.setAttribute("aria-pressed", each.textContent === preset));

  function choose(name) {
    preset = name;
    if (name) since.value = until.value = "";
    mark();
    onchange();
  }

  node.query = () => {
    if (!preset) return { since: secondsIn(since), until: secondsIn(until) };
    return { since: Math.max(0, Date.now() / 1000 - 3600 * PRESET_HOURS[preset]) };
  };
  mark();
  return node;
}
