import { call, get, path } from "../api.js";
import { h, patch } from "../dom.js";
import { channelName, count, counted } from "../format.js";
import { card, empty, field, form, heading, select, table } from "../parts/basics.js";
import { attempt } from "../parts/dialogs.js";
import { eventDetails, eventFields, writtenEvent } from "../parts/events.js";
import { live } from "../parts/live.js";
import { channelPath, clientPath, href } from "../routes.js";

const NAME_KEY = "cosnotify.test-client";
const KEPT_EVENTS = 200;

/** @type {Column<Fetched>[]} */
const COLUMNS = [
  ["Source", (one) => one.source, "name"],
  ["Number", (one) => count(one.sequence), "number"],
  ["Event", (one) => eventDetails(one.event, `${one.source} ${one.sequence}`), "fills"],
];

/** Each tab has a test client of its own. */
function ownName() {
  const name = sessionStorage.getItem(NAME_KEY) ?? Math.random().toString(36).slice(2, 8);
  sessionStorage.setItem(NAME_KEY, name);
  return name;
}

/** @type {(signal: AbortSignal, channel: string) => Child} */
function tools(signal, channel) {
  const name = ownName();
  const route = `${channelPath(channel)}/${path("test-clients", name)}`;
  const state = live(signal, async () => {
    /** @type {Page<Client>} */
    const {
      items: [own],
    } = await get("clients", { channel, role: "consumer", search: `test-${name}` });
    const link = own && h("a", { href: href(clientPath(channel, own.id)) }, own.name);
    return h(
      "p.muted",
      {},
      own ? ["Subscribed as ", link, `, with ${counted(own.queued, "event")} to fetch.`] : "Not subscribed.",
    );
  });
  const received = h("div", {}, empty("Subscribe, and then fetch what has queued up."));
  /** @type {Fetched[]} */
  let events = [];
  const fetchEvents = () =>
    attempt(async () => {
      /** @type {Fetched[]} */
      const fetched = await call("POST", `${route}/fetch`);
      events = [...fetched.reverse(), ...events].slice(0, KEPT_EVENTS);
      patch(received, table(events, COLUMNS, "Nothing has arrived yet."));
      state.refresh();
      return `Fetched ${counted(fetched.length, "event")}.`;
    });
  /** @param {Record<string, string>} values */
  const subscribe = ({ type, filter }) =>
    attempt(() => call("PUT", route, { subscriptions: [{ type, filter }] }).then(state.refresh));
  /** @param {Record<string, string>} values */
  const publish = (values) =>
    attempt(async () => {
      const storage = "guaranteed" in values ? ', "guaranteed": true' : "";
      await call("POST", `${route}/publish`, `{"event": ${writtenEvent(values)}${storage}}`);
      state.refresh();
      return "Published.";
    });
  const leave = () => attempt(() => call("DELETE", route).then(state.refresh));
  return [
    h(
      "div.pair",
      {},
      card(
        "Subscribe",
        form(
          "stack.padded",
          subscribe,
          field("Type pattern", h("input", { name: "type", value: "*/*" })),
          field("Filter", h("input.mono", { name: "filter", placeholder: "$severity >= 3" })),
          h(
            "div.actions",
            {},
            h("button.primary", {}, "Subscribe"),
            h("button", { type: "button", onclick: leave }, "Unsubscribe"),
          ),
          state.node,
        ),
      ),
      card(
        "Publish",
        form(
          "stack.padded",
          publish,
          eventFields(),
          h(
            "div.actions",
            {},
            h("button.primary", {}, "Publish"),
            h("label.check", {}, h("input", { type: "checkbox", name: "guaranteed" }), "Guaranteed"),
          ),
        ),
      ),
    ),
    card(
      "Fetched events, newest first",
      received,
      h("button.small.primary", { onclick: fetchEvents }, "Fetch"),
    ),
  ];
}

/** @param {Visit} visit */
export function testClientPage({ signal, query }) {
  const page = h("div.stack");
  attempt(async () => {
    /** @type {Page<Channel | RemoteChannel>} */
    const { items } = await get("channels", { limit: 1000 });
    const options = items
      .filter((one) => "events" in one)
      .map((one) => /** @type {[string, string]} */ ([`${one.id}`, channelName(one.id, one.name)]));
    const chosen = query.get("channel") ?? options[0]?.[0];
    if (chosen && !options.some(([id]) => id === chosen)) options.push([chosen, chosen]);
    const picker = select("channel", options, chosen);
    picker.onchange = () => (location.hash = href("test-client", { channel: Reflect.get(picker, "value") }));
    const below = "A real client of the channel: what it publishes reaches the real consumers.";
    patch(page, [
      heading("Test client", { below, actions: chosen && field("Channel", picker) }),
      chosen ? tools(signal, chosen) : empty("There is no channel yet."),
    ]);
  });
  return page;
}
