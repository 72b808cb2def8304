// Live plots of rates and backlog. The service keeps no record of these, so they begin when the page is opened.

import { h } from "../dom.js";
import { ABSENT, bytes, compact, count, duration } from "../format.js";
import { card, stat } from "./basics.js";

/** A plot spans the shortest of these that holds its samples, in seconds. */
const SPANS = [30, 60, 120, 300];
/** Samples further apart, as when the tab was hidden, are not joined. */
const LONGEST_GAP_SECONDS = 15;

/** @typedef {{at: number, received: number, delivered: number, lost: number, backlog: number}} Sample */
/** @typedef {[keyof Sample, string]} Series */

/**
 * Kept across pages, by what is plotted.
 * @type {Map<string, {last: Sample, samples: Sample[]}>}
 */
const histories = new Map();
addEventListener("loggedout", () => histories.clear());

/**
 * Turns counters into rates.
 * @type {(subject: string, load: Load) => Sample[]}
 */
function record(subject, { events: { received, delivered, lost }, backlog }) {
  const now = { at: performance.now() / 1000, received, delivered, lost, backlog };
  const { last, samples } = histories.get(subject) ?? { last: now, samples: [] };
  const elapsed = now.at - last.at;
  /** @param {keyof Sample} counter */
  const rate = (counter) => Math.max(0, now[counter] - last[counter]) / elapsed;
  const recent = samples.filter(({ at }) => now.at - at < Math.max(...SPANS));
  // Counters fall only at a restart, across which there is no rate.
  if (received >= last.received && elapsed > 0 && elapsed < LONGEST_GAP_SECONDS) {
    recent.push({ ...now, received: rate("received"), delivered: rate("delivered"), lost: rate("lost") });
  }
  histories.set(subject, { last: now, samples: recent });
  return recent;
}

/**
 * A round number at or above the peak, whose half is round too.
 * @param {number} peak
 */
export function ceiling(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(peak, 2)));
  return magnitude * ([2, 4, 6, 8].find((step) => step * magnitude >= peak) ?? 10);
}

/** @param {number} top */
export const scale = (top) =>
  h(
    "div.scale",
    {},
    [top, top / 2, 0].map((value) => h("span", {}, compact(value))),
  );

export const grid = () => [0, 50, 100].map((y) => h("line", { x1: 0, x2: 100, y1: y, y2: y }));

/** @type {(title: string, samples: Sample[], series: Series[]) => HTMLElement} */
function plot(title, samples, series) {
  const [first, last] = [samples.at(0), samples.at(-1)];
  const end = last?.at ?? 0;
  const span = SPANS.find((seconds) => seconds >= end - (first?.at ?? 0)) ?? Math.max(...SPANS);
  const top = ceiling(Math.max(0, ...samples.flatMap((sample) => series.map(([name]) => sample[name]))));
  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, index) =>
    index && sample.at - samples[index - 1].at < LONGEST_GAP_SECONDS
      ? runs[runs.length - 1].push(sample)
      : runs.push([sample]),
  );
  /** @param {Sample} sample */
  const x = ({ at }) => (100 - ((end - at) / span) * 100).toFixed(2);
  const curves = [...series].reverse().map(([name]) =>
    runs.map((run) => {
      const line = `M${run.map((sample) => `${x(sample)},${(100 - (sample[name] / top) * 100).toFixed(2)}`).join("L")}`;
      return [h(`path.area.${name}`, { d: `${line}V100H${x(run[0])}Z` }), h(`path.line.${name}`, { d: line })];
    }),
  );
  const legend = series.map(([name, label]) =>
    h(`span.legend.${name}`, {}, label, h("strong", {}, last ? compact(last[name]) : ABSENT)),
  );
  const picture = h(
    "div.plot",
    {},
    scale(top),
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
      grid(),
      curves,
    ),
    h(
      "div.times",
      {},
      [`${span} s ago`, `${span / 2} s`, "now"].map((text) => h("span", {}, text)),
    ),
  );
  return card(title, picture, legend);
}

/**
 * The figures and plots of a channel, or of the whole service.
 * @param {string} subject
 * @param {Load} load
 * @param {number} [maxMemory]
 * @returns {Child}
 */
export function traffic(subject, load, maxMemory) {
  const samples = record(subject, load);
  const { received, delivered, lost, refused } = load.events;
  return [
    h(
      "div.stats",
      {},
      stat("Received", count(received), refused ? `${count(refused)} refused` : "since the start"),
      stat("Delivered", count(delivered), `${count(load.in_flight)} in flight`),
      stat("Lost", count(lost), `since the start; ${count(load.dead_letters)} dead letters in all`),
      stat(
        "Backlog",
        count(load.backlog),
        load.oldest_event_age_seconds === null
          ? "nothing waits"
          : `oldest ${duration(load.oldest_event_age_seconds)}`,
      ),
      stat(
        "Clients",
        count(load.suppliers + load.consumers),
        `${count(load.suppliers)} supply, ${count(load.consumers)} consume`,
      ),
      stat(
        "Memory",
        bytes(load.backlog_memory_bytes),
        maxMemory ? `of ${bytes(maxMemory)}` : `${bytes(load.backlog_disk_bytes)} on disk`,
      ),
    ),
    h(
      "div.pair",
      {},
      plot("Events per second", samples, [
        ["received", "In"],
        ["delivered", "Out"],
        ["lost", "Lost"],
      ]),
      plot("Backlog", samples, [["backlog", "Events waiting"]]),
    ),
  ];
}
