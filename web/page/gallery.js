// The gallery: all memes a page at a time, or those most like a phrase, a picture or a meme.

import { get, search } from "./api.js";
import { bindGrid, grid } from "./cards.js";
import { count, empty, h, later, plural, select } from "./dom.js";
import { condition, filterFields, literal, toolbar } from "./filter.js";
import { bind, kbd } from "./keys.js";
import { currentRun, go, link, store } from "./state.js";

const PAGE = 60;
const NEAREST = 120;
const WORDS = "(words)";
const ORDERS = [
  ["", "as stored"],
  ["highest", "highest score"],
  ["lowest", "lowest score"],
  ["errors", "worst errors"],
];

// A file cannot be part of an address, which only says that the latest upload is meant.
let upload = null;

export function gallery(values, signal) {
  if (!store.memes)
    return empty("The store has no memes", "Add some, then reload this page.", "hmfs ingest PATH");
  const { q, like } = values;
  const image = values.picture && upload;
  const ways = waysToSearch(image ? "picture" : like ? "meme" : "phrase");
  const by = ways.find(([name]) => name === values.by)?.[0] ?? ways[0]?.[0];
  const ranked = Boolean(image || like || (q && by !== WORDS));
  const words = q && by === WORDS && `contains(lower(text), lower(${literal(q)}))`;
  const asked = { where: condition(values, words), run: currentRun()?.name };
  const subject = image ? { image } : like ? { id: like } : { text: q };
  const results = ranked
    ? nearest({ ...asked, ...subject, feature: by }, signal)
    : page(asked, values, signal);

  const box = h("input", {
    id: "phrase",
    name: "q",
    type: "search",
    value: q,
    "aria-label": "Search",
    autocomplete: "off",
    placeholder: by === WORDS ? "Search the captions" : "Describe a meme: a cat in a mask",
  });
  const whole = { ...values, q: null, like: null, picture: null, by: null, page: null };
  const pinned =
    (image || like) &&
    h(
      ".box.grow.pinned",
      "Like",
      h("bdi", image?.name ?? like),
      h("a", { href: link("gallery", whole) }, "Clear"),
    );
  bind(signal, [["/", "Search", () => (pinned ? go("gallery", whole) : box.select())]]);
  bindGrid(signal);
  const orders = ORDERS.filter(([order]) => order !== "errors" || currentRun()?.target === "label");
  return [
    h("h1.unseen", "Gallery"),
    toolbar(
      "gallery",
      { like, picture: image && values.picture },
      [
        pinned || h("label.box.grow.search", box, kbd("/")),
        ways.length > 1 && select("By", "by", ways, by),
        store.searches.picture.length > 0 && pictureButton(whole, signal),
      ],
      [
        filterFields(values, signal),
        !ranked && currentRun() && select("Order", "order", orders, values.order),
      ],
    ),
    later(results, ranked ? "Searching…" : "Loading…"),
  ];
}

function waysToSearch(kind) {
  const ways = store.searches[kind].map(({ name, reads }) => [
    name,
    reads ? `${reads} (${name})` : name,
  ]);
  return kind === "phrase" ? [...ways, [WORDS, "exact words"]] : ways;
}

function pictureButton(values, signal) {
  function use(file) {
    if (!file) return;
    upload = file;
    go("gallery", { ...values, picture: Date.now() });
  }
  const input = h("input", {
    type: "file",
    accept: "image/*",
    hidden: true,
    onchange: () => use(input.files[0]),
  });
  addEventListener("paste", (event) => use(event.clipboardData.files[0]), { signal });
  addEventListener(
    "dragover",
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
    { signal },
  );
  addEventListener(
    "drop",
    (event) => {
      if (event.dataTransfer.files.length) event.preventDefault();
      use(event.dataTransfer.files[0]);
    },
    { signal },
  );
  bind(signal, [["p", "Search by picture; or paste or drop one", () => input.click()]]);
  return [
    input,
    h(
      "button",
      { type: "button", title: "Or paste or drop one", onclick: () => input.click() },
      "Search by picture",
    ),
  ];
}

const nothing = () =>
  empty(
    "No meme matches",
    "Loosen the search or the filter.",
    h("a", { href: "#gallery" }, "Show all memes"),
  );

async function nearest(asked, signal) {
  const memes = await search({ ...asked, k: NEAREST }, signal);
  if (!memes.length) return nothing();
  return [
    h("p.summary", { role: "status" }, `The nearest ${plural(memes.length, "meme")}`),
    grid(memes, { home: true }),
  ];
}

async function page(asked, values, signal) {
  const number = Math.max(1, parseInt(values.page) || 1);
  const offset = (number - 1) * PAGE;
  const order = asked.run && values.order;
  const { total, memes } = await get("memes", { ...asked, order, offset, limit: PAGE }, signal);
  if (!memes.length) return nothing();

  const last = Math.ceil(total / PAGE);
  const turn = (step) =>
    number + step >= 1 &&
    number + step <= last &&
    go("gallery", { ...values, page: number + step });
  bind(signal, [[["[", "]"], "Previous or next page", (key) => turn(key === "[" ? -1 : 1)]]);
  const pager = () =>
    last > 1 &&
    h(
      ".row.pager",
      h("button", { disabled: number === 1, onclick: () => turn(-1) }, "Previous"),
      h("span.soft", `${count(number)} of ${count(last)}`),
      h("button", { disabled: number === last, onclick: () => turn(1) }, "Next"),
    );
  return [
    h(
      ".row.spread.summary",
      h("p", { role: "status" }, plural(total, "meme"), nextStep()),
      pager(),
    ),
    grid(memes, { home: true }),
    pager(),
  ];
}

function nextStep() {
  const step = (gain, command) => h("span.soft", ` · For ${gain}, run `, h("code", command));
  if (!store.searches.meme.length) return step("search by meaning and the map", "hmfs embed");
  return !store.runs.length && step("scores", "hmfs fit");
}
