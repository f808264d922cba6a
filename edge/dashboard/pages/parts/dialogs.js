// Logging in, and making a change.

import { get, post } from "./server.js";

const login = document.querySelector("#login"), question = document.querySelector("#question");

/** Resolves to whether the answer was yes. A dialog that is open already answers only its first caller. */
async function opened(dialog) {
  if (dialog.open) return false;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => dialog.addEventListener("close", () => done(dialog.returnValue === "yes"), { once: true }));
}

/** Resolves to whether someone has logged in. */
export async function logIn() {
  const form = login.querySelector("form"), problem = login.querySelector(".problem");
  form.reset();
  form.cancel.onclick = () => login.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    problem.textContent = "";
    await post("session", { name: form.username.value.trim(), password: form.password.value }).then(
      () => login.close("yes"),
      (error) => (problem.textContent = error.message),
    );
    form.password.value = "";
  };
  problem.textContent = await get("session").then((session) => session.problem, (error) => error.message);
  return opened(login);
}

export function ask(title, words, canConfirm = true) {
  question.querySelector("h2").textContent = title;
  question.querySelector("p").textContent = words;
  question.querySelector(".primary").hidden = !canConfirm;
  question.querySelector("button").textContent = canConfirm ? "Cancel" : "Close";
  return opened(question);
}

/** Asks for a login if the change needs one, and says so if it fails. */
export async function change(path, body) {
  try {
    await post(path, body);
  } catch (error) {
    if (error.status !== 401) await ask(error.status < 500 ? "Refused" : "Check whether this took effect", error.message, false);
    else if (await logIn()) await change(path, body);
  }
}
