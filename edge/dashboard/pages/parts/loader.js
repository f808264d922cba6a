// Keeps part of a page up to date from the history, and marks it when that fails.

import { box, region, text } from "./elements.js";
import { periodPicker } from "./period.js";
import { repeat } from "./server.js";

const REFRESH_MS = 5000;

/** The node's `reload()` asks the same question again. After `restart()`, the answer to the old one is not shown. */
export function loader(load, build, signal) {
  const problem = text("notice load-problem", ""), content = region(build, "stack history");
  const node = box("stack", problem, content);
  let latest = 0;
  problem.hidden = true;
  node.reload = async () => {
    const turn = ++latest;
    const { data, error } = await load().then((data) => ({ data }), (error) => ({ error }));
    if (turn !== latest) return; // the question has changed meanwhile
    problem.hidden = !error;
    problem.textContent = error?.message;
    content.classList.toggle("outdated", Boolean(error));
    if (error) return;
    content.show(data);
    content.hidden = false;
  };
  node.restart = () => {
    content.hidden = true;
    node.reload();
  };
  repeat(node.reload, REFRESH_MS, signal);
  return node;
}

/** A page that shows what `load` finds for a period. */
export function periodPage(load, usual, build, signal) {
  const period = periodPicker(usual, () => content.restart());
  const content = loader(async () => load(period.query()), build, signal);
  const node = box("stack", period, content);
  node.open = () => {
    period.open();
    content.restart();
  };
  return node;
}
