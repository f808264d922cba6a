// Talking to the service.

const PATIENCE_MS = 25_000;

/** Throws an Error whose message is for people, and whose `status` is HTTP's if there was an answer. */
export async function request(path, options = {}) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const answer = await fetch(`/api/${path}`, { signal, ...options }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (answer.ok) return answer;
  const body = await answer.json().catch(() => ({ detail: `The service answered with error ${answer.status}.` }));
  throw Object.assign(new Error(body.detail), { status: answer.status });
}

const withQuery = (path, query) => `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

export const get = async (path, query = {}) => (await request(withQuery(path, query))).json();

/** For a link. */
export const address = (path, query) => `/api/${withQuery(path, query)}`;

export const post = (path, body = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** Do `work` now, and again after each pause until `signal` aborts. A hidden tab asks for nothing new. */
export async function repeat(work, pauseMs, signal) {
  for (let first = true; !signal?.aborted; first = false) {
    if (first || !document.hidden) await work().catch(console.error);
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}
