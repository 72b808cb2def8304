// Calls to the admin API, and the session that they are made under.

const STORAGE_KEY = "cosnotify.session";
const UNREACHABLE = "The service does not answer. If it stays so, `cosnotify console` tells where it is.";

/** How long an answer may take. A change may have to wait for the store, or for the next event. */
const PATIENCE_MILLISECONDS = { read: 15_000, change: 120_000 };
/** The parts of an event, whose numbers are shown as they were written. */
const EVENT_PARTS = ["data", "body", "header", "example"];
/** A clock that differs from the service's by less is taken as right, since HTTP gives whole seconds. */
const CLOCK_TOLERANCE_MILLISECONDS = 2000;
let clockSkew = 0;

/** The latest time that the service's clock may show. */
export const serviceTime = () => Date.now() + clockSkew + CLOCK_TOLERANCE_MILLISECONDS;

export class ApiError extends Error {
  /**
   * @param {number} status 0 where nothing answered
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Parses JSON without rounding 64-bit integers or turning an event's 7.0 into 7, where the browser can.
 * @type {(text: string) => any}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keepDigits = (_, value, { source } = {}) =>
    typeof value === "number" && source && JSON.rawJSON && (source !== String(value) || isHuge(value))
      ? JSON.rawJSON(source)
      : value;
  return withNumbers(JSON.parse(text, keepDigits));
}

/** @param {number} number */
const isHuge = (number) => Math.abs(number) > Number.MAX_SAFE_INTEGER;

/**
 * Makes numbers again of the service's own figures.
 * @type {(value: any) => any}
 */
function withNumbers(value) {
  if (JSON.isRawJSON?.(value)) return isHuge(Number(value.rawJSON)) ? value : Number(value.rawJSON);
  for (const key of typeof value === "object" ? Object.keys(value ?? {}) : []) {
    if (!EVENT_PARTS.includes(key)) value[key] = withNumbers(value[key]);
  }
  return value;
}

/** @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {(string | number)[]} segments */
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/**
 * Resolves with the head of a successful answer.
 * @param {string} route
 * @param {RequestInit} init
 * @param {() => never} fail is called if nothing answers
 * @param {string} [credential] in place of the session's
 */
async function send(route, init, fail, credential) {
  const token = localStorage.getItem(STORAGE_KEY);
  const authorization = credential ?? (token && `Bearer ${token}`);
  const headers = new Headers(authorization ? { authorization } : {});
  const response = await fetch(`v1/${route}`, { ...init, headers, cache: "no-store" }).catch(fail);
  const skew = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockSkew = Math.abs(skew) > CLOCK_TOLERANCE_MILLISECONDS ? skew : 0;
  if (response.ok) return response;
  const isOwnSession = credential === undefined && token === localStorage.getItem(STORAGE_KEY);
  if (response.status === 401 && isOwnSession) endSession();
  const text = await response.text().catch(fail);
  throw new ApiError(
    response.status,
    text.startsWith("{") ? parse(text).message : `HTTP status ${response.status}`,
  );
}

/**
 * @param {string} method
 * @param {string} route
 * @param {object | string} [body] a string is JSON already
 * @param {string} [credential] in place of the session's
 * @returns {Promise<any>}
 */
export async function call(method, route, body, credential) {
  /** @type {AbortSignal} */
  const signal = Object(AbortSignal).timeout(PATIENCE_MILLISECONDS[method === "GET" ? "read" : "change"]);
  const fail = () => {
    const doubt = method === "GET" ? "" : " The change may or may not have been made.";
    throw new ApiError(0, (signal.aborted ? "The service does not answer in time." : UNREACHABLE) + doubt);
  };
  const json = typeof body === "object" ? JSON.stringify(body) : body;
  const text = await (await send(route, { method, body: json, signal }, fail, credential)).text().catch(fail);
  return text ? parse(text) : null;
}

/**
 * Opens a stream of lines. What it returns gives those that have arrived, and throws once the stream has ended.
 * @type {(route: string, query: Query, signal: AbortSignal) => Promise<() => Promise<string[]>>}
 */
export async function openLines(route, query, signal) {
  const fail = () => {
    throw new ApiError(0, "The connection to the service has ended.");
  };
  const { body } = await send(route + queryText(query), { signal }, fail);
  const reader = (body ?? fail()).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  return async () => {
    const lines = ((await reader.read().catch(fail)).value ?? fail()).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    return lines.filter(Boolean);
  };
}

/**
 * Whether the same request may succeed later, although nobody changes anything.
 * @param {unknown} error
 */
export const isPassing = (error) =>
  error instanceof ApiError && ([0, 421, 429].includes(error.status) || error.status >= 500);

/** @type {(route: string, query?: Query) => Promise<any>} */
export const get = (route, query = {}) => call("GET", route + queryText(query));

/**
 * Every item of a list.
 * @type {(route: string, query?: Query) => Promise<Page<any>>}
 */
export async function getAll(route, query = {}) {
  const items = [];
  for (let start = 0; ;) {
    const page = await get(route, { ...query, start, limit: 1000 });
    items.push(...page.items);
    if (page.next === null) return { ...page, items };
    start = page.next;
  }
}

/**
 * Only the session's token is kept, never the credential.
 * @param {string} credential an Authorization header
 */
export async function logIn(credential) {
  localStorage.setItem(STORAGE_KEY, (await call("POST", "console/session", undefined, credential)).token);
}

export async function logOut() {
  await call("DELETE", "console/session").finally(endSession);
}

function endSession() {
  localStorage.removeItem(STORAGE_KEY);
  dispatchEvent(new Event("loggedout"));
}

// The browser's other tabs share the session.
addEventListener("storage", ({ key, newValue }) => {
  if (key === STORAGE_KEY && newValue === null) dispatchEvent(new Event("loggedout"));
});

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
