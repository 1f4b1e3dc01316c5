// Keyboard shortcuts. The help dialog lists whichever are bound at the moment.

import { fill, h } from "./dom.js";

const bound = new Set();
const dialog = document.querySelector("#shortcuts");
let prefix = "";

/** Each binding is [keys, what it does, action]. "g m" is g and then m. They end with `signal`. */
export function bind(signal, bindings) {
  if (signal?.aborted) return;
  for (const [keys, does, action] of bindings) {
    const binding = { keys: [keys].flat(), does, action };
    bound.add(binding);
    signal?.addEventListener("abort", () => bound.delete(binding));
  }
}

const SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
export const kbd = (key) => key.split(" ").map((part) => h("kbd", SYMBOLS[part] ?? part));

export function showShortcuts() {
  const listed = [...bound].filter(({ does }) => does);
  fill(
    dialog.querySelector("dl"),
    listed.map(({ keys, does }) => [h("dt", keys.map(kbd)), h("dd", does)]),
  );
  dialog.showModal();
}

function belongsToControl({ target, key }) {
  if (target.matches("input:not([type=checkbox])"))
    return !(key === "ArrowDown" && target.closest(".toolbar"));
  // A drop-down keeps the focus after a choice, and must not swallow the next shortcut.
  if (target.matches("select")) return key.length > 1 || key === " ";
  return key === "Enter" && target.matches("a, button, summary");
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || dialog.open) return;
  if (event.altKey && !event.getModifierState("AltGraph")) return;
  if (belongsToControl(event)) {
    if (event.key === "Escape") {
      event.preventDefault();
      document.querySelector("main").focus({ preventScroll: true });
    }
    return;
  }
  const key = prefix + (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  prefix = key === "g" ? "g " : "";
  // The latest binding wins, so a view can take over a general key.
  const binding = [...bound].findLast(({ keys, action }) => action && keys.includes(key));
  if (!binding) return;
  event.preventDefault();
  // A key that is held down must not label a run of memes unseen.
  if (!event.repeat || key.startsWith("Arrow")) binding.action(key);
});
