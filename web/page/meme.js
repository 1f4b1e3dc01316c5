// One meme: its facts and reviews, each run's score, its precedents and its neighbours.

import { get, post, search } from "./api.js";
import { bindGrid, caption, grid, meter, picture } from "./cards.js";
import { empty, facts, fixed, h, later, moment, select, signed, table, toast } from "./dom.js";
import { toolbar } from "./filter.js";
import { bind, kbd } from "./keys.js";
import { labelChips, labelPicker, nameOf, saying } from "./labels.js";
import { currentRun, go, link, redraw, runNamed, store, trail } from "./state.js";

const NEIGHBOURS = 12;

export async function meme({ id, by }, signal) {
  const { meme: shown, columns, scores, reviews } = await get("meme", { id }, signal);
  const run = currentRun();
  const change = (path, values, done) =>
    post(path, values)
      .then(
        () => toast(done),
        (error) => toast(error.message, { failed: true }),
      )
      .then(redraw);
  const picker = labelPicker(signal, (label) =>
    change("review", { id, label, reviewer: localStorage.reviewer }, `Labelled ${nameOf(label)}`),
  );
  picker.preset(shown.label);
  const undo = (review) => change("undo", { review: review.review }, "Undone");
  const latest = reviews.find(({ state }) => state === "current");
  if (latest) bind(signal, [["u", "Undo its latest review", () => undo(latest)]]);
  bindGrid(signal);
  const explained = run && get("explanation", { id, run: run.name }, signal);

  return [
    navigation(id, signal),
    h(
      ".split",
      h("section.panel.focal.stage", picture(shown, "large"), caption(shown)),
      h(
        ".stack",
        h(
          "section.panel.stack",
          h("h1", h("bdi", id)),
          facts([
            ["label", labelChips(shown.label)],
            ["split", shown.split ?? "none"],
            ...Object.entries(columns),
          ]),
        ),
        h(
          "section.panel.stack",
          h("h2", "Scores"),
          scoreTable(scores),
          run &&
            later(
              explained.then(
                (why) => effects(why, run),
                () => null,
              ),
              "",
            ),
        ),
        h("section.panel.stack", h("h2", "Change its label"), picker, history(reviews, undo)),
      ),
    ),
    run &&
      h(
        "section.below",
        h("h2", "Precedents"),
        later(explained.then((why) => precedents(why, run))),
      ),
    neighbours(id, by, signal),
  ];
}

function navigation(id, signal) {
  const place = trail.ids.indexOf(id);
  if (place >= 0) trail.id = id;
  const beside = (step) => (place < 0 ? undefined : trail.ids[place + step]);
  const step = (by) => beside(by) !== undefined && go("meme", { id: beside(by) });
  bind(signal, [
    ["Escape", "Back to the list", () => (location.hash = trail.address)],
    [["k", "j"], "Previous or next meme of the list", (key) => step(key === "j" ? 1 : -1)],
  ]);
  const button = (by, text, key) =>
    h("button", { disabled: beside(by) === undefined, onclick: () => step(by) }, text, kbd(key));
  return h(
    ".row.spread.summary",
    h("a", { href: trail.address }, "← Back"),
    place >= 0 && h(".row", button(-1, "Previous", "k"), button(1, "Next", "j")),
  );
}

function history(reviews, undo) {
  return (
    reviews.length > 0 &&
    h(
      "ul.history",
      reviews.map((review) =>
        h(
          "li.row.spread",
          review.label == null ? h("span.chip.blank", "skipped") : labelChips(review.label),
          h(
            "span.soft.small.grow",
            [review.reviewer, moment(review.time)].filter(Boolean).join(", "),
          ),
          review.state === "current"
            ? h("button", { onclick: () => undo(review) }, "Undo", kbd("u"))
            : h("span.soft.small", review.state),
        ),
      ),
    )
  );
}

function scoreTable(scores) {
  if (!scores.length)
    return h("p.soft", "There are no runs yet. To make one, run ", h("code", "hmfs fit"));
  const rows = scores.map(({ run: name, score, predicted, out_of_fold }) => {
    const run = runNamed(name);
    if (score == null || !run) return [name, h("span.soft", "no score"), ""];
    return [
      [name, out_of_fold && h("span.soft", " *")],
      meter(score, run.threshold),
      h("bdi", saying(predicted, run)),
    ];
  });
  return [
    table(["Run", "Score", "Says"], rows),
    scores.some((each) => each.out_of_fold) &&
      h("p.soft.small", "* A training meme, scored by a fold that had not seen it."),
  ];
}

function effects(why, run) {
  if (why.reason) return null;
  const score = Object.values(why.effects).reduce((sum, effect) => sum + effect, why.baseline);
  return h(
    ".stack",
    h("h3", `How ${run.name} gets to ${fixed(score)}`),
    facts([
      ["the average meme", fixed(why.baseline)],
      ...Object.entries(why.effects).map(([input, effect]) => [`its ${input}`, signed(effect, 2)]),
    ]),
  );
}

function precedents(why, run) {
  if (why.reason) return h("p.soft", `${run.name} has none here: ${why.reason}.`);
  if (!why.precedents.length)
    return h("p.soft", `${run.name} reads no stored feature to find them by.`);
  const which = run.lists ? "memes" : "memes of each class";
  return [h("p.soft", `The nearest ${which} that ${run.name} learnt from.`), grid(why.precedents)];
}

function neighbours(id, chosen, signal) {
  const features = store.searches.meme.map(({ name }) => [name, name]);
  if (!features.length)
    return empty("No neighbours yet", "They are found by features. Compute some:", "hmfs embed");
  const by = chosen ?? features[0][0];
  const found = search({ id, feature: by, k: NEIGHBOURS, run: currentRun()?.name }, signal);
  return h(
    "section.below",
    h(
      ".row.spread",
      h("h2", "Neighbours"),
      toolbar("meme", { id }, [
        features.length > 1 && select("By", "by", features, by),
        h("a", { href: link("gallery", { like: id, by }) }, "More like this"),
      ]),
    ),
    later(
      found.then((memes) =>
        memes.length ? grid(memes) : h("p.soft", "No other meme has a vector."),
      ),
    ),
  );
}
