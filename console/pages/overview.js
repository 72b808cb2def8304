import { get, getAll } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { card, heading, missingNodes } from "../parts/basics.js";
import { CLIENT_COLUMNS, lag } from "../parts/clients.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { traffic } from "../parts/traffic.js";
import { href } from "../routes.js";
import { channelTable, sortedChannels } from "./channels.js";
import { TEARDOWN_COLUMNS } from "./teardowns.js";

const ROWS = 4;
const CHANNEL_ROWS = 8;

/** @type {<T>(columns: Column<T>[], ...titles: string[]) => Column<T>[]} */
const only = (columns, ...titles) => columns.filter(([title]) => titles.includes(title));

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
        traffic("service", status, status.max_memory_bytes),
      ];
    },
    { pause: 1000 },
  );
  const lists = live(signal, async () => {
    /** @type {[Page<Client>, Page<Teardown>, Page<Channel>]} */
    const [clients, teardowns, { items }] = await Promise.all([
      get("clients", { sort: "attention", limit: ROWS + 1 }),
      get("teardowns", { reason: "unasked", limit: ROWS }),
      getAll("channels"),
    ]);
    const channels = sortedChannels(items, "backlog");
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
              clients.unanswered?.length
                ? "None, on the nodes that answer."
                : "Every client is connected and keeping up.",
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
              teardowns.unanswered?.length ? "None, on the nodes that answer." : "The service has dropped nobody.",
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
        h("a", { href: href("channels", { sort: "backlog" }) }, "All channels"),
      ),
    ];
  });
  return [totals.node, lists.node];
}
