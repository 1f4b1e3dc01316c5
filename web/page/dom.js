// Builds elements. Strings always become text nodes, so a caption can never become markup.

/** h("a.card", { href }, "text", child). Children may be nested arrays, null or false. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (number, digits = 2) => number?.toFixed(digits).replace("-", "−") ?? "–";
export const signed = (number, digits = 3) => (number > 0 ? "+" : "") + fixed(number, digits);
export const percent = (share) => `${(100 * share).toFixed(0)}%`;
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** A labelled drop-down. `choices` are [value, text] pairs. */
export function select(title, name, choices, chosen) {
  const options = choices.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("label.field", title, h("select", { name, id: `choose-${name}` }, options));
}

export function table(headers, rows) {
  const cells = ([first, ...others]) => [
    h("th", { scope: "row" }, first),
    others.map((cell) => h("td", cell)),
  ];
  return h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headers.map((header) => h("th", { scope: "col" }, header)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => h("tr", cells(row))),
      ),
    ),
  );
}

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** Says why there is nothing here, and what to do about it. */
export function empty(title, advice, ...actions) {
  const shown = actions.map((action) => (typeof action === "string" ? h("code", action) : action));
  return h(".empty", h("h2", title), h("p", advice), shown);
}

export const problem = (error) =>
  h(
    "p.error",
    { role: "alert" },
    error.message.replace(/^./, (first) => first.toUpperCase()),
  );

export const pending = new Set();

/** A place that says it is waiting, and then holds what the promise gives, or its error. */
export function later(promise, waiting = "Loading…") {
  const place = h(".later", { "aria-busy": "true" }, waiting && h("p.waiting", waiting));
  const done = promise
    .catch((error) => error.name !== "AbortError" && problem(error))
    .then((children) => {
      fill(place, children).removeAttribute("aria-busy");
      pending.delete(done);
    });
  pending.add(done);
  return place;
}

let fading;

export function toast(message, { failed = false } = {}) {
  const place = document.querySelector("#toast");
  fill(place, h(failed ? "p.failed" : "p", message));
  clearTimeout(fading);
  fading = setTimeout(() => fill(place), failed ? 10000 : 2500);
}
