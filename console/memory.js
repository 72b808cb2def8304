// What the console remembers across Back and reload. It all ends with the login.

const PREFIX = "cosnotify.kept ";

/**
 * What this tab has kept under a name.
 * @type {(name: string) => any}
 */
export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "null");

/** @type {(name: string, value: unknown) => void} */
export function keep(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The browser's quota is used up, and an older value must not pass for this one.
    sessionStorage.removeItem(PREFIX + name);
  }
}

/**
 * Fills a form with what was last typed into it.
 * @type {(name: string, form: HTMLElement) => HTMLElement}
 */
export function withDraft(name, form) {
  const controls = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll(":is(input, textarea)[name]")]);
  /** @param {HTMLInputElement} control */
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  const draft = recall(name) ?? {};
  for (const one of controls.filter((one) => one.name in draft)) Reflect.set(one, property(one), draft[one.name]);
  form.addEventListener("input", () =>
    keep(name, Object.fromEntries(controls.map((one) => [one.name, one[property(one)]]))),
  );
  return form;
}

addEventListener("loggedout", () => {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
});
