// Memes as cards. Until a picture is asked for, the browser gets only a few pixels of it.

import { query } from "./api.js";
import { fill, fixed, h } from "./dom.js";
import { bind, kbd } from "./keys.js";
import { labelChips, saying } from "./labels.js";
import { currentRun, link, store, trail } from "./state.js";

export const isBlurred = () => sessionStorage.blur !== "false";
export const toggleBlur = () => applyBlur(!isBlurred());

export function applyBlur(blurred) {
  sessionStorage.blur = document.querySelector("#blur").ariaChecked = blurred;
  for (const frame of document.querySelectorAll(".picture")) frame.reveal?.(!blurred);
}

export function revealFocused() {
  const within =
    document.activeElement.closest(".card") ?? document.querySelector(".focal, .card:hover");
  within?.querySelector(".picture button")?.click();
}

export function pictureAddress(meme, size) {
  return `api/picture${query({ id: meme.id, size: size ?? (isBlurred() ? "blurred" : "large"), v: meme.picture })}`;
}

export function picture(meme, size = "small") {
  if (!meme.picture)
    return store.has_images && size === "small" && h(".picture.absent", "No picture");
  const image = h("img", { loading: size === "small" ? "lazy" : null });
  const button = h("button", { tabindex: size === "small" ? -1 : null });
  const frame = h(`.picture.${size}`, image, button);
  frame.reveal = (shown) => {
    frame.classList.toggle("blurred", !shown);
    image.src = pictureAddress(meme, shown ? size : "blurred");
    image.alt = shown ? "The meme's picture" : "A blurred picture";
    fill(button, shown ? "Blur" : "Reveal", kbd("r"));
  };
  button.onclick = () => frame.reveal(frame.classList.contains("blurred"));
  image.onerror = () => frame.replaceWith(h(".picture.absent", "The picture cannot be read"));
  frame.reveal(!isBlurred());
  return frame;
}

export const caption = (meme) =>
  h(meme.text ? "p.caption" : "p.caption.soft", { dir: "auto" }, meme.text || "No caption");

export function meter(score, threshold) {
  const flagged = threshold != null && score >= threshold;
  return h(
    flagged ? "span.score.flagged" : "span.score",
    h("span.meter", { "--share": score }),
    fixed(score),
  );
}

/** A meme's label and the run's score. A score alone says enough only if there are two classes. */
function verdict(meme) {
  const run = currentRun();
  if (meme.score == null || !run) return h(".row", labelChips(meme.label, 2));
  const said = saying(meme.predicted, run);
  const score = Object.assign(meter(meme.score, run.threshold), {
    title: `${run.name} says: ${said}`,
  });
  if (run.threshold != null) return h(".row.spread", labelChips(meme.label), score);
  return [
    h(".row", labelChips(meme.label, 2)),
    h(".row.spread", h("bdi.clip.small", { title: said }, `→ ${said}`), score),
  ];
}

export function card(meme) {
  const similarity =
    meme.similarity != null &&
    h("span", { title: "Cosine similarity" }, `≈ ${fixed(meme.similarity)}`);
  return h(
    "article.card",
    picture(meme),
    h("a", { href: link("meme", { id: meme.id }) }, caption(meme)),
    verdict(meme),
    h(
      ".row.spread.small.soft",
      h("bdi.clip", { title: meme.id }, meme.id),
      similarity || h("span", meme.split),
    ),
  );
}

/** Cards with one tab stop, among which the arrow keys move. `home` makes it the trail's start. */
export function grid(memes, { home = false } = {}) {
  const cards = memes.map(card);
  const links = cards.map((each) => each.querySelector("a"));
  const ids = memes.map(({ id }) => id);
  const returned =
    home && trail.address === (location.hash || "#gallery") ? ids.indexOf(trail.id) : -1;
  const stopAt = (chosen) => links.forEach((each) => (each.tabIndex = each === chosen ? 0 : -1));
  stopAt(links[returned] ?? links[0]);
  links[returned]?.setAttribute("data-focus", "");
  if (home) Object.assign(trail, { address: location.hash || "#gallery", ids, id: null });

  function onkeydown(event) {
    const across = cards.filter((each) => each.offsetTop === cards[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = cards.indexOf(event.target.closest(".card")) + step;
    links[next]?.focus({ preventScroll: true });
    cards[next]?.scrollIntoView({ block: "nearest" });
  }
  const onfocusin = ({ target }) => stopAt(target.closest(".card").querySelector("a"));
  return h(".grid", { onkeydown, onfocusin }, cards);
}

export function bindGrid(signal) {
  const enter = () => document.querySelector(".grid a[tabindex='0']")?.focus();
  bind(signal, [
    [["ArrowLeft", "ArrowUp", "ArrowDown", "ArrowRight"], "Move among the memes", enter],
    ["Enter", "Open this meme"],
  ]);
}
