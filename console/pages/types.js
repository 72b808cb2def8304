import { get, path } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { badge, card, code, empty, facts, heading, muted } from "../parts/basics.js";
import { listAt, paged } from "../parts/lists.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { href } from "../routes.js";

/** @param {DeclaredType} type */
export const hasShape = ({ fields, body }) => Boolean(fields || body);

/** @param {DeclaredType} type */
const storageOf = ({ storage }) =>
  storage ? badge(storage, storage === "guaranteed" ? "info" : "quiet") : muted("as its channel");

/** @param {DeclaredType} type */
function outline(type) {
  const fields = Object.keys(type.fields ?? {}).length;
  const parts = [fields > 0 && counted(fields, "field"), type.body && `a body of ${type.body}`].filter(Boolean);
  return hasShape(type) ? parts.join(" and ") || "no fields" : muted("none");
}

/** @type {Column<DeclaredType>[]} */
const COLUMNS = [
  ["Type", ({ name }) => h("a", { href: href(path("types", name)) }, name), "name"],
  ["Shape", outline, "name"],
  ["Storage", storageOf],
  ["Publishable", (one) => (one.publishable ? "yes" : "no")],
];

/** @type {(title: string, text: string) => HTMLElement} */
const listing = (title, text) => card(title, h("pre.listing.padded", {}, text));

/** @type {(type: DeclaredType, rights: Rights) => Child} */
function described(type, rights) {
  const { name, fields, optional = [], body, definitions = [], example } = type;
  /** @type {Column<{name: string, idl: string}>[]} */
  const columns = [
    ["Field", (one) => h("strong", {}, one.name), "name"],
    ["IDL type", (one) => code(one.idl)],
    ["Required", (one) => (optional.includes(one.name) ? "no" : "yes")],
  ];
  const rows = Object.entries(fields ?? {}).map(([name, idl]) => ({ name, idl }));
  const about = facts([
    ["Storage", storageOf(type)],
    ["Publishable", type.publishable ? "yes" : "no"],
    ["Body", body && code(body)],
    ["Sent as", type.plain_any && "a plain any"],
  ]);
  const tryIt = h("a.button", { href: href("test-client", { type: name }) }, "Try in the test client");
  return [
    heading(name, {
      above: h("a", { href: href("types") }, "Types"),
      actions: rights.create_channels && type.publishable && tryIt,
    }),
    card("Declaration", h("div.padded", {}, about)),
    card(
      "Shape",
      hasShape(type) ? table(rows, columns, "It has no fields.") : empty("None: any data is accepted."),
    ),
    definitions.length > 0 && listing("Definitions", definitions.join("\n\n")),
    example !== undefined && listing("Example", JSON.stringify(example, null, 2)),
  ];
}

/** @param {Visit} visit */
export function typesPage({ signal, rights, path: [, ...name] }) {
  if (name.length)
    return live(signal, async () => described(await get(path("types", name.join("/"))), rights)).node;
  const undeclared = ["None is declared. ", code("cosnotify type create"), " declares one."];
  const list = paged(signal, listAt("types"), (/** @type {DeclaredType[]} */ all) =>
    table(all, COLUMNS, undeclared),
  );
  return [heading("Types", { below: "The declared document types." }), h("section.card", {}, list.node)];
}
