// Control: the mode, the model, and the log of who changed what.

import { ask, change } from "../parts/dialogs.js";
import { box, button, html, panel, region, table, text } from "../parts/elements.js";
import { loader } from "../parts/loader.js";
import { get } from "../parts/server.js";
import { MODES, dateAndTime } from "../parts/words.js";

const MEANINGS = {
  shadow: "Advice is only recorded. The mill keeps its own settings.",
  advisory: "Advice is sent, for an operator to take or leave.",
  closed_loop: "Advice is sent, and the mill may apply it by itself.",
};
const LEARNING = {
  on: "The service learns from each piece, retrains its networks, and promotes those that are better.",
  pinned: "The service learns from each piece, but a person chose this model, so it is not replaced.",
  off: "Learning is off in the configuration: the service keeps to the active bundle.",
};
const WITHDRAWAL = "Settings that the mill has not yet acknowledged are withdrawn.";

export function controlPage(signal) {
  let live = null, models = [];

  async function confirmed(title, meaning, path, body) {
    if (await ask(title, `${meaning} ${WITHDRAWAL}`)) await change(path, body);
    log.reload();
  }

  async function loadLog() {
    const controls = await get("controls");
    models = controls.models;
    if (live) node.showLive(live);
    return controls.changes;
  }

  const choices = region((state) => [modePanel(state, confirmed), modelPanel(state, confirmed, () => log.reload())], "stack live-data");
  const log = loader(loadLog, logPanel, signal), node = box("columns", choices, log);
  node.showLive = (latest) => {
    live = latest;
    choices.show({ mode: live.mode, model: live.model, learning: live.learning, models });
  };
  return node;
}

const choice = (label, isActive, onclick, meaning) =>
  box("choice", button(label, onclick, { "aria-pressed": String(isActive), disabled: isActive }), html("span", {}, meaning));

function modePanel({ mode }, confirmed) {
  return panel("Mode", "A change needs a login, and is logged", Object.entries(MODES).map(([name, label]) => {
    const onclick = () => confirmed(`Change the mode to ${label.toLowerCase()}?`, MEANINGS[name], "mode", { mode: name });
    return choice(label, name === mode, onclick, MEANINGS[name]);
  }));
}

function modelPanel({ model, learning, models }, confirmed, reload) {
  const activate = (name) => confirmed(`Activate model ${name}?`, "It advises from the next slab on, and is pinned.", "model", { model: name });
  const rollBack = () => confirmed("Roll back the model?", "The one before it, if any, becomes active, and is pinned.", "rollback");
  const release = async () => {
    if (await ask("Release the model?", "The service may then replace it with one that it has trained.")) await change("release");
    reload();
  };
  return panel("Model", "Newest first",
    text("quiet", LEARNING[learning]),
    models.map((name) => choice(name, name === model, () => activate(name), name === model ? "Active" : "On the shelf")),
    choice("Roll back", false, rollBack, "Return to the model that was active before."),
    learning === "pinned" && choice("Release", false, release, "Let the service promote better models again."),
    text("quiet", "To add a model to this list, copy its bundle into the data folder's bundles."));
}

function logPanel(changes) {
  const rows = changes.map(({ changed_at, in_words, who }) => [html("time", {}, dateAndTime(changed_at)), in_words, who]);
  return panel("Log of changes", "Newest first", table(["Time", "Change", "By"], rows, { classes: "wrapping" }));
}
