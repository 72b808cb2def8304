import { logIn, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { brand, field, form, notice } from "../parts/basics.js";

/** @type {(enter: () => void, problem?: string) => HTMLElement} */
export function loginPage(enter, problem) {
  document.title = "Log in · cosnotify";
  const complaint = h("div", {}, problem && notice(problem, "warn"));
  /** @param {Record<string, string>} values */
  const submit = ({ user, secret }) => {
    const pair = String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`));
    logIn(user ? `Basic ${btoa(pair)}` : `Bearer ${secret.trim()}`).then(enter, (error) =>
      patch(complaint, notice(messageOf(error), "bad")),
    );
  };
  return h(
    "div.login",
    {},
    form(
      "card.stack",
      submit,
      brand(),
      h(
        "p",
        {},
        "Run ",
        h("code", {}, "cosnotify console"),
        " for a link that logs you in, or give a credential.",
      ),
      complaint,
      field("User, unless you have a token", h("input", { name: "user", autocomplete: "username" })),
      field(
        "Password or token",
        h("input", { name: "secret", type: "password", required: true, autocomplete: "current-password" }),
      ),
      h("button.primary", {}, "Log in"),
    ),
  );
}
