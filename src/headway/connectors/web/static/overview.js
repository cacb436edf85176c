// Every agent, its conversations with the most urgent first, and one box that searches them all.

import { get } from "./api.js";
import { h, showChanged, throttled } from "./dom.js";
import { branch, dollars, gauge, levelBadge, linkTo, moment, nameOf, number, stateBadge } from "./figures.js";

const PAGE = 50;

// It outlives the view, so that going back finds the list as it was left.
const kept = { query: "", limit: PAGE, scroll: 0, found: null, hits: null };

export function overview(fleet, scroller, on) {
  const [list, said] = [h("div", { class: "card" }), h("div")];
  const label = "Search everything";
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, value: kept.query });
  const showMore = () => {
    kept.limit += PAGE;
    refresh();
  };
  const draw = () => {
    const filter = kept.query.trim();
    if (kept.found) showChanged(list, [kept.found, filter], () => rows(kept.found, filter, showMore));
    showChanged(said, filter ? kept.hits : null, hitList);
  };
  const refresh = throttled(async () => {
    const query = new URLSearchParams({ limit: kept.limit, q: kept.query, all: 1 });
    kept.found = await get(`conversations?${query}`);
    draw();
  }, 300);
  const recall = throttled(async () => {
    const query = kept.query.trim();
    const failed = (error) => ({ problem: error.message });
    kept.hits = query ? await get(`search?${new URLSearchParams({ q: query })}`).catch(failed) : null;
    draw();
  }, 300);
  for (const type of ["changed", "hello", "tick"]) on(type, refresh);
  on("leave", () => (kept.scroll = scroller.scrollTop));
  search.addEventListener("input", () => {
    kept.query = search.value;
    refresh();
    recall();
  });
  draw();
  refresh();
  queueMicrotask(() => (scroller.scrollTop = kept.scroll));
  return h(
    "div",
    { class: "overview" },
    h("h2", {}, "Agents"),
    h("ul", { class: "agents" }, fleet.agents.map(agentCard)),
    h("div", { class: "heading" }, h("h2", {}, "Conversations"), search),
    list,
    said,
  );
}

function hitList(found) {
  if (!found) return null;
  const hit = ({ conversation, id, title, speaker, kind, at, text }) =>
    h(
      "li",
      {},
      h(
        "a",
        { class: "hit", href: linkTo(conversation, id) },
        h("strong", {}, title ?? conversation),
        h("span", { class: "muted" }, ` ${speaker} · ${kind.replace("_", " ")} · ${moment(at)}`),
        h("div", {}, text),
      ),
    );
  const nothing = h("p", { class: `more ${found.problem ? "error" : "muted"}` }, found.problem ?? "No message matches.");
  return [
    h("div", { class: "heading" }, h("h2", {}, "Messages")),
    h("div", { class: "card" }, found.hits?.length ? h("ul", { class: "rows" }, found.hits.map(hit)) : nothing),
  ];
}

function agentCard({ name, description, folder }) {
  const onclick = () => (location.hash = linkTo(`${name}:web:chat-${Date.now().toString(36)}`));
  return h(
    "li",
    { class: "card agent" },
    h(
      "div",
      { class: "clip" },
      h("strong", {}, name),
      h("div", { class: "muted clip", title: folder }, description ?? folder),
    ),
    h(
      "button",
      { class: "primary", type: "button", "aria-label": `New chat with ${name}`, onclick },
      "New chat",
    ),
  );
}

function rows({ conversations, total }, filter, showMore) {
  if (!total && filter) return h("p", { class: "more muted" }, "No title matches.");
  if (!total) {
    const advice =
      "Start a chat above, or write to an agent in Slack or Discord. Its context then shows here, live.";
    return h(
      "div",
      { class: "empty" },
      h("h3", {}, "No conversations yet"),
      h("p", { class: "muted" }, advice),
    );
  }
  const more = h("button", { type: "button", "data-key": "more", onclick: showMore }, "Show more");
  return [
    h("ul", { class: "rows" }, conversations.map(row)),
    total > conversations.length &&
      h("p", { class: "more muted" }, `${number(conversations.length)} of ${number(total)} `, more),
  ];
}

function row(facts) {
  return h(
    "li",
    {},
    h(
      "a",
      { class: "row", href: linkTo(facts.id), "data-key": facts.id },
      h(
        "div",
        { class: "who clip" },
        h("strong", {}, nameOf(facts)),
        h("div", { class: "muted clip" }, `${facts.agent} · ${facts.platform}`),
      ),
      gauge(facts),
      h("div", { class: "level" }, levelBadge(facts)),
      h("div", { class: "doing" }, stateBadge(facts)),
      h(
        "div",
        { class: "place clip" },
        branch(facts),
        h("div", { class: "muted" }, dollars(facts.cost_usd)),
      ),
    ),
  );
}
