// Calls to the admin API, and the session that they are made under.

const STORAGE_KEY = "cosnotify.session";
const UNREACHABLE =
  "The service does not answer. If its port has changed, `cosnotify console` gives a new link.";

/** How long an answer may take. A change may have to wait for the store, or for the next event. */
const PATIENCE_MILLISECONDS = { read: 15_000, change: 120_000 };
/** The parts of an event, whose numbers are shown as they were written. */
const EVENT_PARTS = ["data", "body", "header"];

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
function parse(text) {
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
 * @param {string} method
 * @param {string} route
 * @param {object | string} [body] a string is JSON already
 * @param {string} [credential] in place of the session's
 * @returns {Promise<any>}
 */
export async function call(method, route, body, credential) {
  const token = localStorage.getItem(STORAGE_KEY);
  const authorization = credential ?? (token && `Bearer ${token}`);
  const headers = new Headers(authorization ? { authorization } : {});
  /** @type {AbortSignal} */
  const signal = Object(AbortSignal).timeout(PATIENCE_MILLISECONDS[method === "GET" ? "read" : "change"]);
  const fail = () => {
    const doubt = method === "GET" ? "" : " The change may or may not have been made.";
    throw new ApiError(0, signal.aborted ? `The service does not answer in time.${doubt}` : UNREACHABLE);
  };
  const json = typeof body === "object" ? JSON.stringify(body) : body;
  const response = await fetch(`v1/${route}`, { method, headers, body: json, signal }).catch(fail);
  const text = await response.text().catch(fail);
  if (response.ok) return text ? parse(text) : null;
  if (response.status === 401 && credential === undefined) endSession();
  throw new ApiError(
    response.status,
    text.startsWith("{") ? parse(text).message : `HTTP status ${response.status}`,
  );
}

/** @type {(route: string, query?: Query) => Promise<any>} */
export const get = (route, query = {}) => call("GET", route + queryText(query));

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

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
