// Keeps part of a page up to date from the history, and marks it when that fails.

import { box, region, text } from "./elements.js";
import { repeat } from "./server.js";

const REFRESH_MS = 5000;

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
    if (!error) content.show(data);
  };
  repeat(node.reload, REFRESH_MS, signal);
  return node;
}
