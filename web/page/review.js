// Review: label one meme after another. A key moves on at once, and the saves follow in order.

import { get, post } from "./api.js";
import { caption, meter, picture, pictureAddress } from "./cards.js";
import { count, empty, facts, fill, h, percent, plural, problem, toast } from "./dom.js";
import { filterFields, toolbar } from "./filter.js";
import { bind, kbd } from "./keys.js";
import { labelChips, labelPicker, nameOf, saying } from "./labels.js";
import { refitControl } from "./refit.js";
import { currentRun, link, redraw, store, trail } from "./state.js";

const QUEUES = { informative: "Most informative", random: "Random" };
const REASONS = { unsure: "The run is unsure of it.", disputes: "The run disputes its label." };
const REFILL_AT = 5;
const REMEMBERED = 200;

// This tab's reviews, latest last, as { meme, label, review }. They outlive a reload, for undo.
const done = JSON.parse(sessionStorage.reviews ?? "[]");
let saving = Promise.resolve();
let unsaved = 0;

function inOrder(work) {
  unsaved++;
  saving = saving.then(work).finally(() => {
    unsaved--;
    sessionStorage.reviews = JSON.stringify(done.filter(({ review }) => review).slice(-REMEMBERED));
  });
  return saving;
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

export function review(values, signal) {
  const run = currentRun()?.target === "label" ? currentRun() : null;
  const queue = values.queue in QUEUES ? values.queue : run ? "informative" : "random";
  const asked = { where: values.where?.trim(), split: values.split, run: run?.name };
  const tabs = h(
    ".tabs",
    Object.entries(QUEUES).map(([name, title]) =>
      h(
        "a",
        {
          href: link("review", { ...values, queue: name }),
          "aria-current": name === queue && "true",
        },
        title,
      ),
    ),
  );
  const form = toolbar("review", { queue }, [
    tabs,
    filterFields(values, signal, { labels: false }),
  ]);
  // Or the next key, which is meant as a label, would be typed into the filter.
  form.addEventListener(
    "submit",
    () => document.activeElement.matches("input") && document.activeElement.blur(),
  );
  const bar = [h("h1.unseen", "Review"), form];
  if (queue === "informative" && !run) {
    return [
      bar,
      empty(
        "This queue needs a run that predicts the label",
        "It offers the memes that the run is least " +
          "sure of. Label some from the random queue, then fit one.",
        refitControl(signal),
      ),
    ];
  }
  Object.assign(trail, { address: location.hash, ids: [], id: null });
  return [bar, desk(queue, asked, signal)];
}

function desk(queue, asked, signal) {
  const stage = h("section.panel.focal.stage", { "aria-live": "polite" });
  const recent = h("ul.history");
  const estimate = h(".stack");
  let waiting = [];
  let loading = null;
  let answeredMeanwhile = [];

  function refill() {
    if (loading) return;
    answeredMeanwhile = [];
    loading = saving
      .then(() => get("queue", { ...asked, queue }, signal))
      .then(
        (memes) => {
          const known = new Set([...waiting, ...answeredMeanwhile].map(({ id }) => id));
          const wasEmpty = !waiting.length;
          waiting.push(...memes.filter(({ id }) => !known.has(id)));
          loading = null;
          if (wasEmpty) show();
        },
        (error) => {
          loading = null;
          if (!waiting.length && !signal.aborted) fill(stage, problem(error));
        },
      );
  }

  function show() {
    const [meme, next] = waiting;
    if (meme) fill(stage, picture(meme, "large"), caption(meme), about(meme, queue));
    else if (loading) fill(stage, h("p.waiting", "Choosing memes…"));
    else
      fill(
        stage,
        empty(
          "Nothing is left to review",
          "Loosen the filter, try the other queue, or ingest more memes.",
        ),
      );
    picker.preset(queue === "random" ? null : meme?.label);
    if (next?.picture) new Image().src = pictureAddress(next);
    listRecent(recent);
  }

  function afterSaving() {
    if (signal.aborted || unsaved) return;
    if (queue === "random") showEstimate(estimate, asked, signal);
    listRecent(recent);
  }

  function choose(label) {
    const meme = waiting.shift();
    if (!meme) return;
    const entry = { meme, label, queue };
    done.push(entry);
    answeredMeanwhile.push(meme);
    inOrder(async () => {
      try {
        entry.review = (
          await post("review", { id: meme.id, label, queue, reviewer: localStorage.reviewer })
        ).review;
      } catch (error) {
        toast(`Not saved: ${error.message}`, { failed: true });
        if (done.includes(entry)) done.splice(done.indexOf(entry), 1);
        bringBack(meme);
      }
    }).then(afterSaving);
    if (waiting.length <= REFILL_AT) refill();
    show();
  }

  function bringBack(meme) {
    waiting = [meme, ...waiting.filter(({ id }) => id !== meme.id)];
    show();
  }

  function undo() {
    const entry = done.pop();
    if (!entry) return toast("There is nothing to undo");
    // A meme that was picked for being hard would bias the random sample.
    if (entry.queue === queue) bringBack(entry.meme);
    inOrder(async () => {
      try {
        if (entry.review) await post("undo", { review: entry.review });
        toast(`Undid the review of ${entry.meme.id}`);
      } catch (error) {
        toast(`Not undone: ${error.message}`, { failed: true });
        waiting = waiting.filter((meme) => meme !== entry.meme);
        show();
      }
    }).then(afterSaving);
  }

  const picker = labelPicker(signal, choose);
  bind(signal, [
    ["s", "Skip this meme", () => choose(null)],
    ["u", "Undo the last review", undo],
  ]);
  refill();
  show();
  afterSaving();
  const reviewer = h("input.grow", {
    value: localStorage.reviewer,
    maxlength: 100,
    placeholder: "optional",
    onchange: () => (localStorage.reviewer = reviewer.value.trim()),
  });
  // Swapping the meme under a reviewer's fingers would mislabel it, so a new run waits its turn.
  function onfitted() {
    if (!waiting.length) return redraw();
    asked.run = currentRun().name;
    waiting = waiting.slice(0, 1);
    refill();
  }
  return h(
    ".split.review",
    stage,
    h(
      "aside.stack",
      h(
        "section.panel.stack.labelling",
        picker,
        h(
          ".row",
          h("button.grow", { onclick: () => choose(null) }, "Skip", kbd("s")),
          h("button.grow", { onclick: undo }, "Undo", kbd("u")),
        ),
      ),
      queue === "random" && h("section.panel.stack", h("h2", "Estimates"), estimate),
      h(
        "section.panel.stack",
        h("h2", "Learn from the reviews"),
        refitControl(signal, { saved: () => saving, onfitted }),
      ),
      h(
        "section.panel.stack",
        h("h2", "Your latest"),
        recent,
        h("label.field", "Your name", reviewer),
      ),
    ),
  );
}

function about(meme, queue) {
  // Seeing the label or the score would sway the answer, and with it the estimates.
  if (queue === "random")
    return h(
      "p.soft.small",
      h("bdi", meme.id),
      " · Its label and score are hidden, so as not to sway you.",
    );
  const run = currentRun();
  return h(
    ".row.small.soft",
    h("a", { href: link("meme", { id: meme.id }) }, h("bdi", meme.id)),
    labelChips(meme.label),
    h("span", REASONS[meme.reason]),
    meme.score != null && [
      h("bdi", `It says: ${saying(meme.predicted, run)}`),
      meter(meme.score, run.threshold),
    ],
  );
}

function listRecent(list) {
  const lines = done
    .slice(-5)
    .reverse()
    .map(({ meme, label, review }) =>
      h(
        "li.row.spread",
        h("a.clip.grow", { href: link("meme", { id: meme.id }) }, h("bdi", meme.id)),
        !review && h("span.soft.small", "saving…"),
        label == null ? h("span.chip.blank", "skipped") : labelChips(label, 1),
      ),
    );
  fill(list, lines.length ? lines : h("li.soft", "Nothing yet."));
}

async function showEstimate(place, asked, signal) {
  const range = ({ value, low, high }) => [
    h("b", percent(value)),
    h("span.soft", ` (${percent(low)} to ${percent(high)})`),
  ];
  const shown = await get("estimate", asked, signal).then((found) => {
    if (!found.reviewed)
      return h(
        "p.soft",
        `Label a few to estimate the rates among all ${plural(found.population, "meme")}.`,
      );
    const rates = [
      ...store.labels.values.map((value, place) => [
        nameOf(value),
        found.shares[store.labels.names[place]],
      ]),
      ["wrong file labels", found.wrong_file_labels],
      [`accuracy of ${asked.run}`, found.run_accuracy],
    ];
    return [
      facts(
        rates.filter(([, rate]) => rate?.value != null).map(([name, rate]) => [name, range(rate)]),
      ),
      h(
        "p.soft.small",
        `From ${count(found.reviewed)} of ${plural(found.population, "meme")}, with 95% intervals.`,
      ),
    ];
  }, problem);
  fill(place, shown);
}
