// Choosing the view from the address, and showing the state of the connection.

import { get, listen, setToken, signal, signals, takeTokenFromLink, UNREACHABLE } from "./api.js";
import { conversation } from "./conversation.js";
import { announce, h, show, showChanged, throttled } from "./dom.js";
import { linkTo, plural } from "./figures.js";
import { unsent } from "./outbox.js";
import { browsing, overview } from "./overview.js";
import { session } from "./session.js";
import { countInTab, nameTab } from "./tab.js";
import { work } from "./work.js";

const [view, link, offline] = ["view", "link", "offline"].map((id) => document.getElementById(id));
let leaving = new AbortController();
let [fleet, openChat, isRetryDue] = [null, null, false];

function route() {
  if (takeTokenFromLink()) return location.reload();
  if (!fleet) return;
  // Someone with no config most likely uses only the plugin, and comes for their history.
  if (!location.hash) window.history.replaceState(null, "", fleet.has_config ? "#/" : "#/history");
  leaving.abort();
  leaving = new AbortController();
  const { signal: left } = leaving;
  const on = (types, listener) => {
    if (types === "leave") return left.addEventListener("abort", listener);
    for (const type of types.split(" ")) signals.addEventListener(type, (event) => listener(event.detail), { signal: left });
  };
  const [path, query] = location.hash.split("?");
  const [, screen, ...names] = path.split("/").map(decodeURIComponent);
  const options = Object.fromEntries(new URLSearchParams(query));
  document.querySelector("dialog")?.remove();
  nameTab(null);
  announce(null);
  openChat = screen === "c" && names[0];
  const wanted = { ...options, ...(names[1] && { at: names[1] }) };
  if (openChat) show(view, conversation(openChat, wanted, fleet.limits, on));
  else if (screen === "s") show(view, session(names[0], wanted, on));
  else if (screen === "history") show(view, browsing(view, on));
  else show(view, screen === "work" ? work(options, on) : overview(fleet, view, on));
  showUnsent();
  if (screen) view.scrollTop = 0;
  const field = view.querySelector("textarea");
  (field?.checkVisibility() ? field : view).focus({ preventScroll: true });
}

/** A chat shows its own. */
function showUnsent() {
  const elsewhere = unsent.filter((each) => each.why && each.conversation !== openChat).map((each) => each.conversation);
  showChanged(document.getElementById("unsent"), elsewhere, ([id]) =>
    id && h("a", { href: linkTo(id) }, `${plural(elsewhere.length, "message")} not sent yet`),
  );
}

function setLink(isUp) {
  link.textContent = isUp ? "Live" : "Offline";
  link.className = `link ${isUp ? "up" : "down"}`;
  offline.hidden = isUp;
}

function askForToken() {
  leaving.abort();
  fleet = null;
  offline.hidden = true;
  link.textContent = link.className = "";
  const field = h("input", { type: "password", id: "token", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(field.value.trim().replace(/.*#token=/, ""));
    location.reload();
  };
  show(
    view,
    h(
      "form",
      { class: "card empty locked", onsubmit },
      h("h1", {}, "This page needs its token"),
      h(
        "p",
        { class: "muted" },
        "Open the link that ",
        h("code", {}, "headway start"),
        " printed. Unless HEADWAY_WEB_TOKEN sets it, the token is also in the file web-token, beside the store that headway doctor names.",
      ),
      h("label", { for: "token" }, "Or paste the token"),
      field,
      h("button", { class: "primary" }, "Open"),
    ),
  );
}

signals.addEventListener("hello", async () => {
  setLink(true);
  if (fleet) return;
  fleet = await get("agents");
  document.getElementById("fleet").textContent = fleet.title ?? "";
  route();
  countWaiting();
});
signals.addEventListener("reached", () => {
  if (document.getElementById("problem").textContent === UNREACHABLE) announce(null);
  for (const note of document.querySelectorAll("[data-until-reached]")) note.remove();
});
signals.addEventListener("lost", () => setLink(false));
signals.addEventListener("store", ({ detail: problem }) => {
  if (isRetryDue) return; // One request that works says little while another has just failed.
  Object.assign(document.getElementById("store"), { hidden: !problem, textContent: problem });
  if (!problem) return;
  isRetryDue = true;
  setTimeout(() => {
    isRetryDue = false;
    signal("tick");
  }, 2000);
});
signals.addEventListener("locked", askForToken);
const countWaiting = throttled(async () => fleet && countInTab((await get("waiting")).waiting), 300);
for (const type of ["changed", "hello", "tick"]) signals.addEventListener(type, countWaiting);
signals.addEventListener("unsent", showUnsent);
addEventListener("hashchange", route);
// Left to itself, a browser leaves the page to show a file that is dropped on it.
for (const type of ["dragover", "drop"])
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") signal("dropped", [...event.dataTransfer.files]);
  });
setInterval(() => signal("tick"), 15_000); // For what changes with no event.

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
});

takeTokenFromLink();
listen();
