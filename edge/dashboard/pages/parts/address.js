// What a page shows stands in its address, as #page/name?key=value, so that a reload or a link shows the same.

import { html } from "./elements.js";

export function readAddress() {
  const [, page, name = "", query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?\??(.*)$/);
  // Unlike decodeURIComponent, this takes a stray % as it is.
  const decoded = new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name");
  return { page, name: decoded, query: Object.fromEntries(new URLSearchParams(query)) };
}

function addressOf({ page, name, query }) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#${page}${name ? `/${encodeURIComponent(name)}` : ""}${given && `?${given}`}`;
}

/** Changes these keys of the present address, without a step for the Back button. */
export function noteInAddress(changes) {
  const address = readAddress();
  history.replaceState(null, "", addressOf({ ...address, query: { ...address.query, ...changes } }));
}

/** The row is needed too, because a mill may use a piece id twice. */
export const pieceLink = ({ id, piece_id }, query = {}) =>
  html("a", { href: addressOf({ page: "piece", name: piece_id, query: { ...query, row: id } }) }, piece_id);
