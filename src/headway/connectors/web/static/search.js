// The search box and its filters. With no words it lists the sessions.

import { get } from "./api.js";
import { h, showChanged, throttled } from "./dom.js";
import { results } from "./results.js";

const PAGE = 20;
const NO_FILTERS = { person: "", file: "", branch: "", after: "", before: "" };
const TIMES = ["today", "yesterday", "7d", "2w"];

// Going back finds the search as it was left. A reload keeps what was typed, but no message is stored in the browser.
const typed = { q: "", ...NO_FILTERS, ...JSON.parse(sessionStorage.getItem("search")) };
const kept = { limit: PAGE, found: null };

export const searched = () => typed.q.trim();
export const isFiltered = () => Object.keys(NO_FILTERS).some((name) => typed[name].trim());

/** Unless it `listsSessions`, it shows nothing until something is typed. */
export function search(on, listsSessions, onTyped = () => {}) {
  const list = h("div");
  const isIdle = () => !(listsSessions || searched() || isFiltered());
  const draw = () => showChanged(list, isIdle() ? null : kept.found, (found) => found && results(found, actions));
  const load = throttled(async () => {
    if (!isIdle()) {
      const [q, { person, file, branch }] = [searched(), typed];
      const query = { q, person, file, branch, after: inOwnZone(typed.after), before: inOwnZone(typed.before), limit: kept.limit };
      const path = `search?${new URLSearchParams(query)}`;
      const failed = (error) => (!error.status && kept.found?.path === path ? kept.found : { problem: error.message });
      kept.found = { q, path, ...(await get(path).catch(failed)) };
    } else kept.found = null;
    draw();
  }, 300);
  const change = (values) => {
    Object.assign(typed, values);
    kept.limit = PAGE;
    sessionStorage.setItem("search", JSON.stringify(typed));
    for (const input of box.querySelectorAll("input")) if (input.value !== typed[input.name]) input.value = typed[input.name];
    load();
    onTyped();
  };
  const actions = {
    ask: (q) => change({ q }),
    clearFilters: () => change(NO_FILTERS),
    showMore: () => {
      kept.limit += PAGE;
      load();
    },
  };
  const field = (name, attributes) =>
    h("input", { name, value: typed[name], autocomplete: "off", oninput: ({ target }) => change({ [name]: target.value }), ...attributes });
  const filter = (label, name, placeholder, list) => h("label", { class: "muted" }, label, field(name, { placeholder, list }));
  const box = h(
    "search",
    {},
    field("q", { type: "search", placeholder: "Words, or why FILE:LINE", "aria-label": "Search everything" }),
    h(
      "div",
      { class: "filters" },
      filter("Person", "person", "Anyone"),
      filter("File or folder", "file", "Any"),
      filter("Branch", "branch", "Any"),
      filter("After", "after", "Date or 7d", "times"),
      filter("Before", "before", "Date or 7d", "times"),
      h("datalist", { id: "times" }, TIMES.map((value) => h("option", { value }))),
    ),
  );
  on("changed hello tick", throttled(async () => load(), 1500)); // A turn changes something many times a second.
  if (listsSessions && !kept.found) list.append(h("p", { class: "heading muted" }, "Reading the history…"));
  else draw();
  load();
  return { box, list };
}

/** The page shows times in the reader's zone, so a day begins there. Headway reads any other form itself. */
function inOwnZone(text) {
  const given = text.trim().toLowerCase();
  const daysAgo = ["today", "yesterday"].indexOf(given);
  if (daysAgo >= 0) {
    const now = new Date();
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo).toISOString();
  }
  const [, day, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d))?$/.exec(given) ?? [];
  const date = new Date(`${day}T${time}`);
  return day && date.getDate() === Number(day.slice(-2)) ? date.toISOString() : text;
}
