import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, duration } from "../format.js";
import { card, heading, notice, table } from "../parts/basics.js";
import { CLIENT_COLUMNS, lag } from "../parts/clients.js";
import { live } from "../parts/live.js";
import { traffic } from "../parts/traffic.js";
import { href } from "../routes.js";
import { channelTable } from "./channels.js";
import { TEARDOWN_COLUMNS } from "./teardowns.js";

const ROWS = 4;
const CHANNEL_ROWS = 8;

/** @type {<T>(columns: Column<T>[], ...titles: string[]) => Column<T>[]} */
const only = (columns, ...titles) => columns.filter(([title]) => titles.includes(title));

/** @param {Visit} visit */
export function overviewPage({ signal }) {
  const totals = live(
    signal,
    async () => {
      /** @type {Status} */
      const status = await get("status");
      const place = status.node ? `Node ${status.node}, with ` : "";
      return [
        heading("Overview", {
          below: `${place}${counted(status.channels, "channel")}, up for ${duration(status.uptime_seconds)}`,
        }),
        status.store_failure && notice(`Persistent events are being refused: ${status.store_failure}`, "bad"),
        traffic("service", status, status.max_memory_bytes),
      ];
    },
    1000,
  );
  const lists = live(signal, async () => {
    /** @type {[Page<Client>, Page<Teardown>, Page<Channel>]} */
    const [clients, teardowns, channels] = await Promise.all([
      get("clients", { sort: "attention", limit: ROWS }),
      get("teardowns", { reason: "unasked", limit: ROWS }),
      get("channels", { limit: CHANNEL_ROWS }),
    ]);
    const troubled = clients.items.filter((one) => one.state !== "active" || lag(one));
    return [
      h(
        "div.pair",
        {},
        card(
          "Needs attention",
          table(
            troubled,
            only(CLIENT_COLUMNS, "Client", "Channel", "State", "Queued"),
            "Every client is connected and keeping up.",
          ),
          h("a", { href: href("clients", { sort: "attention" }) }, "All clients"),
        ),
        card(
          "Recent teardowns",
          table(
            teardowns.items,
            only(TEARDOWN_COLUMNS, "Time", "Client", "Reason"),
            "The service has dropped nobody.",
          ),
          h("a", { href: href("teardowns") }, "All teardowns"),
        ),
      ),
      card("Channels", channelTable(channels.items), h("a", { href: href("channels") }, "All channels")),
    ];
  });
  return [totals.node, lists.node];
}
