// The page of one job.

/** @import { Canary, Job, Rule } from "./api" */
import { badge, bar, card, facts, faint, h, sentence, table } from "./dom.js";
import { flow, partitions } from "./flow.js";
import { age, ago, bytes, count, span, words } from "./format.js";
import { phase } from "./list.js";

const NEWEST_SAVEPOINTS = 10;
const UPGRADE_PHASES = ["Checking", "Pausing", "Restoring"];
/** @type {Record<string, string>} */
const TONES = { Completed: "good", Promoted: "good", Failed: "error", HeldBack: "error" };

/** @type {(phase: string) => HTMLElement} */
const outcome = (phase) => badge(words(phase), TONES[phase] ?? "notice");

/** @param {Job} job */
function findings({ findings, phase }) {
  const items = findings.map((it) =>
    h("li", { class: it.severity.toLowerCase() }, h("strong", {}, words(it.reason)), sentence(it.message)),
  );
  const fine = h("li", { class: "good" }, h("strong", {}, "No findings"), h("span", {}, "Nothing holds this job up."));
  return h("ul", { class: "findings", "aria-label": "Findings" }, items, !items.length && phase === "Running" && fine);
}

/** @param {Rule} rule */
function hits({ neverMatched, records, matches }) {
  if (!records) return faint("no records yet");
  if (neverMatched) return badge("never matched", "warning");
  return [bar(matches / records), ` ${((100 * matches) / records).toPrecision(3)}%`];
}

/** @param {Rule[]} all */
function rules(all) {
  return card("Rules", table("Rules", all, [
    ["Rule", (it) => it.name],
    ["MaskingRule", (it) => [it.maskingRule, it.generation !== null && faint(` generation ${it.generation}`)]],
    ["Looks for", (it) => [`${it.finds} in `, it.fields.length ? h("code", {}, it.fields.join(", ")) : "any field"], "prose"],
    ["Records", (it) => count(it.records), "number"],
    ["Matched", (it) => count(it.matches), "number"],
    ["Share", hits],
  ]));
}

/**
 * @param {Canary} it
 * @param {string} now
 */
function canary(it, now) {
  const [elapsed, runs] = [Math.min(age(it.since, now), it.durationSeconds), it.phase === "Running"];
  const edits = it.maskingRules.map((rule) => `${rule.name}, generation ${rule.generation}`).join("; ");
  const progress = Math.min(elapsed / it.durationSeconds, it.minRecords ? it.records / it.minRecords : 1);
  return card(
    "Canary",
    h("p", {}, outcome(it.phase), `${edits} `, runs && bar(progress)),
    facts([
      ["Time", runs && `${span(elapsed)} of ${span(it.durationSeconds)}`],
      ["Records", runs ? `${count(it.records)} of ${count(it.minRecords)}` : count(it.records)],
      ["Exposed", count(it.exposed)],
      ["Rejected", count(it.rejected)],
      ["Cost", it.timePercent > 0 && `${it.timePercent}%`],
    ]),
    h("p", { class: "faint" }, sentence(it.message)),
  );
}

/**
 * @param {NonNullable<Job["upgrade"]>} it
 * @param {string} now
 */
function upgrade(it, now) {
  const at = UPGRADE_PHASES.indexOf(it.phase);
  const step = (/** @type {string} */ name, /** @type {number} */ index) =>
    index === at ? badge(`${name} for ${span(age(it.since, now))}`, "notice") : badge(name, index < at ? "good" : "");
  return card(
    "Upgrade",
    h("p", {}, UPGRADE_PHASES.flatMap((name, index) => [index > 0 && "→ ", step(name, index)])),
    facts([["To revision", it.to.name], ["Mode", it.mode], ["Image", it.to.image]]),
  );
}

/** @param {Job} job */
function checkpoints({ stages, now }) {
  const rows = stages.flatMap(({ name, partitions, checkpoints }) =>
    checkpoints ? [{ name, all: partitions.length, ...checkpoints }] : [],
  );
  return card("Checkpoints", table("Checkpoints", rows, [
    ["Stage", (it) => [`${it.name} `, it.failingShards > 0 && badge(`${it.failingShards} failing`, "error")]],
    ["Newest", (it) => (it.newest ? ago(it.newest, now) : faint("none since the start"))],
    ["Shards", (it) => `${it.shards} of ${it.all}`, "number"],
    ["Slowest", (it) => `${it.longestSeconds.toFixed(1)}s`, "number"],
    ["Size", (it) => bytes(it.bytes), "number"],
  ]));
}

/** @param {Job} job */
function savepoints({ savepoints: all, now }) {
  const rows = table("Savepoints", all.slice(0, NEWEST_SAVEPOINTS), [
    ["Name", (it) => it.name],
    ["Phase", (it) => outcome(it.phase)],
    ["Taken", (it) => ago(it.time, now)],
    ["Size", (it) => bytes(it.sizeBytes), "number"],
    ["Keys", (it) => it.keyVersions.join(", "), "number"],
  ]);
  const older = all.length > NEWEST_SAVEPOINTS && h("p", { class: "faint" }, `And ${all.length - NEWEST_SAVEPOINTS} older.`);
  return card("Savepoints", all.length ? rows : faint("None."), older);
}

/**
 * @param {NonNullable<Job["keys"]>} it
 * @param {string} now
 */
function keys(it, now) {
  return card("Data keys", facts([
    ["Active version", String(it.active)],
    ["Made", ago(it.created, now)],
    ["On its way", it.next !== null && String(it.next)],
    ["State needs", it.state.join(", ")],
    ["Savepoints need", it.savepoints.join(", ")],
  ]));
}

/** @param {Job["pods"][number]} pod */
function health({ troubles, answers, ready }) {
  if (troubles.length) return badge(words(troubles[0].reason), "error");
  return ready ? badge("Ready", "good") : answers ? badge("Starting", "notice") : badge("No answer", "warning");
}

/**
 * @param {Job} job
 * @param {Set<string>} expanded
 */
export function jobPage(job, expanded) {
  const [source, ...stateful] = job.stages;
  const [runs, workers] = [job.pods.length > 0, table("Workers", job.pods, [["Name", (it) => it.name], ["State", health]])];
  const title = h("h1", {}, h("a", { href: "#/" }, "Jobs"), faint(` / ${job.namespace} / `), job.name);
  return [
    h("div", { class: "title" }, title, phase(job), faint(`${job.readyWorkers} of ${job.workers} workers ready`)),
    findings(job),
    h("div", { class: "cards" }, job.upgrade && upgrade(job.upgrade, job.now), job.canary && canary(job.canary, job.now)),
    source && flow(job),
    source && runs && partitions(source, expanded),
    job.rules.length > 0 && rules(job.rules),
    h(
      "div",
      { class: "cards" },
      runs && stateful.map((stage) => partitions(stage, expanded)),
      stateful.length > 0 && [runs && checkpoints(job), savepoints(job)],
      job.keys && keys(job.keys, job.now),
      runs && card("Workers", workers, job.scaling.message && h("p", { class: "faint" }, sentence(job.scaling.message))),
    ),
  ];
}
