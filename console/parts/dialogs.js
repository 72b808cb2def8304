// Confirmations, small forms, and word of how an action went.

import { messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { form, notice } from "./basics.js";

const TOAST_MILLISECONDS = { good: 4000, bad: 10000 };
const toasts = h("div.toasts", { role: "status" });

/** @type {(text: string, tone: "good" | "bad") => void} */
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
      dialog.close();
      if (report) toast(report, "good");
    } catch (error) {
      if (dialog.open) patch(problem, notice(messageOf(error), "bad"));
      else toast(messageOf(error), "bad");
    }
    setBusy(false);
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
    h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, contents)
  );
  dialog.addEventListener("cancel", (event) => cancel.hasAttribute("disabled") && event.preventDefault());
  document.body.appendChild(dialog).showModal();
}

/** A question belongs to the page that asked it. */
export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
