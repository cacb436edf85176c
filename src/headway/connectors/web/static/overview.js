// The two lists: the agents with their conversations, the most urgent first, and the history's sessions.

import { get } from "./api.js";
import { button, focusIn, h, showChanged, throttled } from "./dom.js";
import { branch, code, dollars, gauge, levelBadge, linkTo, moreButton, muted, nameOf, number, stateBadge, whereIs } from "./figures.js";
import { isFiltered, search, searched } from "./search.js";
import { nameTab } from "./tab.js";
import { usedUp } from "./work.js";

const PAGE = 50;
const PAGE_OF_A_SEARCH = 5; // The hits are below them.

// It outlives the view, so that going back finds the list as it was left.
const kept = { pages: 0, found: null, budgets: [], list: "#/", places: {} };

/** To the list that was shown last. */
export const backLink = () => h("a", { href: kept.list, "aria-label": "Back to the list", "data-key": "back" }, "←");

function keepPlace(list, scroller, on) {
  const { scroll = 0, focus } = kept.places[list] ?? {};
  kept.list = list;
  on("leave", () => (kept.places[list] = { scroll: scroller.scrollTop, focus: document.activeElement.dataset.key }));
  queueMicrotask(() => {
    scroller.scrollTop = scroll;
    focusIn(scroller, focus);
  });
}

export function browsing(scroller, on) {
  const { box, list } = search(on, true);
  nameTab("History");
  keepPlace("#/history", scroller, on);
  const hint = muted("Chats and context gauges are in the ", h("a", { href: "#/" }, "overview"), ".");
  return h("div", { class: "overview" }, h("h1", {}, "History"), hint, box, list);
}

export function overview(fleet, scroller, on) {
  const [list, budgets] = [h("div"), h("div")];
  const showMore = () => {
    kept.pages += 1;
    refresh();
  };
  const draw = () => {
    if (kept.found) showChanged(list, kept.found, (found) => conversationList(found, showMore));
    showChanged(budgets, kept.budgets, usedUp);
  };
  const refresh = throttled(async () => {
    const q = searched();
    const query = new URLSearchParams({ limit: (q ? PAGE_OF_A_SEARCH : PAGE) + kept.pages * PAGE, q, all: 1 });
    const [found, spent] = await Promise.all([get(`conversations?${query}`), get("budgets")]);
    [kept.found, kept.budgets] = [{ q, isFiltered: isFiltered(), ...found }, spent.used_up];
    draw();
  }, 300);
  const { box, list: results } = search(on, false, () => {
    kept.pages = 0;
    refresh();
  });
  on("changed hello tick", refresh);
  keepPlace("#/", scroller, on);
  draw();
  refresh();
  return h(
    "div",
    { class: "overview" },
    budgets,
    h("h2", {}, "Agents"),
    h("ul", { class: "agents" }, fleet.agents.map(agentCard)),
    box,
    list,
    results,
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
    button("New chat", onclick, { class: "primary", "aria-label": `New chat with ${name}` }),
  );
}

/** A search that matches no title leaves the room to its hits. So does a filter, which this list cannot apply. */
function conversationList(found, showMore) {
  if (found.isFiltered || (found.q && !found.total)) return null;
  return [h("h2", { class: "heading" }, "Conversations"), h("div", { class: "card" }, rows(found, showMore))];
}

function rows({ conversations, total }, showMore) {
  if (!total)
    return h(
      "div",
      { class: "empty" },
      h("h3", {}, "No conversations yet"),
      muted("Start a chat above, or write to an agent in Slack or Discord. Its context then shows here, live."),
      muted("After ", code("headway install"), ", sessions of plain Claude Code show here too."),
      muted("Earlier sessions are under ", h("a", { href: "#/history" }, "History"), "."),
    );
  return [
    h("ul", { class: "rows" }, conversations.map(row)),
    total > conversations.length &&
      h("p", { class: "more muted" }, `${number(conversations.length)} of ${number(total)} `, moreButton(showMore)),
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
        h("div", { class: "muted clip" }, whereIs(facts.id, facts.agent)),
      ),
      gauge(facts),
      h("div", { class: "level" }, levelBadge(facts)),
      h("div", { class: "doing" }, stateBadge(facts)),
      h(
        "div",
        { class: "place" },
        branch(facts),
        h("div", { class: "muted" }, dollars(facts.cost_usd)),
      ),
    ),
  );
}
