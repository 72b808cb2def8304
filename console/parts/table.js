// Tables, whose rows each stand for one thing.

import { h } from "../dom.js";
import { empty, muted } from "./basics.js";

/**
 * A table leaves it out unless the service is a cluster.
 * @type {Column<any>}
 */
export const NODE_COLUMN = ["Node", ({ node }) => node ?? muted("none yet")];

/** @param {any} row */
const keyOf = (row) =>
  JSON.stringify(
    row.key ?? [row.channel, row.id ?? row.position ?? [row.node, row.name, row.at, row.client, row.reason]],
  );

/** @type {(column: Column<any>, sorting?: Sorting) => HTMLElement} */
function header([title, , style = "", order], sorting) {
  if (!sorting || !order) return h(`th.${style}`, { scope: "col" }, title);
  return h(
    `th.${style}`,
    { scope: "col", "aria-sort": order === sorting.chosen && "other" },
    h("button", { onclick: () => sorting.choose(order), title: "Sort by this" }, title),
  );
}

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<T>[]} columns
 * @param {Child} none
 * @param {Sorting} [sorting]
 */
export function table(rows, columns, none, sorting) {
  if (!rows.length) return empty(none);
  columns = columns.filter((column) => column !== NODE_COLUMN || rows.some((row) => Object(row).node));
  const head = columns.map((column) => header(column, sorting));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(([title, cell, style = ""]) => h(`td.${style}`, { "data-label": title }, cell(row))),
    ),
  );
  return h("div.scrolls", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}
