// The frame around the pages, and the choice of page.

import { get, isPassing, logIn, logOut, messageOf } from "./api.js";
import { h } from "./dom.js";
import { channelPage } from "./pages/channel.js";
import { channelsPage } from "./pages/channels.js";
import { clientPage } from "./pages/client.js";
import { clientsPage } from "./pages/clients.js";
import { clusterPage } from "./pages/cluster.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { servicePage } from "./pages/service.js";
import { teardownsPage } from "./pages/teardowns.js";
import { testClientPage } from "./pages/test-client.js";
import { typesPage } from "./pages/types.js";
import { brand, empty, heading, notice } from "./parts/basics.js";
import { attempt, closeDialogs } from "./parts/dialogs.js";
import { live, once } from "./parts/live.js";
import { current, href } from "./routes.js";

const THEME_KEY = "cosnotify.theme";
const RETRY_MILLISECONDS = 2000;
/** The pages that need the right to observe the whole service. */
const SERVICE_WIDE = ["types", "cluster", "service"];

/**
 * A path, a label, a page, and the strokes of an icon.
 * @type {[string, string, (visit: Visit) => Child, string][]}
 */
const SECTIONS = [
  ["", "Overview", overviewPage, "M2 10h3l2.5-6 5 12 2.5-6h3"],
  ["channels", "Channels", channelsPage, "M2 10h16M7 10c4 0 3-6 7-6h4M7 10c4 0 3 6 7 6h4"],
  ["clients", "Clients", clientsPage, "M3 4h14v9H3zM7 17h6M10 13v4"],
  ["teardowns", "Teardowns", teardownsPage, "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14M7.5 7.5l5 5M12.5 7.5l-5 5"],
  ["test-client", "Test client", testClientPage, "M17 3 3 8.5l6 2.5 2.5 6zM17 3l-8 8"],
  ["types", "Types", typesPage, "M7 3C4 3 6 10 3 10c3 0 1 7 4 7M13 3c3 0 1 7 4 7-3 0-1 7-4 7"],
  ["cluster", "Cluster", clusterPage, "M8 3h4v4H8zM2 13h4v4H2zM14 13h4v4h-4zM10 7v3M4 13v-3h12v3"],
  ["service", "Service", servicePage, "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h1M6 14h1"],
];

const main = h("main", { tabindex: -1 });
const links = SECTIONS.map(([page, label, , strokes]) =>
  h(
    "a",
    { href: href(page) },
    h("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: strokes })),
    label,
  ),
);
let visit = new AbortController();

/**
 * What stops events from being accepted is said on every page.
 * @param {AbortSignal} signal
 */
function alerts(signal) {
  const draw = async () => {
    /** @type {Status} */
    const { store_failure, disk_shortages } = await get("status");
    const causes = [store_failure, ...disk_shortages].filter(Boolean);
    return causes.map((cause) => notice(`Persistent events are being refused: ${cause}`, "bad"));
  };
  return live(signal, draw, { pause: 3000, isAside: true }).node;
}

function showPage() {
  closeDialogs();
  visit.abort();
  visit = new AbortController();
  const { path, query } = current();
  const [first, , third] = path;
  const isClient = first === "channels" && third === "clients" && path.length === 4;
  const section = SECTIONS.findIndex(([page]) => page === (isClient ? "clients" : (first ?? "")));
  const page = isClient
    ? clientPage
    : first === "channels" && path.length > 1
      ? channelPage
      : SECTIONS[section]?.[2];
  links.forEach((link, index) => link.setAttribute("aria-current", index === section ? "page" : "false"));
  const missing = [heading("No such page"), empty("Choose one from the menu.")];
  const { signal } = visit;
  const channel = first === "channels" ? path[1] : undefined;
  const open = async () => {
    const [serviceRights, own] = await Promise.all([get("rights"), channel && get("rights", { channel })]);
    if (signal.aborted) return null;
    return page ? page({ path, query, signal, rights: own || serviceRights, serviceRights }) : missing;
  };
  main.replaceChildren(h("div.page", {}, alerts(signal), once(signal, open)));
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME_KEY, dataset.theme);
}

/** @type {(status: Status, rights: Rights) => void} */
function showFrame({ user, node, version }, rights) {
  SECTIONS.forEach(([page], index) => {
    links[index].hidden = (page === "cluster" && !node) || (SERVICE_WIDE.includes(page) && !rights.observe);
  });
  const footer = h(
    "footer",
    {},
    h(
      "div.who",
      {},
      h("strong", {}, user),
      h("span", {}, [node && `node ${node}`, `version ${version}`].filter(Boolean).join(" · ")),
    ),
    h("button.small", { onclick: switchTheme }, "Light / dark"),
    h("button.small", { onclick: () => attempt(logOut) }, "Log out"),
  );
  document.body.replaceChildren(
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h("aside", {}, brand(), h("nav", { "aria-label": "Pages" }, links), footer),
    main,
  );
}

/** @param {string} [problem] */
function showLogin(problem) {
  visit.abort();
  document.body.replaceChildren(loginPage(start, problem));
  document.querySelector("input")?.focus();
}

let retry = 0;

/** @param {string} cause */
function waitForService(cause) {
  visit.abort();
  document.body.replaceChildren(h("div.login", {}, notice(`${cause} This page keeps trying.`, "warn")));
  retry = setTimeout(start, RETRY_MILLISECONDS);
}

async function start() {
  clearTimeout(retry);
  const ticket = /^#login=(.+)/.exec(location.hash)?.[1];
  let problem;
  if (ticket) {
    history.replaceState(null, "", href(""));
    problem = await logIn(`Bearer ${ticket}`).then(
      () => undefined,
      (error) => (isPassing(error) ? messageOf(error) : "That link has been used, or has expired."),
    );
  }
  try {
    if (!main.isConnected || ticket) showFrame(...(await Promise.all([get("status"), get("rights")])));
  } catch (error) {
    if (isPassing(error)) return waitForService(messageOf(error));
    return showLogin(problem ?? (Object(error).status === 401 ? undefined : messageOf(error)));
  }
  showPage();
}

const theme = localStorage.getItem(THEME_KEY);
if (theme) document.documentElement.dataset.theme = theme;
addEventListener("hashchange", start);
addEventListener("loggedout", () => main.isConnected && showLogin("The session has ended."));
// The second click of a double click would repeat an action, or undo it if the button has changed meanwhile.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && Object(event.target).closest?.("button:not(.pager *)")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
addEventListener("keydown", (event) => {
  // So would a key that is held down.
  if (event.repeat && event.key === "Enter" && !document.activeElement?.matches("textarea"))
    event.preventDefault();
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  }
});
start();
