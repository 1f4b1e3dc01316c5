// What all views share: the store's overview, the run whose scores are shown, and the address.

import { get, query } from "./api.js";

export const store = {};

export async function refreshStore(signal) {
  Object.assign(store, await get("store", {}, signal));
  dispatchEvent(new Event("store"));
}

export const runNamed = (name) => store.runs.find((run) => run.name === name);
export const currentRun = () => runNamed(sessionStorage.run) ?? store.runs.at(-1);

export const link = (view, values = {}) => `#${view}${query(values)}`;
export const redraw = () => dispatchEvent(new Event("hashchange"));

export function go(view, values) {
  const before = location.hash;
  location.hash = link(view, values);
  if (location.hash === before) redraw();
}

/** Where a meme's page was opened from: that address, the ids there, and the one last shown. */
export const trail = { address: "#gallery", ids: [], id: null };
