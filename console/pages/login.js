import { logIn } from "../api.js";
import { h } from "../dom.js";
import { brand, field, form, notice } from "../parts/basics.js";
import { complain } from "../parts/dialogs.js";

/** @type {(user: string, secret: string) => string} */
function credential(user, secret) {
  if (user.includes(":")) throw new Error("A user's name has no colon.");
  if (user) return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${secret}`)))}`;
  if (/^[!-~]+$/.test(secret.trim())) return `Bearer ${secret.trim()}`;
  throw new Error(
    "That is no token: a token has only ASCII letters, digits and signs. A password needs its user.",
  );
}

/** @type {(enter: () => void, problem?: string) => HTMLElement} */
export function loginPage(enter, problem) {
  document.title = "Log in · cosnotify";
  const complaint = h("div", {}, problem && notice(problem, "warn"));
  /** @param {Record<string, string>} values */
  const submit = async ({ user, secret }) => {
    try {
      await logIn(credential(user.trim(), secret));
      enter();
    } catch (error) {
      complain(complaint, error);
    }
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
