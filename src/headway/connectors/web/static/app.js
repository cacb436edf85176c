// Choosing the view from the address, and showing the state of the connection.

import { get, listen, setToken, signals, takeTokenFromLink } from "./api.js";
import { conversation } from "./conversation.js";
import { h, show, throttled } from "./dom.js";
import { overview } from "./overview.js";
import { countInTab, nameTab } from "./tab.js";
import { work } from "./work.js";

const [view, link, offline] = ["view", "link", "offline"].map((id) => document.getElementById(id));
let leaving = new AbortController();
let fleet = null;

function route() {
  if (takeTokenFromLink()) return location.reload();
  if (!fleet) return;
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const on = (type, listener) =>
    type === "leave"
      ? signal.addEventListener("abort", listener)
      : signals.addEventListener(type, (event) => listener(event.detail), { signal });
  const [, id, at] = /^#\/c\/([^/]+)(?:\/(.+))?/.exec(location.hash) ?? [];
  document.querySelector("dialog")?.remove();
  nameTab(null);
  if (id) show(view, conversation(decodeURIComponent(id), at && decodeURIComponent(at), fleet.limits, on));
  else show(view, location.hash === "#/work" ? work(on) : overview(fleet, view, on));
  if (location.hash.length > "#/".length) view.scrollTop = 0;
  (view.querySelector("textarea") ?? view).focus({ preventScroll: true });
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
        " printed. The token is also in .headway/web-token, unless HEADWAY_WEB_TOKEN sets it.",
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
signals.addEventListener("lost", () => setLink(false));
signals.addEventListener("store", ({ detail: problem }) => {
  Object.assign(document.getElementById("store"), { hidden: !problem, textContent: problem });
  if (problem) setTimeout(() => signals.dispatchEvent(new CustomEvent("tick")), 2000);
});
signals.addEventListener("locked", askForToken);
const countWaiting = throttled(async () => fleet && countInTab((await get("waiting")).waiting), 300);
for (const type of ["changed", "hello", "tick"]) signals.addEventListener(type, countWaiting);
addEventListener("hashchange", route);
setInterval(() => signals.dispatchEvent(new CustomEvent("tick")), 15_000); // For what changes with no event.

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
