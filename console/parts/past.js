// What the views of a channel's history and of its state have in common.

import { call, get, queryText } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { channelPath, clientPath, href } from "../routes.js";
import { empty } from "./basics.js";
import { ask, askWith, attempt } from "./dialogs.js";
import { recipient } from "./recipient.js";

/** An export is put together in the browser's memory. */
const MAX_EXPORT_BYTES = 256 << 20;

export const INCOMPLETE = "A part of this period is no longer kept.";

/**
 * The channel's QoS values, as text by name.
 * @type {(channel: string) => Promise<Record<string, string>>}
 */
export const settingsOf = async (channel) =>
  Object.fromEntries(
    (await get(`${channelPath(channel)}/qos`)).map((/** @type {Property} */ { name, text }) => [name, text]),
  );

/** @type {(channel: string, what: string, properties: string) => HTMLElement} */
export const notKept = (channel, what, properties) =>
  empty([
    `This channel keeps no ${what}. To keep one, set ${properties} in its `,
    h("a", { href: href(channelPath(channel), { tab: "qos" }) }, "QoS"),
    ".",
  ]);

/**
 * Up to `limit` events. One answer may have fewer although more follow, so it asks again, a bounded number of times.
 * @type {(route: string, query: Query, start: Start | undefined, limit: number) => Promise<PastPage>}
 */
export async function readPast(route, query, start, limit) {
  /** @type {PastPage} */
  const whole = { events: [], next: null, incomplete: false };
  for (let asked = 0; asked < 20 && whole.events.length < limit; asked++) {
    /** @type {PastPage} */
    const page = await get(route, { ...query, start: whole.next ?? start, limit: limit - whole.events.length });
    whole.events.push(...page.events);
    [whole.next, whole.incomplete] = [page.next, whole.incomplete || page.incomplete];
    if (page.next === null) break;
  }
  return whole;
}

/**
 * Saves all the events that a query selects, a JSON object a line.
 * @type {(signal: AbortSignal, route: string, query: () => Query, file: string) => HTMLElement}
 */
export function exportButton(signal, route, query, file) {
  const save = async () => {
    const [parts, selection] = [/** @type {Blob[]} */ ([]), query()];
    let [events, size, incomplete, start] = [0, 0, false, /** @type {string | null} */ (null)];
    do {
      /** @type {PastPage} */
      const page = await get(route, { ...selection, start, limit: 10_000 });
      if (signal.aborted) return;
      const part = new Blob(page.events.map((event) => `${JSON.stringify(event)}\n`));
      parts.push(part);
      [events, size, start] = [events + page.events.length, size + part.size, page.next];
      incomplete ||= page.incomplete;
      button.textContent = `Exporting: ${counted(events, "event")}`;
      if (size > MAX_EXPORT_BYTES)
        throw new Error(`That is over ${bytes(MAX_EXPORT_BYTES)}. Choose less, or use \`cosnotify history\`.`);
    } while (start !== null);
    const url = URL.createObjectURL(new Blob(parts, { type: "application/x-ndjson" }));
    h("a", { href: url, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    return `Exported ${counted(events, "event")}. ${incomplete ? INCOMPLETE : ""}`;
  };
  const onclick = async () => {
    button.toggleAttribute("disabled", true);
    await attempt(save);
    button.toggleAttribute("disabled", false);
    button.textContent = "Export";
  };
  const button = h("button.small", { onclick }, "Export");
  return button;
}

/** @type {(visit: Visit, channel: string, period: Query, what: string) => Child} */
export function replayButton({ signal, rights }, channel, period, what) {
  const rule = `The consumer gets ${what} through its own filters, ahead of its queue. The type and the filter on this page do not apply.`;
  const onclick = () =>
    askWith(
      signal,
      () => recipient(channel, "Consumer", true),
      ({ field, idOf }) =>
        ask(
          { title: "Replay to a consumer", body: [h("p", {}, rule), field], verb: "Replay", destructive: false },
          async ({ to }) => {
            await call("POST", `${clientPath(channel, idOf(to))}/replay${queryText(period)}`);
            return `The replay to ${to} has begun.`;
          },
        ),
    );
  return rights.administer && h("button.small", { onclick }, "Replay to…");
}
