// The addresses of the console's pages, and of the objects behind them in the API.

import { path, queryText } from "./api.js";

/** @type {(page: string, query?: Query) => string} */
export const href = (page, query = {}) => `#/${page}${queryText(query)}`;

/**
 * A channel's or a client's page has the path that the API has for it.
 * @param {string | number} channel
 */
export const channelPath = (channel) => path("channels", channel);

/** @type {(channel: string | number, client: string) => string} */
export const clientPath = (channel, client) => path("channels", channel, "clients", client);

/**
 * An address that was typed by hand may have a bare percent sign.
 * @param {string} segment
 */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** @returns {Pick<Visit, "path" | "query">} */
export function current() {
  const [, route, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return {
    path: route.split("/").filter(Boolean).map(decoded),
    query: new URLSearchParams(query),
  };
}

/**
 * Notes a page's choices in the address, so that it can be reloaded or passed on.
 * @param {Query} query
 */
export function remember(query) {
  history.replaceState(history.state, "", href(path(...current().path), query));
}

/**
 * Where a client's lost events are kept.
 * @type {(channel: string | number, client?: string) => string}
 */
export const deadLettersHref = (channel, client) => href(channelPath(channel), { tab: "dead-letters", client });
