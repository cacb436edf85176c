// A conversation's whole history, in pages, from the index that recall uses.

import { get, pathOf } from "./api.js";
import { inspectTurn } from "./checkpoints.js";
import { h, showChanged, throttled } from "./dom.js";
import { dollars, moment, muted, plural } from "./figures.js";
import { markdown } from "./replies.js";

const PEOPLES = ["prompt", "steering", "answer", "denial", "plan"];
const TOOLS = ["tool_call", "tool_output", "subagent", "shell", "notification"];
const FOLDED = { summary: "Summary", handoff: "Handoff note", note: "The agent's note" };

export function history(id, at, isReadOnly, on) {
  let wanted = at ? { at } : {};
  let isNewPlace = true;
  const log = h("div", { class: "log", tabindex: 0 });
  const pager = h("div", { class: "pager" });
  const open = new Set(); // The folds that somebody opened, which a refresh must not close.

  const go = (place) => {
    [wanted, isNewPlace] = [place, true];
    refresh();
  };
  const refresh = throttled(async () => {
    const asked = wanted;
    const found = await get(`${pathOf(id)}/history?${new URLSearchParams(asked)}`).catch((error) => {
      if (error.status) showChanged(log, error.message, (text) => h("p", { class: "error" }, text));
      throw error;
    });
    if (asked !== wanted) return;
    const follows = !asked.at && !asked.page && log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    showChanged(pager, [found.page, found.pages], (pages) => pageButtons(...pages, go));
    showChanged(log, [found, asked], () => [
      found.is_gone && muted("That message is no longer kept."),
      found.entries.length ? grouped(found.entries).map(block) : muted("Nothing has been said here yet."),
    ]);
    if (isNewPlace || follows) reveal();
    isNewPlace = false;
  }, 300);

  function reveal() {
    const hit = log.querySelector(".found");
    if (hit) hit.scrollIntoView({ block: "center" });
    else log.scrollTop = wanted.page ? 0 : log.scrollHeight;
  }

  function block(group) {
    const [first] = group;
    if (first.kind === "turn") return turnEnd(first, id, isReadOnly);
    if (!TOOLS.includes(first.kind) && !FOLDED[first.kind]) return message(first);
    const calls = group.filter((each) => each.kind === "tool_call").map((each) => each.text.split("\n")[0]);
    const title = calls.length ? `${plural(calls.length, "tool call")}: ${[...new Set(calls)].join(", ")}` : "Output";
    const isOpen = open.has(first.id) || group.some((each) => each.id === wanted.at);
    const ontoggle = ({ target }) => (target.open ? open.add(first.id) : open.delete(first.id));
    return h("details", { open: isOpen, ontoggle }, h("summary", {}, FOLDED[first.kind] ?? title), group.map(message));
  }

  function message({ id: key, kind, speaker, at: time, text, markdown: tree, is_cut: isCut, link }) {
    const isPersons = PEOPLES.includes(kind);
    const who = `${speaker}${["prompt", "agent"].includes(kind) ? "" : ` · ${kind.replace("_", " ")}`} · ${moment(time)}`;
    const source = isPersons && link && h("a", { href: link, target: "_blank", rel: "noopener noreferrer" }, "open");
    const rest =
      key === wanted.at
        ? muted("The rest is too long to show.")
        : h("button", { type: "button", onclick: () => go({ at: key }) }, "Show all");
    return h(
      "div",
      { class: `entry ${isPersons ? "own" : ""} ${key === wanted.at ? "found" : ""}` },
      h("div", { class: "muted" }, who, source && [" · ", source]),
      tree ? markdown(tree) : isPersons ? text : h("pre", {}, text),
      isCut && h("div", {}, rest),
    );
  }

  const element = h("section", { class: "card chat history", "aria-label": "History" }, log, pager);
  const refreshIfShown = () => element.checkVisibility() && refresh();
  on("changed", (event) => event.conversation === id && refreshIfShown());
  for (const type of ["hello", "tick"]) on(type, refreshIfShown);
  new ResizeObserver(refreshIfShown).observe(element); // It also fires when its tab is chosen.
  return element;
}

/** Tool calls and their output that follow one another are one group. Anything else is a group alone. */
function grouped(entries) {
  const groups = [];
  for (const entry of entries) {
    const last = groups.at(-1);
    if (last && TOOLS.includes(entry.kind) && TOOLS.includes(last[0].kind)) last.push(entry);
    else groups.push([entry]);
  }
  return groups;
}

function turnEnd({ label, cost_usd: cost, changes }, id, isReadOnly) {
  const files = ({ checkpoint, changed, added, deleted, paths = [] }) => {
    const count = changed + added + deleted;
    const button = (name, canUndo) =>
      h("button", { type: "button", onclick: () => inspectTurn(id, checkpoint, canUndo) }, name);
    return h(
      "div",
      { class: "actions" },
      h("span", {}, `${plural(count, "file")}: ${paths.join(", ")}${count > paths.length ? "…" : ""}`),
      button("Diff", false),
      !isReadOnly && button("Undo", true),
    );
  };
  const facts = [label, cost > 0 && `Cost: ${dollars(cost)}`].filter(Boolean).join(" · ");
  return h("div", { class: "turn muted" }, facts, changes.map(files));
}

function pageButtons(page, pages, go) {
  const button = (name, target, isOff) =>
    h("button", { type: "button", "data-key": name, disabled: isOff, onclick: () => go(target) }, name);
  return (
    pages > 1 && [
      button("First", { page: 1 }, page === 1),
      button("Earlier", { page: page - 1 }, page === 1),
      h("span", { class: "muted" }, `${page} of ${pages}`),
      button("Later", { page: page + 1 }, page === pages),
      button("Last", {}, page === pages),
    ]
  );
}
