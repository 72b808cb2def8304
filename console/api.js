// Calls to the admin API, and the session that they are made under.

const STORAGE_KEY = "cosnotify.session";
const UNREACHABLE =
  "The service does not answer. If its port has changed, `cosnotify console` gives a new link.";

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
 * Parses JSON without rounding 64-bit integers, where the browser can.
 * @type {(text: string) => any}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source && JSON.rawJSON
      ? JSON.rawJSON(context.source)
      : value;
  return JSON.parse(text, keepDigits);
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
 * @param {object} [body]
 * @param {string} [credential] in place of the session's
 * @returns {Promise<any>}
 */
export async function call(method, route, body, credential) {
  const token = localStorage.getItem(STORAGE_KEY);
  const authorization = credential ?? (token && `Bearer ${token}`);
  const headers = new Headers(authorization ? { authorization } : {});
  const response = await fetch(`v1/${route}`, { method, headers, body: body && JSON.stringify(body) }).catch(
    () => {
      throw new ApiError(0, UNREACHABLE);
    },
  );
  const text = await response.text();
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
