import { call, get, getAll, path } from "../api.js";
import { h } from "../dom.js";
import { channelName } from "../format.js";
import { withDraft } from "../memory.js";
import { card, checkbox, empty, field, form, heading, notice, select } from "../parts/basics.js";
import { attempt, complain } from "../parts/dialogs.js";
import { eventFields, writtenEvent } from "../parts/events.js";
import { once } from "../parts/live.js";
import { watcher } from "../parts/watch.js";
import { channelPath, href, remember } from "../routes.js";
import { hasShape } from "./types.js";

/** @type {(channel: string, types: DeclaredType[], firstType: string | null) => HTMLElement} */
function publisher(channel, types, firstType) {
  const problem = h("div");
  /** @param {Record<string, string>} values */
  const publish = async (values) => {
    const route = `${channelPath(channel)}/${path("test-clients", Math.random().toString(36).slice(2, 8))}`;
    const storage = "guaranteed" in values ? ', "guaranteed": true' : "";
    problem.replaceChildren();
    try {
      const body = `{"event": ${writtenEvent(values)}${storage}}`;
      // If the supplier cannot be removed now, it goes by itself.
      await call("POST", `${route}/publish`, body).finally(() => void call("DELETE", route).catch(() => {}));
      attempt(async () => "Published.");
    } catch (error) {
      complain(problem, error);
    }
  };
  /** @param {string} name */
  const startFrom = (name) =>
    attempt(async () => {
      /** @type {DeclaredType} */
      const { example } = await get(path("types", name));
      for (const [control, value] of Object.entries({ type: name, data: JSON.stringify(example ?? {}, null, 2) }))
        Object.assign(editor.querySelector(`[name=${control}]`) ?? {}, { value });
      editor.dispatchEvent(new Event("input"));
    });
  const shaped = types.filter(hasShape).map(({ name }) => /** @type {[string, string]} */ ([name, name]));
  const examples = select("example", [["", "Choose a type"], ...shaped]);
  examples.onchange = () => Reflect.get(examples, "value") && startFrom(Reflect.get(examples, "value"));
  const editor = form(
    "stack.padded",
    publish,
    shaped.length > 0 && field("Start from an example", examples),
    eventFields(),
    problem,
    h("div.actions", {}, h("button.primary", {}, "Publish"), checkbox("Guaranteed", "guaranteed")),
  );
  if (firstType) startFrom(firstType);
  return card("Publish", withDraft(`publish ${channel}`, editor));
}

/** @param {Visit} visit */
export const testClientPage = ({ signal, query, serviceRights }) =>
  once(signal, async () => {
    /** @type {Page<RemoteChannel>} */
    const { items } = await getAll("channels");
    const options = items.map(
      ({ id, name }) => /** @type {[string, string]} */ ([`${id}`, channelName(id, name)]),
    );
    const asked = query.get("channel");
    const channel = String(
      items.find(({ name }) => name !== null && name === asked)?.id ?? asked ?? items[0]?.id ?? "",
    );
    if (!channel) return [heading("Test client"), empty("There is no channel yet.")];
    /** @type {[Rights, Page<DeclaredType> | false]} */
    const [rights, types] = await Promise.all([
      get("rights", { channel }),
      serviceRights.observe && getAll("types"),
    ]);
    if (signal.aborted) return null;
    // A reload is to bring back what was typed since, not the example.
    remember({ channel });
    if (!options.some(([id]) => id === channel)) options.push([channel, channel]);
    const picker = select("channel", options, channel);
    picker.onchange = () =>
      (location.hash = href("test-client", { channel: Reflect.get(picker, "value"), type: query.get("type") }));
    const watch = rights.subscribe ? watcher(signal, channel) : null;
    return [
      heading("Test client", {
        below: "Watching leaves no trace. What you publish reaches the real consumers.",
        actions: field("Channel", picker),
      }),
      h(
        "div.pair",
        {},
        watch?.controls ?? notice("Watching needs the right to subscribe.", "quiet"),
        rights.administer
          ? publisher(channel, types ? types.items : [], query.get("type"))
          : notice("Publishing from here needs the right to administer.", "quiet"),
      ),
      watch?.events,
    ];
  });
