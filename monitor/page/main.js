// Asks the API for what the address names, every two seconds, and shows it.

/** @import { Job, Summary } from "./api" */
import { h, patch, sentence } from "./dom.js";
import { jobPage } from "./job.js";
import { listPage } from "./list.js";

const EVERY_MILLIS = 2000;
const PATIENCE_MILLIS = 20000;

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, connection, pause] = [find("main"), find("#connection"), find("#pause")];
/** @type {Set<string>} */
const expanded = new Set();
/** @type {Job | {jobs: Summary[]} | {error: string} | undefined} */
let data;
let [filter, isPaused, timer, request] = ["", false, 0, new AbortController()];

function show() {
  if (!data) return;
  const page =
    "jobs" in data ? listPage(data.jobs, filter)
    : "error" in data ? [h("section", {}, sentence(data.error), ". ", h("a", { href: "#/" }, "All jobs"))]
    : jobPage(data, expanded);
  document.title = "name" in data ? `${data.name} · Culvert` : "Culvert";
  patch(main, h("main", {}, page));
}

/** Old figures stay, but must not pass for live ones. */
function say(/** @type {string} */ text, hasFailed = false) {
  if (connection.textContent !== text) connection.textContent = text;
  connection.className = hasFailed ? "error" : "";
  main.classList.toggle("stale", hasFailed);
}

async function refresh() {
  clearTimeout(timer);
  request.abort();
  const { signal } = (request = new AbortController());
  const path = location.hash.match(/^#(\/[\w-]+\/\w[\w.-]*)$/)?.[1] ?? "";
  try {
    const reply = await fetch(`api/v1/jobs${path}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLIS)]) });
    const body = await reply.json();
    if (!reply.ok && reply.status !== 404) throw new Error(body.error);
    data = body;
    show();
    say(isPaused ? "Paused" : "Live");
  } catch (error) {
    if (signal.aborted) return;
    say(`Not live: ${error instanceof Error ? error.message : error}`, true);
  }
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, EVERY_MILLIS);
}

addEventListener("hashchange", () => {
  data = undefined;
  expanded.clear();
  main.replaceChildren("Loading…");
  main.focus({ preventScroll: true });
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
main.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement) filter = target.value;
  show();
});
main.addEventListener("click", ({ target }) => {
  const stage = target instanceof HTMLElement && target.dataset.expands;
  if (!stage) return;
  if (!expanded.delete(stage)) expanded.add(stage);
  show();
});
pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
  refresh();
});
find("#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
refresh();
