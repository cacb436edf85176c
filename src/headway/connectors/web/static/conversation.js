// One conversation: its gauge, its chat or history, and what is known of its context and its work.

import { get, pathOf } from "./api.js";
import { chart } from "./chart.js";
import { chat } from "./chat.js";
import { checkpointList } from "./checkpoints.js";
import { button, h, show, showChanged, throttled } from "./dom.js";
import {
  branch,
  card,
  code,
  dollars,
  gauge,
  levelBadge,
  linkTo,
  liveContext,
  moment,
  muted,
  nameOf,
  number,
  sized,
  stateBadge,
  whereIs,
} from "./figures.js";
import { history } from "./history.js";
import { backLink } from "./overview.js";
import { aboutSession } from "./results.js";
import { nameTab } from "./tab.js";
import { runCard } from "./work.js";

const CHECKPOINTS = 50;
const PARTS = ["pins", "brief", "summary", "checkpoints"];

/** A part of the project has a `value` or a `problem`, and neither until it has loaded. */
const loaded = (part, build) =>
  !part ? muted("Loading…") : part.problem ? h("p", { class: "error" }, part.problem) : build(part.value);

/** `wanted` may have a message to open `at`, with the search that found it, or which `run` to show. */
export function conversation(id, { run = "", ...wanted }, limits, on) {
  const platform = id.split(":")[1];
  const isReadOnly = platform === "claude-code";
  const hasChat = ["web", "job", "schedule"].includes(platform);
  const job = h("div", { class: "run" });
  const [header, graph, filling, pins, kept, sessions, saved] = Array.from({ length: 7 }, () => h("div"));
  let [facts, heading, project, checkpoints] = [null, null, {}, CHECKPOINTS];

  function draw() {
    if (!(page.isConnected && facts)) return;
    const context = liveContext(facts);
    nameTab(`${nameOf(facts)} · ${facts.agent}`);
    showChanged(header, { ...facts, heading, marks: null, run: null }, summary);
    showChanged(job, facts.run ?? null, runCard);
    showChanged(graph, { marks: facts.marks, checkpoints: project.checkpoints?.value?.listed ?? [], context }, chart);
    showChanged(filling, [context ? facts.breakdown : [], context?.estimated], breakdown);
    showChanged(pins, [project.pins, facts.pins, facts.pinned_by, isReadOnly], pinList);
    showChanged(kept, [project.summary, project.brief], memory);
    showChanged(sessions, [facts.sessions, facts.session?.id], sessionList);
    showChanged(saved, [project.checkpoints], ([part]) =>
      loaded(part, (value) => checkpointList(id, value, isReadOnly, moreCheckpoints, refreshProject)),
    );
  }

  const refresh = throttled(async () => {
    try {
      facts = await get(`${pathOf(id)}?${new URLSearchParams({ run })}`);
    } catch (error) {
      const back = h("a", { href: "#/" }, "See them all");
      if (error.status === 404) show(page, h("div", { class: "card empty" }, h("h1", {}, error.message), back));
      return;
    }
    draw();
    refreshProject();
  }, 150);

  const refreshProject = throttled(async () => {
    project = await get(`${pathOf(id)}/project?checkpoints=${checkpoints}`).catch((error) =>
      error.status ? Object.fromEntries(PARTS.map((name) => [name, { problem: error.message }])) : project,
    );
    draw();
  }, 1500);

  function drawHeading(found) {
    heading = found;
    draw();
  }

  function moreCheckpoints() {
    checkpoints += CHECKPOINTS;
    refreshProject();
  }

  on("changed", (event) => event.conversation === id && refresh());
  on("hello tick", refresh);

  const details = h(
    "div",
    { class: "details" },
    job,
    card("Context over time", graph),
    !isReadOnly && card("What fills the window", filling),
    card("What the agent keeps", kept),
    card("Pins", pins),
    card("Checkpoints", saved),
    !isReadOnly && card("Sessions", sessions),
  );
  const names = [hasChat && "Chat", "History", "Details"].filter(Boolean);
  const page = h("div", { class: `conversation ${hasChat ? "with-chat" : ""}` });
  const panes = [hasChat && chat(id, limits, on), history(id, wanted, isReadOnly, on, drawHeading), details];
  const hidesRun = run && matchMedia("(max-width: 900px)").matches; // Details is then a tab, and not beside the chat.
  show(page, header, tabs(page, names, wanted.at ? "History" : hidesRun ? "Details" : names[0]), panes);
  refresh();
  return page;
}

