// The whole history of a conversation or a session, in pages.

import { get, pathOf } from "./api.js";
import { turnButtons } from "./checkpoints.js";
import { button, h, showChanged, throttled } from "./dom.js";
import { codeBadge, dollars, moment, muted, outcomeBadge, plural, whoSaid } from "./figures.js";
import { markdown, nodes } from "./replies.js";

const PEOPLES = ["prompt", "steering", "answer", "denial", "plan"];
const TOOLS = ["tool_call", "tool_output", "subagent", "shell", "notification"];
const FOLDED = { summary: "Summary", handoff: "Handoff note", note: "The agent's note" };

/** `wanted` has the message to open `at`, and the search that found it. `onSession` gets a session's heading. */
export function history(id, wanted, isReadOnly, on, onSession) {
  const path = `${pathOf(id)}/history`;
  let isNewPlace = true;
  const log = h("div", { class: "log", tabindex: 0 });
  const [request, pager] = [h("div", { class: "request" }), h("div", { class: "pager" })];

  const go = (place) => {
    [wanted, isNewPlace] = [place, true];
    refresh();
  };
  const refresh = throttled(async () => {
    const asked = wanted;
    const found = await get(`${path}?${new URLSearchParams(asked)}`).catch((error) => {
      if (error.status) showChanged(log, error.message, (text) => h("p", { class: "error" }, text));
      throw error;
    });
    if (asked !== wanted) return;
    const follows = !asked.at && !asked.page && log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    showChanged(pager, [found.page, found.pages], (pages) => pageButtons(...pages, go));
    if (found.session) onSession(found.session);
    showChanged(request, found.request ?? null, requestLink);
    showChanged(log, [found, asked], () => [
      found.is_gone && muted("That message is no longer kept."),
      found.entries.length ? grouped(found.entries).map((group) => block(group, found.turns)) : muted("Nothing has been said here yet."),
    ]);
    if (isNewPlace || follows) reveal();
    isNewPlace = false;
  }, 300);

  /** The request that the opened message, or the top of the page, follows from. */
  const requestLink = (found) =>
    found && button([h("span", { class: "muted" }, "Asked: "), found.text], () => go({ at: found.id }), { class: "quiet clip" });

  function reveal() {
    const hit = log.querySelector("[data-key=found]");
    if (!hit) return (log.scrollTop = wanted.page ? 0 : log.scrollHeight);
    const target = hit.querySelector("mark") ?? hit;
    target.scrollIntoView({ block: target.offsetHeight > log.clientHeight ? "start" : "center" });
    hit.focus({ preventScroll: true });
  }

  function block(group, turns) {
    const [first] = group;
    if (first.kind === "turn") return turnEnd(first, id, turns, isReadOnly);
    if (first.kind === "reset") return h("div", { class: "session-end muted" }, `Session ended by ${first.label} · ${moment(first.at)}`);
    if (!TOOLS.includes(first.kind) && !FOLDED[first.kind]) return [message(first), outcomeOf(first)];
    const calls = group.filter((each) => each.kind === "tool_call").map((each) => each.text.split("\n")[0]);
    const title = calls.length ? `${plural(calls.length, "tool call")}: ${[...new Set(calls)].join(", ")}` : "Output";
    const summary = h("summary", { "data-key": `summary ${first.id}` }, FOLDED[first.kind] ?? title);
    const open = group.some((each) => each.id === wanted.at);
    return [outcomeOf(first), h("details", { open, "data-key": `fold ${first.id}` }, summary, group.map(message))];
  }

  function message({ id: key, kind, speaker, at: time, text, markdown: tree, marked, is_cut: isCut, link }) {
    const isPersons = PEOPLES.includes(kind);
    const who = `${whoSaid(speaker, kind)} · ${moment(time)}`;
    const source = isPersons && link && h("a", { href: link, target: "_blank", rel: "noopener noreferrer" }, "open");
    const rest =
      key === wanted.at
        ? muted("The rest is too long to show.")
        : button("Show all", () => go({ at: key }));
    const content = marked ? nodes(marked) : text;
    const element = h(
      "div",
      { class: `entry ${isPersons ? "own" : ""} ${key === wanted.at ? "found" : ""}` },
      h("div", { class: "muted" }, who, source && [" · ", source]),
      tree ? markdown(tree) : isPersons || kind === "interruption" ? content : h("pre", {}, content),
      isCut && h("div", {}, rest),
    );
    const line = element.querySelector(".best") ?? element.querySelector("mark")?.parentElement;
    if (key === wanted.at) Object.assign(line ?? element, { tabIndex: -1 }).dataset.key = "found";
    return element;
  }

  const element = h("section", { class: "card chat history", "aria-label": "History" }, request, log, pager);
  const refreshIfShown = () => element.checkVisibility() && refresh();
  on("changed", (event) => event.conversation === id && refreshIfShown());
  on("hello tick", refreshIfShown);
  new ResizeObserver(refreshIfShown).observe(element); // It also fires when its tab is chosen.
  return element;
}

function outcomeOf(entry) {
  const badges = [entry.outcome && outcomeBadge(entry.outcome), codeBadge(entry)].filter(Boolean);
  const line = badges.map((each, index) => [index > 0 && " · ", each]);
  return badges.length > 0 && h("div", { class: PEOPLES.includes(entry.kind) && "beside-own" }, line);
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

function turnEnd({ label, cost_usd: cost, changes }, id, turns, isReadOnly) {
  const files = ({ checkpoint, changed, added, deleted, paths = [], lost = [] }) => {
    const count = changed + added + deleted;
    return h(
      "div",
      { class: "actions" },
      h("span", {}, `${plural(count, "file")}: ${paths.join(", ")}${count > paths.length ? "…" : ""}`),
      lost.length > 0 && h("span", { class: "error" }, `Gone for good: ${lost.join(", ")}`),
      turns && turnButtons(id, checkpoint, turns[checkpoint], isReadOnly),
    );
  };
  const facts = [label, cost > 0 && `Cost: ${dollars(cost)}`].filter(Boolean).join(" · ");
  return h("div", { class: "turn muted" }, facts, changes.map(files));
}

function pageButtons(page, pages, go) {
  const to = (name, target, isOff) => button(name, () => go(target), { "data-key": name, "aria-disabled": `${isOff}` });
  return (
    pages > 1 && [
      to("First", { page: 1 }, page === 1),
      to("Earlier", { page: page - 1 }, page === 1),
      h("span", { class: "muted" }, `${page} of ${pages}`),
      to("Later", { page: page + 1 }, page === pages),
      to("Last", {}, page === pages),
    ]
  );
}
