// Showing and choosing labels, whether they are binary, classes or lists.

import { h } from "./dom.js";
import { bind, kbd } from "./keys.js";
import { store } from "./state.js";

export const COLOURS = 7;
// The digits, and then the letters that no shortcut has.
const KEYS = "1234567890qwetyiopadhlzxcvnm";

/** What to call a value of `scheme`, which is the store's labels or a run. */
export function nameOf(value, scheme = store.labels) {
  if (Array.isArray(value)) return value.map((item) => nameOf(item, scheme)).join(", ") || "none";
  const names = String(scheme.names) === "0,1" ? ["negative", "positive"] : scheme.names;
  return names[scheme.values.indexOf(value)] ?? String(value);
}

/** What a run says of a meme. A list also holds every ancestor, which goes without saying. */
export function saying(predicted, run) {
  if (!run.lists) return nameOf(predicted, run);
  const ancestors = predicted.flatMap((label) => new Map(run.parents).get(label) ?? []);
  return nameOf(
    predicted.filter((label) => !ancestors.includes(label)),
    run,
  );
}

export function colourOf(value) {
  const place = store.labels.values.indexOf(value);
  return place < 0 ? "var(--soft)" : `var(--c${place % COLOURS})`;
}

const chip = (value) =>
  h("span.chip", { "--colour": colourOf(value), title: nameOf(value) }, h("bdi", nameOf(value)));

export function labelChips(label, most = Infinity) {
  if (label == null) return h("span.chip.blank", "unlabelled");
  const values = [label].flat();
  const more =
    values.length > most &&
    h("span.chip.blank", { title: nameOf(label) }, `+${values.length - most}`);
  return h(
    "span.chips",
    values.length ? values.slice(0, most).map(chip) : h("span.chip", "none"),
    more,
  );
}

/** A button and a key for each label. Those of a list are toggled, and then saved together. */
export function labelPicker(signal, choose) {
  const { kind, values } = store.labels;
  const keys = kind === "binary" ? ["0", "1"] : [...KEYS].slice(0, values.length);
  const pressed = (button) => button.ariaPressed === "true";
  const buttons = values.map((value, place) => {
    function onclick({ currentTarget: button, pointerType }) {
      if (pointerType) button.blur(); // Or Enter, meant to save, would press it again.
      if (kind === "lists") button.ariaPressed = !pressed(button);
      else choose(value);
    }
    const attributes = { onclick, "--colour": colourOf(value), "aria-keyshortcuts": keys[place] };
    return h("button.choice", attributes, keys[place] && kbd(keys[place]), h("bdi", nameOf(value)));
  });
  const save = () => choose(values.filter((_, place) => pressed(buttons[place])));
  const element = h(
    `.picker.${kind}`,
    { role: "group", "aria-label": "Label" },
    buttons,
    kind === "lists" && h("button.primary", { onclick: save }, "Save", kbd("Enter")),
  );

  bind(signal, [
    [keys, null, (key) => buttons[keys.indexOf(key)].click()],
    [
      keys.length > 3 ? [keys[0], keys[1], "…"] : keys,
      kind === "lists" ? "Toggle a label" : "Give a label",
    ],
    ...(kind === "lists" ? [["Enter", "Save the labels", save]] : []),
  ]);
  element.preset = (label) => {
    if (kind === "lists")
      buttons.forEach((button, place) => (button.ariaPressed = !!label?.includes(values[place])));
  };
  return element;
}
