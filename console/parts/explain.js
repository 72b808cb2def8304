// A client's subscriptions and filters, and what they make of an event.

import { call, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { count, duration } from "../format.js";
import { withDraft } from "../memory.js";
import { badge, card, empty, facts, form, muted, notice, prose } from "./basics.js";
import { eventDetails, eventFields, writtenEvent } from "./events.js";

/** @param {Constraint} constraint */
const constraintLine = ({ types, expression, verdict, reason }) =>
  h(
    "li",
    {},
    h("code", {}, types.join(", ")),
    expression.trim() && [muted(" where "), h("code", {}, expression)],
    reason && h(`small.${verdict === "aborted" ? "trouble" : ""}`, {}, prose(reason)),
  );

/** @param {Filter[]} filters */
export const rules = (filters) =>
  filters.map(({ title, matched, constraints, omitted }) =>
    h(
      "div.rule",
      {},
      h("h3", {}, title, matched !== undefined && badge(matched ? "match" : "no match", matched ? "good" : "bad")),
      h(
        "ul",
        {},
        constraints.map(constraintLine),
        omitted > 0 && h("li", {}, muted(`and ${count(omitted)} more`)),
      ),
    ),
  );

/** @param {Explained} explained */
function verdict({ passes, summary, event, operator, priority, lifetime_seconds, rules: filters, warnings }) {
  const bothFilter = ["admin", "proxy"].every((holder) => filters.some((filter) => filter.holder === holder));
  return [
    notice(h("strong", {}, summary), passes ? "good" : "bad"),
    eventDetails(event, "explained"),
    rules(filters),
    facts([
      ["Admin and proxy are joined by", bothFilter && operator],
      ["Mapped priority", priority?.toString()],
      ["Mapped lifetime", lifetime_seconds !== null && duration(lifetime_seconds)],
    ]),
    warnings.map((warning) => notice(warning, "warn")),
  ];
}

/** @type {(visit: Visit, client: string) => HTMLElement} */
export function explainCard({ rights }, client) {
  const result = h(
    "div.stack",
    { "aria-live": "polite" },
    empty("See each rule's verdict on an event. Nothing is delivered."),
  );
  /** @type {(values: Record<string, string>, button: string) => Promise<void>} */
  const explain = async (values, button) => {
    try {
      if (button === "next") patch(result, empty("Waiting for the channel's next event…"));
      const specimen = button === "next" ? { next: "" } : `{"event": ${writtenEvent(values)}}`;
      patch(result, verdict(await call("POST", `${client}/explain`, specimen)));
    } catch (error) {
      patch(result, notice(messageOf(error), "bad"));
    }
  };
  const buttons = h(
    "div.actions",
    {},
    h("button.primary", {}, "Explain this event"),
    rights.subscribe && h("button", { name: "next", formnovalidate: true }, "Explain the next real event"),
  );
  const specimen = withDraft(`explain ${client}`, form("stack", explain, eventFields(), buttons));
  return card("Explain", h("div.pair.padded", {}, specimen, result));
}
