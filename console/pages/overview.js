import { get } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { card, heading, missingNodes, notice, table } from "../parts/basics.js";
import { CLIENT_COLUMNS, lag } from "../parts/clients.js";
import { live } from "../parts/live.js";
import { traffic } from "../parts/traffic.js";
import { href } from "../routes.js";
import { channelTable } from "./channels.js";
import { TEARDOWN_COLUMNS } from "./teardowns.js";

const ROWS = 4;
const CHANNEL_ROWS = 8;
const PAGE_LIMIT = 1000;

/** @type {<T>(columns: Column<T>[], ...titles: string[]) => Column<T>[]} */
const only = (columns, ...titles) => columns.filter(([title]) => titles.includes(title));

/** All the channels, those with the largest backlog first. */
async function channelsByBacklog() {
  /** @type {Channel[]} */
  const channels = [];
  for (let start = /** @type {number | null} */ (0); start !== null;) {
    /** @type {Page<Channel>} */
    const page = await get("channels", { start, limit: PAGE_LIMIT });
    channels.push(...page.items);
    start = page.next;
  }
  return channels.sort((one, other) => (other.backlog ?? 0) - (one.backlog ?? 0));
}

/** @type {(isCut: boolean, text: string) => Child} */
const cutNote = (isCut, text) => isCut && h("div.pager", {}, h("span", {}, text));

/** @param {Visit} visit */
export function overviewPage({ signal }) {
  const totals = live(
    signal,
    async () => {
      /** @type {Status} */
      const status = await get("status");
      const place = status.nodes ? `${counted(status.nodes.length, "node")} with ` : "";
      return [
        heading("Overview", {
          below: `${place}${counted(status.channels, "channel")}, up for ${duration(status.uptime_seconds)}`,
        }),
        missingNodes(status),
        status.store_failure && notice(`Persistent events are being refused: ${status.store_failure}`, "bad"),
        traffic("service", status, status.max_memory_bytes),
      ];
    },
    1000,
  );
  const lists = live(signal, async () => {
    /** @type {[Page<Client>, Page<Teardown>, Channel[]]} */
    const [clients, teardowns, channels] = await Promise.all([
      get("clients", { sort: "attention", limit: ROWS + 1 }),
      get("teardowns", { reason: "unasked", limit: ROWS }),
      channelsByBacklog(),
    ]);
    const troubled = clients.items.filter((one) => one.state !== "active" || lag(one));
    return [
      h(
        "div.pair",
        {},
        card(
          "Needs attention",
          [
            table(
              troubled.slice(0, ROWS),
              only(CLIENT_COLUMNS, "Client", "Channel", "State", "Backlog"),
              "Every client is connected and keeping up.",
            ),
            cutNote(troubled.length > ROWS, `These are the worst ${ROWS}. There are more.`),
          ],
          h("a", { href: href("clients", { sort: "attention" }) }, "All clients"),
        ),
        card(
          "Recent teardowns",
          [
            table(
              teardowns.items,
              only(TEARDOWN_COLUMNS, "Time", "Client", "Reason"),
              "The service has dropped nobody.",
            ),
            cutNote(teardowns.total > ROWS, `The latest ${ROWS} of ${count(teardowns.total)}.`),
          ],
          h("a", { href: href("teardowns") }, "All teardowns"),
        ),
      ),
      card(
        "Channels",
        [
          channelTable(channels.slice(0, CHANNEL_ROWS)),
          cutNote(
            channels.length > CHANNEL_ROWS,
            `The ${CHANNEL_ROWS} of ${count(channels.length)} with the largest backlog.`,
          ),
        ],
        h("a", { href: href("channels") }, "All channels"),
      ),
    ];
  });
  return [totals.node, lists.node];
}
