// Events over time as bars, in which a period is chosen by dragging.

import { h } from "../dom.js";
import { counted, fullTime } from "../format.js";
import { ceiling, grid, scale } from "./traffic.js";

const MAX_BARS = 120;
const SECOND = 1000;
/** The round lengths of a bar, in milliseconds. */
const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200].map((seconds) => seconds * SECOND),
];
const DAY = 86400 * SECOND;

/**
 * In milliseconds. Both ends are included.
 * @typedef {{since: number, until: number}} Period
 */

/** @param {Period} period */
export const stepOf = ({ since, until }) =>
  STEPS.find((step) => (until - since) / step < MAX_BARS) ?? Math.ceil((until - since) / MAX_BARS / DAY) * DAY;

/**
 * `draw` takes the counts by the start of their step.
 * @param {Period} period
 * @param {(period: Period) => void} choose
 * @returns {{node: HTMLElement, draw: (counts: Map<number, number>) => void}}
 */
export function histogram(period, choose) {
  const step = stepOf(period);
  const first = Math.floor(period.since / step) * step;
  const bars = Math.floor((period.until - first) / step) + 1;
  const width = 100 / bars;
  const [brush, axis] = [h("rect.brush", { y: 0, height: 100, width: 0 }), scale(2)];
  const picture = h("svg.brushable", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Events over time",
  });
  /** @param {PointerEvent} event */
  const barAt = ({ clientX }) => {
    const { left, width } = picture.getBoundingClientRect();
    return Math.min(bars - 1, Math.max(0, Math.floor(((clientX - left) / width) * bars)));
  };
  /** @type {number | null} The bar at which the drag began. */
  let anchor = null;
  /** @type {(anchor: number, event: PointerEvent) => number[]} */
  const covered = (anchor, event) => [Math.min(anchor, barAt(event)), Math.max(anchor, barAt(event)) + 1];
  picture.onpointerdown = (event) => {
    if (event.button !== 0) return;
    anchor = barAt(event);
    picture.setPointerCapture(event.pointerId);
  };
  picture.onpointermove = (event) => {
    if (anchor === null) return;
    const [from, to] = covered(anchor, event);
    brush.setAttribute("x", String(from * width));
    brush.setAttribute("width", String((to - from) * width));
  };
  const release = () => {
    anchor = null;
    brush.setAttribute("width", "0");
  };
  picture.onpointercancel = release;
  picture.onpointerup = (event) => {
    if (anchor === null) return;
    const [from, to] = covered(anchor, event);
    release();
    choose({
      since: Math.max(period.since, first + from * step),
      until: Math.min(period.until, first + to * step - 1),
    });
  };
  /** @param {Map<number, number>} counts */
  const draw = (counts) => {
    const top = ceiling(Math.max(0, ...counts.values()));
    const shapes = [...counts].map(([since, events]) => {
      // A single event stays visible beside a million.
      const height = Math.max(1.5, (events / top) * 100);
      return h(
        "rect.bar",
        { x: ((since - first) / step + 0.08) * width, width: width * 0.84, y: 100 - height, height },
        h("title", {}, `${fullTime(since)}: ${counted(events, "event")}`),
      );
    });
    axis.replaceChildren(...scale(top).childNodes);
    picture.replaceChildren(...grid(), ...shapes, brush);
  };
  const times = [first, first + bars * step].map((moment) => h("span", {}, fullTime(moment)));
  return { node: h("div.plot", {}, axis, picture, h("div.times", {}, times)), draw };
}
