// Fitting again from the page. The server does it in another process, so labelling goes on.

import { get, post } from "./api.js";
import { fill, h, problem, toast } from "./dom.js";
import { bind, kbd } from "./keys.js";
import { currentRun, link, redraw, refreshStore, store } from "./state.js";

const POLL_MS = 700;

/** `saved` resolves once the reviews under way are stored. `onfitted` follows a new run. */
export function refitControl(signal, { saved = () => {}, onfitted = redraw } = {}) {
  const status = h(".stack.small", { role: "status" });
  const button = h("button", { id: "refit", onclick: start });
  let running = false;

  async function show(fit) {
    if (running && fit.state === "done") {
      sessionStorage.run = fit.run;
      await refreshStore(signal);
      toast(`Fitted ${fit.run}`);
      onfitted();
    }
    running = fit.state === "running";
    button.ariaDisabled = running;
    fill(
      button,
      currentRun() ? h("span.clip", `Refit ${currentRun().name}`) : "Fit a first run",
      kbd("g f"),
    );
    fill(
      status,
      running && [
        h("progress", fit.total ? { value: fit.done, max: fit.total } : {}),
        h("span.soft", fit.step),
      ],
      fit.state === "failed" && problem({ message: fit.error }),
      fit.state === "done" &&
        h(
          "p",
          `Fitted ${fit.run}. `,
          fit.source &&
            h(
              "a",
              { href: link("runs", { runs: `${fit.run},${fit.source}` }) },
              `Compare with ${fit.source}`,
            ),
        ),
    );
    if (running) setTimeout(poll, POLL_MS);
  }

  const fail = (error) => signal.aborted || show({ state: "failed", error: error.message });
  const poll = () => get("refit", {}, signal).then(show).catch(fail);

  async function start() {
    if (running) return;
    await saved();
    post("refit", { run: currentRun()?.name }).then(show).catch(fail);
  }

  if (!store.runs.length && !store.searches.meme.length)
    return h("p.soft", "A run needs features: ", h("code", "hmfs embed"));
  bind(signal, [["g f", "Fit again, with the latest labels", start]]);
  show({});
  poll();
  return h(".stack.refit", button, status);
}
