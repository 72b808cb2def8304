// Confirmations, small forms, and word of how an action went.

import { messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { form, notice } from "./basics.js";

const TOAST_MILLISECONDS = { good: 4000, quiet: 6000, bad: 10000 };
const toasts = h("div.toasts", { role: "status" });

/** @type {(text: string, tone: keyof typeof TOAST_MILLISECONDS) => void} */
function toast(text, tone) {
  if (!toasts.isConnected) document.body.append(toasts);
  const one = toasts.appendChild(notice(text, tone));
  setTimeout(() => one.remove(), TOAST_MILLISECONDS[tone]);
}

/**
 * Shows an action's failure, or the sentence that it returns.
 * @param {() => Promise<string | void>} action
 */
export async function attempt(action) {
  try {
    const report = await action();
    if (report) toast(report, "good");
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}

/**
 * Shows a refusal where the reader can see it.
 * @type {(place: HTMLElement, error: unknown) => void}
 */
export function complain(place, error) {
  patch(place, notice(messageOf(error), "bad"));
  place.scrollIntoView({ block: "nearest" });
}

/**
 * For a question that needs facts first. It is dropped if the reader has left the page by then.
 * @type {<T>(signal: AbortSignal, facts: () => Promise<T>, question: (facts: T) => void) => Promise<void>}
 */
export const askWith = (signal, facts, question) =>
  attempt(async () => {
    const known = await facts();
    if (!signal.aborted && !document.querySelector("dialog[open]")) question(known);
  });

/**
 * Asks first, and stays open with the cause if the action fails.
 * @param {{title: string, body: Child, verb: string, destructive?: boolean}} question
 * @param {(values: Record<string, string>) => Promise<string | void>} action
 */
export function ask({ title, body, verb, destructive = true }, action) {
  const problem = h("div");
  const proceed = h(destructive ? "button.danger.solid" : "button.primary", {}, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  /** @param {boolean} isBusy */
  const setBusy = (isBusy) => [proceed, cancel].forEach((button) => button.toggleAttribute("disabled", isBusy));
  /** @param {Record<string, string>} values */
  const submit = async (values) => {
    setBusy(true);
    patch(problem, notice("Under way. It can no longer be cancelled.", "quiet"));
    try {
      const report = await action(values);
      setBusy(false);
      dialog.close();
      if (report) toast(report, "good");
    } catch (error) {
      if (dialog.open) complain(problem, error);
      else toast(messageOf(error), "bad");
      setBusy(false);
    }
  };
  // A browser lets a second Escape close any dialog.
  const closed = () => {
    dialog.remove();
    if (cancel.hasAttribute("disabled")) toast(`${verb} is still under way.`, "quiet");
  };
  // Cancel comes first, so that it has the focus unless there is a field.
  const buttons = h("div.actions", {}, cancel, proceed);
  const contents = form(
    "stack",
    submit,
    h("h2", {}, title),
    typeof body === "string" ? h("p", {}, body) : body,
    problem,
    buttons,
  );
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": title, onclose: closed }, contents)
  );
  dialog.addEventListener("cancel", (event) => cancel.hasAttribute("disabled") && event.preventDefault());
  document.body.appendChild(dialog).showModal();
}

/** A question belongs to the page that asked it. */
export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/**
 * Leads on after an action, unless the reader has gone elsewhere meanwhile.
 * @type {(signal: AbortSignal, address: string) => void}
 */
export function leadTo(signal, address) {
  if (!signal.aborted) location.hash = address;
}
