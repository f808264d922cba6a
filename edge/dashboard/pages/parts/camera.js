// A camera's picture. Its age runs on the browser's clock, so it greys out even if the service falls silent.

import { box, html, panel, text } from "./elements.js";
import { repeat, request } from "./server.js";
import { duration, figure, named, sentence } from "./words.js";

const PICTURE_MS = 400;
const STALE_AFTER_S = 3;

export function cameraPanel(name, signal) {
  const image = html("img", { alt: `The ${name} camera's view, with the plate outlined`, hidden: "" });
  const notice = html("p"), picture = box("picture", image, notice), counts = html("span");
  const caption = text("caption", "");
  const node = panel(named(/(^|_)camera(?![a-z])/.test(name) ? name : `${name}_camera`), counts, picture, caption);
  let takenMs = null, status = null;

  async function fetchPicture() {
    const askedMs = Date.now(), answer = await request(`cameras/${name}`).catch(() => null);
    if (answer?.status !== 200) return;
    const previous = image.src;
    image.src = URL.createObjectURL(await answer.blob());
    URL.revokeObjectURL(previous);
    image.hidden = false;
    const lines = decodeURIComponent(answer.headers.get("Picture-Caption")).split("\n");
    caption.textContent = lines.map(sentence).join(". ") || "No end in view";
    takenMs = askedMs - 1000 * answer.headers.get("Picture-Age-S");
    judge();
  }

  function judge() {
    const ageS = takenMs && Math.abs(Date.now() - takenMs) / 1000, isOld = !takenMs || ageS > STALE_AFTER_S;
    const fault = status && status.state !== "running" && named(status.state);
    const age = isOld && (takenMs ? `Not live: this picture is ${duration(ageS)} old` : "No picture yet");
    notice.textContent = [fault, age].filter(Boolean).join(". ");
    notice.className = fault && status.state !== "starting" ? "failure" : "warning";
    notice.hidden = !fault && !isOld;
    picture.classList.toggle("old", !notice.hidden);
    if (isOld) caption.textContent = "";
  }

  node.show = (camera) => {
    status = camera;
    counts.textContent = `${figure(camera.frames)} frames, ${figure(camera.dropped_frames + camera.refused_frames)} lost`;
    judge();
  };
  repeat(fetchPicture, PICTURE_MS, signal);
  repeat(async () => judge(), PICTURE_MS, signal);
  document.addEventListener("visibilitychange", judge, { signal });
  signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
  return node;
}
