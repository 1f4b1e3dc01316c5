// Choosing memes by split, label and SQL. All three become one condition for the server.

import { h, select } from "./dom.js";
import { bind } from "./keys.js";
import { nameOf } from "./labels.js";
import { go, store } from "./state.js";

export const literal = (value) =>
  typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : String(value);

function labelConditions() {
  const { kind, values } = store.labels;
  const having = (value) =>
    kind === "lists" ? `list_contains(label, ${literal(value)})` : `label = ${literal(value)}`;
  return [
    ...values.map((value) => [having(value), nameOf(value)]),
    ["label IS NULL", "unlabelled"],
  ];
}

export function condition({ where, split, label }, ...others) {
  const typed = where?.trim().replace(/;+$/, "");
  const parts = [typed, split && `split = ${literal(split)}`, label, ...others].filter(Boolean);
  // The line break ends any comment.
  return parts.length > 1 ? parts.map((part) => `(${part}\n)`).join(" AND ") : parts[0];
}

export function filterFields(values, signal, { labels = true } = {}) {
  const sql = h("input.sql", {
    id: "where",
    name: "where",
    value: values.where,
    "aria-label": "SQL filter",
    placeholder: "length(text) < 40 AND text ILIKE '%cat%'",
    spellcheck: "false",
    autocomplete: "off",
    title: `A condition on: ${store.columns.join(", ")}`,
  });
  bind(signal, [["f", "Filter with SQL", () => sql.select()]]);
  const splits = store.splits.map((split) => [split, split]);
  return [
    h("label.box.grow", h("span.prefix", "WHERE"), sql),
    splits.length > 0 && select("Split", "split", [["", "any"], ...splits], values.split),
    labels && select("Label", "label", [["", "any"], ...labelConditions()], values.label),
  ];
}

/** A form whose fields are the values in the view's address. */
export function toolbar(view, kept, ...rows) {
  function onsubmit(event) {
    event.preventDefault();
    go(view, { ...kept, ...Object.fromEntries(new FormData(event.target)) });
  }
  const onchange = ({ target }) => target.matches("select") && target.form.requestSubmit();
  return h(
    "form.toolbar",
    { onsubmit, onchange },
    rows.map((row) => h(".row", row)),
    h("button", { hidden: true }),
  );
}
