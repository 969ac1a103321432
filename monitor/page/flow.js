// A job's stages, and the partitions that they read.

/** @import { Job, Partition, Stage } from "./api" */
import { badge, bar, card, facts, faint, h, scrolling, table } from "./dom.js";
import { age, count, rate, span, utc } from "./format.js";

const FIRST_ROWS = 12;
const BUSY_PERCENT = 80;
const WAITS = {
  InvalidRecord: "at an invalid record",
  NoLeader: "no leader",
  Dependency: "its next record waits",
  Ahead: "paused: far ahead",
  Backpressure: "paused: backpressure",
  Hold: "paused by the operator",
  Restoring: "restoring",
  Failing: "its worker keeps failing",
  Firing: "writing a window",
};

/** @type {(role: string, names: string[]) => HTMLElement} */
const topics = (role, names) => h("li", { class: "topic" }, faint(role), names.map((name) => h("p", {}, name)));

/** @type {(perSecond: number, tone?: string) => HTMLElement} */
const arrow = (perSecond, tone = "") => h("li", { class: `arrow ${tone}` }, rate(perSecond));

/** @type {(name: string, percent: number, tone: string) => HTMLElement} */
const share = (name, percent, tone) => h("p", {}, faint(name), bar(percent / 100, tone), h("span", {}, `${percent}%`));

/**
 * @param {Stage} stage
 * @param {boolean} isLast
 */
function box(stage, isLast) {
  const busy = stage.busyPercent >= BUSY_PERCENT ? "warning" : "";
  return h(
    "li",
    { class: `stage ${busy}` },
    h("h3", {}, stage.name),
    h("ul", {}, stage.steps.map((step) => h("li", {}, step))),
    !isLast && share("Backpressure", stage.backpressurePercent, "warning"),
    share("Busy", stage.busyPercent, busy),
    h("p", {}, faint("Lag"), h("span", {}, count(stage.lag))),
  );
}

/** @param {Job} job */
export function flow({ stages, sources, sink, records, watermark, now }) {
  const middle = stages.flatMap((stage, index) => [
    box(stage, index === stages.length - 1),
    arrow(stage.outPerSecond, stage.backpressurePercent ? "warning" : ""),
  ]);
  const chain = [topics("from", sources), arrow(stages[0].inPerSecond), ...middle, topics("to", [sink ?? ""])];
  const sums = facts([
    ["Read", count(records.read)],
    ["Written", count(records.written)],
    ["Invalid", count(records.invalid)],
    ["Late", count(records.late)],
    ["Partly late", records.partlyLate ? count(records.partlyLate) : undefined],
    ["Watermark", watermark?.time && `${utc(watermark.time)} UTC, ${span(age(watermark.time, now))} behind`],
  ]);
  return card("Stages", scrolling("The chain of stages", h("ol", { class: "flow" }, chain)), sums);
}

/** @param {Partition} it */
function marks(it) {
  const all = [
    it.stalledSeconds !== null && badge(`stalled for ${span(it.stalledSeconds)}`, "error"),
    it.wait && badge(WAITS[it.wait], ["InvalidRecord", "Dependency", "Failing", "NoLeader"].includes(it.wait) ? "error" : "notice"),
    it.holdsWatermark && badge("holds time back", it.stalledSeconds === null ? "notice" : "warning"),
    it.idle && badge("idle"),
  ];
  return all.some(Boolean) || !it.worker || it.lag === null ? all : faint(it.lag === 0 ? "caught up" : "reading");
}

/** @type {(it: Partition) => number} */
const interest = (it) => (it.holdsWatermark ? 2e18 : it.stalledSeconds === null ? 0 : 1e18) + (it.lag ?? 0);

/**
 * Of many, it shows those that matter most, unless `expanded` names the stage.
 * @param {Stage} stage
 * @param {Set<string>} expanded
 */
export function partitions({ name, partitions: all, checkpoints }, expanded) {
  const [isSource, showsAll] = [!checkpoints, expanded.has(name)];
  const ranked = all.toSorted((a, b) => interest(b) - interest(a));
  const shown = new Set(showsAll ? all : ranked.slice(0, FIRST_ROWS));
  const most = all.reduce((most, it) => Math.max(most, it.lag ?? 0), 100);
  const title = isSource ? "Source partitions" : `Shards of ${name}`;
  const rows = table(title, all.filter((it) => shown.has(it)), [
    all.some((it) => it.topic !== all[0].topic) && ["Topic", (it) => it.topic],
    [isSource ? "Partition" : "Shard", (it) => String(it.partition), "number"],
    isSource && ["Offset", (it) => count(it.offset), "number"],
    ["Lag", (it) => [count(it.lag), " ", bar((it.lag ?? 0) / most, it.stalledSeconds === null ? "" : "error")], "number"],
    all.some((it) => it.watermark) && ["Watermark (UTC)", (it) => utc(it.watermark)],
    ["Worker", (it) => it.worker ?? faint("none")],
    ["State", marks],
  ]);
  const label = showsAll ? `Show the ${FIRST_ROWS} that lag most` : `Show all ${all.length}`;
  const more = all.length > FIRST_ROWS && h("button", { type: "button", "data-expands": name }, label);
  return card(title, all.length ? rows : faint("No worker has reported any."), more);
}