function tabs(page, names, first) {
  const choose = (name) => {
    page.dataset.tab = name.toLowerCase();
    for (const each of buttons) each.setAttribute("aria-pressed", each.value === name);
  };
  const buttons = names.map((name) => button(name, () => choose(name), { value: name }));
  choose(first);
  return h("div", { class: "tabs" }, buttons);
}

function memory([summaryPart, briefPart]) {
  const text = (title, when, content) => h("div", {}, h("h3", {}, title), h("div", { class: "muted" }, when), h("pre", { tabindex: 0, "data-key": title }, content));
  return h(
    "div",
    { class: "kept" },
    loaded(summaryPart, (found) => found && text("Claude Code's summary", moment(found.at), found.text)),
    loaded(briefPart, (brief) => text("Headway's brief", "As it is now", brief)),
  );
}

function summary(facts) {
  const relative = (other) => h("a", { class: "clip", href: linkTo(other.id), "data-key": other.id }, nameOf(other));
  const about = [
    whereIs(facts.id, facts.agent),
    facts.configuration?.model,
    facts.worker,
    dollars(facts.cost_usd),
    facts.read_only && "read-only",
  ];
  return h(
    "div",
    { class: "card summary" },
    h(
      "div",
      { class: "clip" },
      h(
        "h1",
        { class: "clip" },
        backLink(),
        " ",
        nameOf(facts),
      ),
      h("div", { class: "muted about" }, h("span", { class: "clip" }, about.filter(Boolean).join(" · ")), branch(facts)),
      facts.origin && h("div", { class: "muted clip" }, "Forked from ", relative(facts.origin)),
      facts.forks?.length > 0 && h("div", { class: "muted about" }, "Forks:", facts.forks.map(relative)),
    ),
    gauge(facts),
    h("div", { class: "badges" }, levelBadge(facts), stateBadge(facts)),
    facts.heading && h("div", { class: "of-session" }, aboutSession(facts.heading)),
  );
}

function breakdown([parts, isEstimate]) {
  if (!parts.length) return muted("This shows once the agent has answered.");
  const whole = parts.reduce((sum, [, tokens]) => sum + tokens, 0);
  const row = ([name, tokens]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      h(
        "td",
        { class: "bar" },
        sized(h("div", { class: name === "Free" ? "free" : "" }), "width", tokens / whole),
      ),
      h("td", {}, number(tokens)),
    );
  return [
    h("table", { class: "parts" }, parts.map(row)),
    muted(
      isEstimate
        ? "All of this is an estimate, until the next model call."
        : "The total is measured. Its split is Claude Code's estimate.",
    ),
  ];
}

function pinList([shared, own, ownPinnedBy, isReadOnly]) {
  const items = (pins, pinnedBy, scope) =>
    pins.map((pin) => {
      const [by, at] = pinnedBy && Object.hasOwn(pinnedBy, pin) ? pinnedBy[pin] : [];
      const about = [scope, by, at && moment(at)].filter(Boolean).join(", ");
      return h("li", {}, h("span", { class: "rule" }, pin), about && h("span", { class: "muted" }, ` (${about})`));
    });
  const command = code(isReadOnly ? "headway pin TEXT" : "!pin TEXT");
  const hint = muted("Nothing is pinned. ", command, " keeps a rule through every compaction.");
  return [
    h("ol", { class: "pins" }, items(own, ownPinnedBy)),
    loaded(shared, ({ project, channel, pinned_by: by }) =>
      own.length + project.length + channel.length
        ? h("ul", { class: "pins" }, items(channel, by.channel, "whole channel"), items(project, by.project, "whole project"))
        : hint,
    ),
  ];
}

function sessionList([sessions, current]) {
  if (!sessions.length) return muted("The first message starts a session.");
  const row = ({ id, tokens, estimated, ended, active_at: at }) =>
    h(
      "li",
      {},
      h(
        "div",
        {},
        h("code", { title: id }, id.slice(0, 8)),
        " ",
        id === current ? "current" : ended && `ended by ${ended}`,
      ),
      h(
        "span",
        { class: "muted" },
        [tokens && `${estimated ? "~" : ""}${number(tokens)} tokens`, at && moment(at)].filter(Boolean).join(" · "),
      ),
    );
  return h("ul", { class: "listing", "data-key": "sessions" }, sessions.map(row));
}
