// The frame: the bar at the top, and showing the view that the address names.

import { applyBlur, isBlurred, revealFocused, toggleBlur } from "./cards.js";
import { fill, h, pending, problem } from "./dom.js";
import { gallery } from "./gallery.js";
import { bind, showShortcuts } from "./keys.js";
import { map } from "./map.js";
import { meme } from "./meme.js";
import { review } from "./review.js";
import { runs } from "./runs.js";
import { currentRun, go, redraw, refreshStore, store } from "./state.js";

// A view takes the address's values and a signal that fires when it is left, and returns elements.
const VIEWS = new Map(Object.entries({ gallery, meme, map, review, runs }));
const PATIENCE_MS = 250;
const $ = (selector) => document.querySelector(selector);
let showing = new AbortController();

async function show() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const [, named, values] = location.hash.match(/^#?(\w*)\??(.*)/);
  const name = VIEWS.has(named) ? named : "gallery";
  $("main").setAttribute("aria-busy", "true");
  let content;
  try {
    await refreshStore(signal);
    content = await VIEWS.get(name)(Object.fromEntries(new URLSearchParams(values)), signal);
    // The old view stays a moment, so that a quick answer replaces it without a flash.
    await Promise.race([
      Promise.all(pending),
      new Promise((done) => setTimeout(done, PATIENCE_MS)),
    ]);
  } catch (error) {
    content = problem(error);
  }
  if (signal.aborted) return;

  const focused = document.activeElement.id;
  fill($("main"), content).removeAttribute("aria-busy");
  document.title = [name[0].toUpperCase() + name.slice(1), store.name, "hmfs"]
    .filter(Boolean)
    .join(" · ");
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  scrollTo(0, 0);
  (document.getElementById(focused) ?? $("main [data-focus]"))?.focus();
  if (document.activeElement === document.body) $("main").focus({ preventScroll: true });
}

function updateBar() {
  $("#store-name").textContent = store.name;
  fill(
    $("#run"),
    store.runs.map((run) => h("option", { selected: run === currentRun() }, run.name)),
  );
  $("#scoring").hidden = !store.runs.length;
  $("#blur").hidden = !store.has_images;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.theme ?? system) === system)
    localStorage.theme = system === "dark" ? "light" : "dark";
  else localStorage.removeItem("theme");
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
  dispatchEvent(new Event("theme"));
}

$("#skip").onclick = () => $("main").focus();
$("#help").onclick = showShortcuts;
$("#theme").onclick = switchTheme;
$("#blur").onclick = toggleBlur;
$("#run").onchange = ({ target }) => {
  sessionStorage.run = target.value;
  redraw();
};
bind(null, [
  ["g g", "Go to the gallery", () => go("gallery")],
  ["g m", "Go to the map", () => go("map")],
  ["g r", "Go to review", () => go("review")],
  ["g c", "Compare runs", () => go("runs")],
  ["r", "Reveal or blur this picture", revealFocused],
  ["b", "Reveal or blur all pictures", toggleBlur],
  ["Escape", "Leave a text box"],
  ["?", "Show this list", showShortcuts],
]);
addEventListener("hashchange", show);
addEventListener("store", updateBar);
matchMedia("(prefers-color-scheme: dark)").onchange = applyTheme;
applyTheme();
applyBlur(isBlurred());
show();
