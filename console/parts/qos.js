// The QoS editor of a channel, an admin or a client.

import { call, get } from "../api.js";
import { h } from "../dom.js";
import { card, checkbox, form, select } from "./basics.js";
import { ask, attempt, complain } from "./dialogs.js";
import { once } from "./live.js";

const ORIGINS = {
  default: "default",
  channel: "set on the channel",
  admin: "set on the admin",
  client: "set on this client",
};

/** @type {(property: Property, mayEdit: boolean) => HTMLElement} */
function row({ name, text, value, kind, choices, set_on, settable }, mayEdit) {
  const control =
    kind === "choice"
      ? select(
          name,
          choices.map((choice) => [choice, choice]),
          text,
        )
      : h("input", { name, value: text, title: text, required: kind !== "text" });
  control.toggleAttribute("disabled", !settable || !mayEdit);
  const ticks = kind === "duration" && value !== 0 && ` · ${JSON.stringify(value)} × 100 ns`;
  const note = h("small", {}, Reflect.get(ORIGINS, set_on), ticks);
  return h(`label.property.${set_on === "default" ? "" : "chosen"}`, {}, h("span", {}, name, note), control);
}

/**
 * It does not refresh itself, so that nothing changes under the reader's hands.
 * @param {Visit} visit
 * @param {string} object its path
 * @param {string} title
 * @param {boolean} hasChildren
 */
export function qosCard({ signal, rights }, object, title, hasChildren) {
  const [grid, problem] = [h("div.properties"), h("div")];
  /** @type {Property[]} */
  let shown = [];
  /** The properties that the reader has edited, also back to the value that was shown. */
  const edited = new Set();
  grid.oninput = ({ target }) => edited.add(Reflect.get(Object(target), "name"));
  /** @param {Property[]} properties */
  const show = (properties) => {
    const focused = document.activeElement?.getAttribute("name");
    shown = properties;
    edited.clear();
    grid.replaceChildren(...properties.map((property) => row(property, rights.administer)));
    /** @type {HTMLElement | undefined} */ (
      [...grid.querySelectorAll("[name]")].find((control) => control.getAttribute("name") === focused)
    )?.focus();
    problem.replaceChildren();
  };
  /**
   * Without an edit, Apply makes the form's values hold: against somebody else's change, and if asked below too.
   * @param {Record<string, string>} values
   */
  const namesToSet = async (values) => {
    const offered = shown.filter(({ name }) => name in values);
    const changed = offered.filter(({ name, text }) => edited.has(name) || values[name].trim() !== text);
    if (changed.length) return changed.map(({ name }) => name);
    /** @type {Property[]} */
    const current = await get(`${object}/qos`);
    const differs = (/** @type {Property} */ { name, text, set_on }) =>
      current.some((one) => one.name === name && one.text !== text) ||
      ("recursive" in values && set_on !== "default");
    return offered.filter(differs).map(({ name }) => name);
  };
  /** @param {Record<string, string>} values */
  const apply = (values) =>
    attempt(async () => {
      const names = await namesToSet(values);
      if (!names.length)
        return "recursive" in values
          ? "Nothing is set here to pass on. Edit a value first."
          : "No value differs from the one in force.";
      const qos = Object.fromEntries(names.map((name) => [name, values[name]]));
      const send = async () => {
        show(await call("PATCH", `${object}/qos`, { qos, recursive: "recursive" in values }));
        return `Set ${names.join(", ")}.`;
      };
      if (!("recursive" in values)) return send().catch((error) => complain(problem, error));
      const settings = names.map((name) => `${name}=${values[name]}`).join(", ");
      const body = `This sets ${settings}, also where an admin or a client has a value of its own.`;
      ask({ title: "Set on all that exists below it?", body, verb: "Set" }, send);
    });
  const footer = h(
    "div.actions",
    {},
    h("button.primary", {}, "Apply"),
    h("button", { type: "reset", onclick: () => edited.clear() }, "Undo edits"),
    hasChildren && checkbox("Also on all that exists below it", "recursive"),
    h("span.muted", {}, "Durations are written 500ms, 30s or 2h. A limit of 0 is none."),
  );
  const editor = once(signal, async () => {
    show(await get(`${object}/qos`));
    return form("stack.padded", apply, grid, problem, rights.administer && footer);
  });
  return card(title, editor);
}
