// The list of jobs.

/** @import { Summary } from "./api" */
import { badge, h, sentence, table } from "./dom.js";
import { words } from "./format.js";

const TONES = { Stalled: "error", Reconciling: "notice", Ready: "good" };

/** @type {(job: Summary) => HTMLElement} */
export const phase = (job) => badge(job.phase, job.phase === "Suspended" && !job.cause ? "" : TONES[job.health]);

/** @type {(job: Summary) => number} */
const calm = (job) => (job.health === "Stalled" ? 0 : job.cause || job.warnings.length ? 1 : 2);

/** @type {(job: Summary) => HTMLElement} */
const link = (job) => h("a", { href: `#/${encodeURIComponent(job.namespace)}/${encodeURIComponent(job.name)}` }, job.name);

/** @param {Summary} job */
function troubles(job) {
  const cause = job.cause && h("p", {}, badge(words(job.cause.reason), TONES[job.health]), sentence(job.cause.message));
  return [cause, ...job.warnings.map((it) => h("p", {}, badge(words(it.reason), "warning"), sentence(it.message)))];
}

/**
 * Those that need a look come first.
 * @param {Summary[]} jobs
 * @param {string} filter
 */
export function listPage(jobs, filter) {
  const shown = jobs.filter((job) => `${job.namespace}/${job.name}`.includes(filter.trim().toLowerCase()));
  const search = h("input", { type: "search", value: filter, placeholder: "Filter by name", "aria-label": "Filter by name" });
  const rows = table("Jobs", shown.sort((a, b) => calm(a) - calm(b)), [
    ["Job", link],
    ["Namespace", (job) => job.namespace],
    ["Phase", phase],
    ["Workers", (job) => `${job.readyWorkers} of ${job.workers}`, "number"],
    ["Conditions", troubles, "prose"],
  ]);
  const none = jobs.length ? "No job has that in its name." : "There is no StreamJob yet.";
  return [h("div", { class: "title" }, h("h1", {}, "Jobs"), search), h("section", {}, shown.length ? rows : none)];
}
