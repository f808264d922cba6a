// What every page shares: the state and alarms at the top, the watch on the service's silence, and the navigation.

import { readAddress } from "./parts/address.js";
import { change, logIn } from "./parts/dialogs.js";
import { box, button, facts, fill, html, region, text } from "./parts/elements.js";
import { get, repeat, request } from "./parts/server.js";
import { HEALTH, MODES, dateAndTime, duration, sentence, severity, timeOfDay } from "./parts/words.js";
import { controlPage } from "./views/control.js";
import { learningPage } from "./views/learning.js";
import { livePage } from "./views/live.js";
import { piecePage } from "./views/piece.js";
import { proofPage } from "./views/proof.js";
import { trendsPage } from "./views/trends.js";

const PAGES = { live: livePage, piece: piecePage, trends: trendsPage, proof: proofPage, learning: learningPage, control: controlPage };
const POLL_MS = 1000;
const RENEW_LOGIN_MS = 86_400_000; // a display's cookie would run out after 400 days
const STALE_AFTER_S = 3;

const [main, state, contact, account, simulated] =
  ["main", "#state", "#contact", "#account", "#simulated"].map((selector) => document.querySelector(selector));
const alarms = document.querySelector("#alarms").appendChild(region(({ list, viewOnly }) => list.map((each) => alarmRow(each, viewOnly)), ""));

let live = null, heardMs = Date.now(), lockedOut = "";
let page = null, pageName = "", leaving = new AbortController();

function navigate() {
  const asked = readAddress().page, name = Object.hasOwn(PAGES, asked) ? asked : "live";
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${name}`);
  if (name === pageName) return page.open?.();
  leaving.abort();
  leaving = new AbortController();
  pageName = lockedOut ? "" : name;
  page = lockedOut ? lockedPage() : PAGES[name](leaving.signal);
  fill(main, page);
  if (live) page.showLive?.(live);
}

const lockedPage = () => box("panel locked", text("empty", lockedOut), button("Log in", () => logIn().then(poll)));

async function poll() {
  const askedMs = Date.now(), wasLockedOut = lockedOut;
  try {
    [live, lockedOut] = [await get("live"), ""];
  } catch (error) {
    if (error.status !== 401) return; // the watch on silence tells of it
    [live, lockedOut] = [null, error.message];
  }
  heardMs = askedMs;
  if (lockedOut !== wasLockedOut) {
    pageName = "";
    navigate();
  }
  showState();
  watchSilence();
}

function showState() {
  alarms.show({ list: live?.alarms ?? [], viewOnly: live?.view_only });
  account.textContent = live?.user ? `Log out ${live.user}` : "Log in";
  simulated.hidden = !live?.simulated;
  if (!live) return fill(state);
  fill(state, [...facts([
    ["Mode", MODES[live.mode]],
    ["Health", html("span", { class: severity(live.health) }, HEALTH[live.health])],
    ["Model", live.model ?? "None"],
    ["Updated", timeOfDay(live.taken_at)],
  ]).children]);
  page.showLive?.(live);
}

function alarmRow({ name, state, problem, advice, since_at, acknowledged_by }, viewOnly) {
  const acknowledge = () => change("acknowledge", { alarm: name }).then(poll);
  const status = acknowledged_by ? `Acknowledged by ${acknowledged_by}` : viewOnly && "Not acknowledged";
  return box(acknowledged_by ? "alarm acknowledged" : "alarm",
    html("span", { class: severity(state) }, HEALTH[state]),
    html("p", {}, html("strong", {}, `${sentence(problem).replace(/\.$/, "")}. `), advice),
    html("small", {}, `Since ${dateAndTime(since_at)}`),
    status ? html("small", {}, status) : button("Acknowledge", acknowledge));
}

function watchSilence() {
  const silentS = Math.abs(Date.now() - heardMs) / 1000, isStale = silentS > STALE_AFTER_S;
  document.body.classList.toggle("stale", isStale);
  contact.hidden = !isStale;
  if (!isStale) return;
  const advice = "Nothing on this page is live. Check the network, and that the service runs.";
  contact.textContent = `✖ No answer from the service for ${duration(silentS)}. ${advice}`;
}

account.onclick = () => (live?.user ? request("session", { method: "DELETE" }) : logIn()).then(poll);
addEventListener("hashchange", navigate);
addEventListener("click", (event) => {
  // A double click counts once, even if the first click has put another button under the pointer.
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
document.addEventListener("visibilitychange", () => {
  watchSilence();
  if (!document.hidden) poll();
});
setInterval(watchSilence, POLL_MS / 4);
navigate();
repeat(poll, POLL_MS);
repeat(() => get("session"), RENEW_LOGIN_MS);
