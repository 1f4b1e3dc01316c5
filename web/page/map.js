// The map: memes with like vectors lie together, coloured by label or by score.

import { get } from "./api.js";
import { card } from "./cards.js";
import { count, empty, fill, h, later, plural, problem, select } from "./dom.js";
import { condition, filterFields, toolbar } from "./filter.js";
import { bind, kbd } from "./keys.js";
import { COLOURS, colourOf, nameOf } from "./labels.js";
import { plot } from "./plot.js";
import { currentRun, go, store, trail } from "./state.js";

const SHADES = 10;
const FAINT = "var(--faint)";

export function map(values, signal) {
  const features = store.searches.meme.map(({ name }) => [name, name]);
  if (!features.length)
    return empty("No map yet", "The map is drawn from features. Compute some:", "hmfs embed");
  const feature = values.feature ?? features[0][0];
  const ways = colourings();
  const colour = ways.find(([way]) => way === values.colour)?.[0] ?? ways[0]?.[0] ?? "label";
  const points = get("map", { feature, where: condition(values), run: currentRun()?.name }, signal);
  return [
    h("h1.unseen", "Map"),
    toolbar("map", {}, [
      filterFields(values, signal, { labels: false }),
      select("Feature", "feature", features, feature),
      select("Colour", "colour", ways, colour),
    ]),
    later(
      points.then((found) => drawn(found, colour, signal)),
      "Laying out the map…",
    ),
  ];
}

function colourings() {
  const { kind, values } = store.labels;
  const byLabel =
    kind === "lists"
      ? values.map((value) => [`has ${value}`, `has ${value}`])
      : [["label", "label"]];
  return [...byLabel, ...(currentRun() ? [["score", "score"]] : [])];
}

/** Sorts the points into layers of one colour each. Later layers are drawn on top. */
function layersOf({ labels, scores }, way) {
  const layers = new Map();
  const names = store.labels.values.slice(0, COLOURS);
  function layerOf(label, score) {
    if (way === "score") {
      if (score == null) return [-1, "no score", "var(--c3)"];
      const shade = Math.round(score * SHADES);
      const depth = Math.abs((2 * shade) / SHADES - 1);
      return [
        shade,
        null,
        `color-mix(in oklab, var(--c${score < 0.5 ? 0 : 1}) ${100 * depth}%, var(--middle))`,
      ];
    }
    if (label == null) return [-2, "unlabelled", FAINT];
    if (way !== "label")
      return label.includes(way.slice(4)) ? [1, way, "var(--c1)"] : [0, "does not", "var(--c0)"];
    return names.includes(label)
      ? [names.indexOf(label), nameOf(label), colourOf(label)]
      : [-1, "other", "var(--soft)"];
  }
  labels.forEach((label, point) => {
    const [depth, name, colour] = layerOf(label, scores[point]);
    if (!layers.has(depth)) layers.set(depth, { depth, name, colour, points: [] });
    layers.get(depth).points.push(point);
  });
  return [...layers.values()].sort((one, other) => one.depth - other.depth);
}

function drawn(found, way, signal) {
  const { ids, total } = found;
  if (!total) return empty("No meme to draw", "None both meets the filter and has this feature.");
  const layers = layersOf(found, way);
  const preview = h(
    ".focal",
    { "aria-live": "polite" },
    h("p.soft", "Point at a meme to see it, or use the arrow keys."),
  );
  let chosen = -1;
  let waiting;

  function onchoose(point) {
    chosen = point;
    clearTimeout(waiting);
    waiting = setTimeout(async () => {
      const asked = get("card", { id: ids[point], run: currentRun()?.name }, signal);
      const shown = await asked.then(card, problem);
      if (chosen === point && !signal.aborted) fill(preview, shown);
    }, 60);
  }
  const open = () => chosen >= 0 && go("meme", { id: ids[chosen] });
  const view = plot(found, layers, { onchoose, onopen: open, signal });
  const returned = trail.address === location.hash ? ids.indexOf(trail.id) : -1;
  if (returned >= 0) view.choose(returned);
  Object.assign(trail, { address: location.hash, ids, id: null });
  bind(signal, [
    [
      ["ArrowLeft", "ArrowUp", "ArrowDown", "ArrowRight"],
      "Move to the next meme that way",
      view.step,
    ],
    ["Enter", "Open this meme", open],
    ["=", null, () => view.zoom(1.5)],
    [["+", "-"], "Zoom", (key) => view.zoom(key === "+" ? 1.5 : 1 / 1.5)],
    ["0", "Show the whole map", view.reset],
  ]);

  const tool = (text, title, onclick) => h("button", { title, "aria-label": title, onclick }, text);
  const legend = layers
    .filter(({ name }) => name)
    .map(({ name, colour, points }) =>
      h(
        "li",
        h("span.dot", { "--colour": colour }),
        h("bdi.grow", name),
        h("span.soft", count(points.length)),
      ),
    );
  return h(
    ".split.map",
    h(
      ".panel.plot",
      view.canvas,
      h(
        ".row",
        tool("+", "Zoom in", () => view.zoom(1.5)),
        tool("−", "Zoom out", () => view.zoom(1 / 1.5)),
        tool("Fit", "Show the whole map", view.reset),
      ),
    ),
    h(
      "aside.stack",
      h(
        ".panel.stack",
        h(
          "h2",
          ids.length < total
            ? `A random ${count(ids.length)} of ${plural(total, "meme")}`
            : plural(total, "meme"),
        ),
        h("ul.legend", way === "score" && h("li", "0", h("span.ramp.grow"), "1"), legend),
      ),
      preview,
      h(
        "p.soft.small",
        "Near points are alike; long distances mean little. Drag to move, scroll to zoom, and ",
        kbd("Enter"),
        " or a double click opens a meme.",
      ),
    ),
  );
}
