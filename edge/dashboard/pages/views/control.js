// Control: the mode, the model, the limits, and the log of who changed what.

import { ask, change } from "../parts/dialogs.js";
import { box, button, html, panel, region, table, text } from "../parts/elements.js";
import { loader } from "../parts/loader.js";
import { get } from "../parts/server.js";
import { settingsOf } from "../parts/settings.js";
import { MODES, dateAndTime, figure, named } from "../parts/words.js";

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
const NO_BUNDLE = "constant-volume";
const WITHDRAWAL = "Settings that the mill has not yet acknowledged are withdrawn.";

export function controlPage(signal) {
  let live = null, shelf = null;

  async function confirmed(title, words, path, body) {
    if (await ask(title, words)) await change(path, body);
    log.reload();
  }

  async function loadLog() {
    const { bundles, rollback, limits, changes } = await get("controls");
    shelf = { bundles, rollback, limits };
    if (live) node.showLive(live);
    return changes;
  }

  const build = (state) => {
    // A login that may only view gets no buttons.
    const action = (label, ...request) => !state.view_only && button(label, () => confirmed(...request));
    return [modePanel(state, action), state.shelf && modelPanel(state, action), state.shelf?.limits.sizing && limitsPanel(state.shelf.limits)];
  };
  const choices = region(build, "stack live-data"), log = loader(loadLog, logPanel, signal), node = box("columns", choices, log);
  node.showLive = (latest) => {
    const { mode, model, learning, view_only } = latest;
    if (live && model !== live.model) log.reload(); // a rollback now leads elsewhere
    live = latest;
    choices.show({ mode, model, learning, view_only, shelf });
  };
  return node;
}

const choice = (control, ...meaning) => box("choice", control, box("", meaning));
const inForce = (label) => html("span", { class: "tag strong" }, label);

function modePanel({ mode, view_only }, action) {
  const aside = view_only ? "This login may only view" : "A change needs a login, and is logged";
  return panel("Mode", aside, Object.entries(MODES).map(([name, label]) => {
    const control = action(label, `Change the mode to ${label.toLowerCase()}?`, `${MEANINGS[name]} ${WITHDRAWAL}`, "mode", { mode: name });
    return choice(name === mode ? inForce(label) : control || html("span", { class: "quiet" }, label), MEANINGS[name]);
  }));
}

function trainingOf({ trained_at, pieces, by_service, simulated }) {
  const when = trained_at ? dateAndTime(trained_at).slice(0, 16) : "at an unknown date";
  return `Trained ${when}${by_service ? " by the service" : ""}, on ${figure(pieces)} ${simulated ? "simulated " : ""}pieces.`;
}

function bundleRow(bundle, model, action, hasSizing) {
  const { id, folders, sound, ready, verdict, sizing_verdict } = bundle, names = folders.filter((folder) => folder !== id);
  const meaning = `${trainingOf(bundle)} It advises from the next slab on, and is pinned. ${WITHDRAWAL}`;
  const control = (ready && action("Activate", `Activate model ${id}?`, meaning, "model", { model: folders[0] })) ||
    html("span", { class: "quiet" }, ready ? "On the shelf" : sound ? "Not ready" : "Cannot be used");
  return choice(sound && id === model ? inForce("Active") : control,
    html("strong", {}, names.length ? `${id} (${names.join(", ")})` : id),
    sound && html("small", {}, trainingOf(bundle)),
    html("small", {}, verdict),
    hasSizing && html("small", {}, sizing_verdict));
}

function rollbackRow({ to, problem }, bundles, action) {
  if (!to) return text("quiet", `No rollback: ${problem}.`);
  const bundle = bundles.find(({ id, sound }) => sound && id === to);
  const what = bundle ? trainingOf(bundle) : "That is no bundle: the service learns afresh from the latest pieces, and still advises.";
  const control = action("Roll back", `Roll back to model ${to}?`, `${what} It is then pinned. ${WITHDRAWAL}`, "rollback", { to });
  return control && choice(control, `Return to model ${to}, which was active before.`);
}

function modelPanel({ model, learning, shelf: { bundles, rollback, limits } }, action) {
  const release = learning === "pinned" && action("Release", "Release the model?", "The service may then replace it with one that it has trained.", "release");
  return panel("Model", "The latest trained first",
    text("quiet", LEARNING[learning]),
    rollbackRow(rollback, bundles, action),
    release && choice(release, "Let the service promote better models again."),
    box("shelf",
      model === NO_BUNDLE && choice(inForce("Active"), html("strong", {}, model), html("small", {}, "No bundle: it knows only what it has learned on the job.")),
      bundles.map((bundle) => bundleRow(bundle, model, action, Boolean(limits.sizing)))),
    text("quiet", "To add a model to this list, copy its bundle into the data folder's bundles."));
}

function limitsPanel(limits) {
  const rows = Object.entries(limits).flatMap(([pass, { lowest, highest, max_step, addition }]) =>
    settingsOf(pass, addition).map(([key, name, digits]) => [named(pass), name, ...[lowest, highest, max_step].map((set) => figure(set?.[key], digits))]));
  const slope = limits.sizing.max_slope;
  return panel("Limits", "From the limits file",
    table(["Pass", "Setting, mm", "Lowest", "Highest", "Furthest from the mill's own"], rows, { firstFigure: 2, classes: "wrapping" }),
    slope && text("quiet", `No ramp may be steeper than ${slope}.`));
}

function logPanel(changes) {
  const rows = changes.map(({ changed_at, in_words, who }) => [html("time", {}, dateAndTime(changed_at)), in_words, who]);
  return panel("Log of changes", "Newest first", table(["Time", "Change", "By"], rows, { classes: "wrapping" }));
}
