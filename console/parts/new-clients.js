// The dialogs that create a durable client and a webhook.

import { call } from "../api.js";
import { h } from "../dom.js";
import { channelPath, clientPath, href } from "../routes.js";
import { field, select, selectionFields, textField } from "./basics.js";
import { ask, leadTo } from "./dialogs.js";

/** @type {(label: string, name: string, attributes?: Record<string, string>) => HTMLElement} */
const required = (label, name, attributes) => field(label, h("input", { name, required: true, ...attributes }));

/** @param {string} text */
const given = (text) => text.trim() || undefined;

const durableFields = () => [
  h("p", {}, "It queues events from now on, until a program connects with this client id."),
  required("Client id", "name"),
  h("div.fields", {}, selectionFields()),
  h("div.fields", {}, textField("Group", "group", "", "durable"), textField("Owner", "owner", "", "Anybody")),
];

/** @param {Record<string, string>} values */
const durableRequest = ({ name, type, filter, group, owner }) => ({
  name,
  group: given(group),
  owner: given(owner),
  subscriptions: [{ type, filter }],
});

const webhookFields = () => [
  required("Name", "name"),
  required("URL", "url", { placeholder: "https://HOST/PATH" }),
  h("div.fields", {}, selectionFields()),
  h(
    "div.fields",
    {},
    field(
      "Format",
      select("format", [
        ["json", "JSON"],
        ["cloudevents", "CloudEvents"],
      ]),
    ),
    field(
      "Events in a list",
      h("input", { name: "batch", type: "number", min: 1, max: 65535, placeholder: "No list" }),
    ),
  ),
  field("Headers", h("textarea.mono", { name: "headers", rows: 2, placeholder: "Authorization: Bearer …" })),
  field(
    "Signing secret",
    h("input", { name: "secret", type: "password", autocomplete: "new-password", placeholder: "whsec_…" }),
  ),
];

/** @param {Record<string, string>} values */
const webhookRequest = ({ name, url, type, filter, format, batch, headers, secret }) => ({
  name,
  webhook: {
    url,
    types: [type].filter(given),
    filter: given(filter),
    format,
    batch: batch ? Number(batch) : undefined,
    headers: given(headers),
    secret: given(secret),
  },
});

/** @type {[string, string, () => Child, (values: Record<string, string>) => object][]} */
const KINDS = [
  ["New durable client", "clients", durableFields, durableRequest],
  ["New webhook", "webhooks", webhookFields, webhookRequest],
];

/**
 * @param {AbortSignal} signal
 * @param {() => string} channel the one to suggest
 */
export const newClientButtons = (signal, channel) =>
  KINDS.map(([title, route, fields, request]) => {
    /** @param {Record<string, string>} values */
    const create = async (values) => {
      /** @type {Client} */
      const made = await call("POST", `${channelPath(values.channel)}/${route}`, request(values));
      leadTo(signal, href(clientPath(made.channel, made.id)));
      return `Created ${made.name}.`;
    };
    const onclick = () => {
      const body = [required("Channel", "channel", { value: channel(), placeholder: "Name or id" }), fields()];
      ask({ title, body, verb: "Create", destructive: false }, create);
    };
    return h("button", { onclick }, title);
  });
