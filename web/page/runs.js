// The runs, and a comparison of those that are ticked, on the same memes.

import { get } from "./api.js";
import { count, empty, fixed, h, later, moment, plural, select, signed, table } from "./dom.js";
import { literal, toolbar } from "./filter.js";
import { refitControl } from "./refit.js";
import { go, link, runNamed, store } from "./state.js";

const NONE = ",";

export function runs(values, signal) {
  if (!store.runs.length) {
    return empty(
      "No runs yet",
      "A run is a classifier fitted on the store's labels. Fit one here, or with:",
      "hmfs fit",
      refitControl(signal),
    );
  }
  const chosen = values.runs ? values.runs.split(",").filter(runNamed) : newestPair();
  const split = values.split ?? "dev";
  const splits = [...new Set(["dev", ...store.splits])].map((name) => [name, name]);
  const toggle = (name) => {
    const next = chosen.includes(name)
      ? chosen.filter((other) => other !== name)
      : [...chosen, name];
    go("runs", { split, runs: next.join() || NONE });
  };
  const compared = chosen.length > 0 && get("comparison", { run: chosen, split }, signal);
  return [
    h("h1.unseen", "Runs"),
    h(
      ".panel.runs",
      table(
        ["Run", "When fitted", "Head", "Features", "Predicts", "Training memes", "Date"],
        store.runs
          .toReversed()
          .map((run) => [
            h(
              "label.row",
              h("input", {
                type: "checkbox",
                id: `tick-${run.name}`,
                checked: chosen.includes(run.name),
                onchange: () => toggle(run.name),
              }),
              run.name,
            ),
            [
              `${run.headline.title} `,
              figure(run.headline.metric),
              h("span.soft", ` on ${run.headline.on}`),
            ],
            run.head + (run.rules ? " + rules" : ""),
            run.features.join(", "),
            run.target,
            count(run.rows),
            moment(run.created),
          ]),
      ),
    ),
    h(
      "section.below",
      h(
        ".row.spread",
        h("h2", "Comparison"),
        toolbar("runs", { runs: values.runs }, [select("Split", "split", splits, split)]),
      ),
      compared
        ? later(compared.then(comparison), "Scoring…")
        : h("p.soft", "Tick the runs to compare."),
    ),
  ];
}

function newestPair() {
  const newest = store.runs.at(-1);
  const alike = ({ target, lists, values }) =>
    target === newest.target &&
    lists === newest.lists &&
    (lists || String(values) === String(newest.values));
  return store.runs
    .filter(alike)
    .slice(-2)
    .map(({ name }) => name)
    .reverse();
}

/** An interval on a scale from `from` to `to`, with a tick at `mark`. */
function interval({ value, low, high }, [from, to], mark, colour) {
  const at = (number) => (number - from) / (to - from);
  return (
    value != null &&
    h("span.interval", {
      "--value": at(value),
      "--low": at(low),
      "--high": at(high),
      "--mark": at(mark ?? from),
      "--colour": colour,
    })
  );
}

const figure = ({ value, low, high }, write = (number) => fixed(number, 3)) =>
  value == null
    ? h("span.soft", "undefined")
    : [h("b", write(value)), h("span.soft", ` (${write(low)} to ${write(high)})`)];

function comparison({ runs: measured, pairs, cautions, titles, split }) {
  const colour = (place) => `var(--c${place})`;
  const metric = (name) =>
    h(
      ".panel.metric",
      h("h3", titles[name] ?? name),
      measured.map(({ run, metrics, fresh }, place) => [
        h(
          ".row.spread",
          h("span", h("span.dot", { "--colour": colour(place) }), run),
          h("span", figure(metrics[name])),
        ),
        interval(metrics[name], [0, 1], metrics[name].constant, colour(place)),
        fresh && h(".row.spread.small.soft", "not in train", h("span", figure(fresh[name]))),
      ]),
    );
  return [
    h("p.soft", `On ${plural(measured[0].rows, `labelled ${split} meme`)}, with 95% intervals.`),
    cautions.map((caution) => h("p.caution", caution)),
    pairs.map((pair) => differences(pair, titles, split)),
    h(".metrics", Object.keys(measured[0].metrics).map(metric)),
    h(
      "p.soft.small",
      "Each scale runs from 0 to 1. Its tick is the best that one answer for every meme can do.",
    ),
  ];
}

function differences(pair, titles, split) {
  const [{ run, against }] = pair;
  const reach = 1.1 * Math.max(0.01, ...pair.flatMap(({ low, high }) => [-low, high]));
  const where =
    `id IN (SELECT id FROM predictions WHERE run IN (${literal(run)}, ${literal(against)}) ` +
    "GROUP BY id HAVING count(DISTINCT label) > 1)";
  const within = store.splits.includes(split) ? split : null;
  return h(
    ".panel.stack.differences",
    h(
      ".row.spread",
      h("h3", `${run} minus ${against}, paired on the same memes`),
      h("a", { href: link("gallery", { where, split: within }) }, "See where they disagree"),
    ),
    table(
      ["Metric", "Difference", "", "Verdict"],
      pair.map((each) => [
        titles[each.metric] ?? each.metric,
        figure(each, signed),
        interval(each, [-reach, reach], 0, each.better ? "var(--c2)" : "var(--soft)"),
        h(each.better ? "b.good" : "span.soft", each.verdict),
      ]),
    ),
  );
}
