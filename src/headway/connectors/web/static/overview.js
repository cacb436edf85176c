// Every agent, and its conversations on every platform, the most urgent first.

import { get } from "./api.js";
import { h, showChanged, throttled } from "./dom.js";
import { branch, dollars, gauge, levelBadge, nameOf, number, stateBadge } from "./figures.js";

const PAGE = 50;
const linkTo = (id) => `#/c/${encodeURIComponent(id)}`;

export function overview(fleet, on) {
  let limit = PAGE;
  const list = h("div", { class: "card" });
  const search = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the conversations",
  });
  const showMore = () => {
    limit += PAGE;
    refresh();
  };
  const refresh = throttled(async () => {
    const found = await get(`conversations?${new URLSearchParams({ limit, q: search.value })}`);
    const waiting = found.conversations.filter((each) => each.state === "waiting").length;
    if (list.isConnected) document.title = waiting ? `(${waiting}) Headway` : "Headway";
    showChanged(list, [found, search.value], () => rows(found, search.value, showMore));
  }, 300);
  for (const type of ["changed", "hello", "tick"]) on(type, refresh);
  search.addEventListener("input", refresh);
  refresh();
  return h(
    "div",
    { class: "overview" },
    h("h2", {}, "Agents"),
    h("ul", { class: "agents" }, fleet.agents.map(agentCard)),
    h("div", { class: "heading" }, h("h2", {}, "Conversations"), search),
    list,
  );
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
  if (!total) {
    const advice =
      "Start a chat above, or write to an agent in Slack or Discord. Its context then shows here, live.";
    return h(
      "div",
      { class: "empty" },
      h("h3", {}, filter ? "Nothing matches that" : "No conversations yet"),
      !filter && h("p", { class: "muted" }, advice),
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
        h("div", { class: "muted" }, dollars(facts.session?.cost_usd)),
      ),
    ),
  );
}
