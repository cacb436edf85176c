// One conversation: its gauge, its chat if it is a web one, and what is known of its context and its work.

import { get, pathOf } from "./api.js";
import { chart } from "./chart.js";
import { chat } from "./chat.js";
import { checkpointList } from "./checkpoints.js";
import { h, show, showChanged, throttled } from "./dom.js";
import {
  branch,
  dollars,
  gauge,
  levelBadge,
  liveContext,
  moment,
  nameOf,
  number,
  sized,
  stateBadge,
} from "./figures.js";

const muted = (...text) => h("p", { class: "muted" }, text);
const card = (title, body) => h("section", { class: "card panel" }, h("h2", {}, title), body);

export function conversation(id, on) {
  const [agent, platform] = id.split(":");
  const [header, graph, filling, pins, brief, sessions, saved] = Array.from({ length: 7 }, () => h("div"));
  let facts = {
    id,
    agent,
    platform,
    state: "idle",
    running: true,
    marks: [],
    breakdown: [],
    pins: [],
    sessions: [],
  };
  let project = { pins: [], checkpoints: [] };

  function draw() {
    const { window, compacts_at: compactsAt } = facts.context ?? {};
    showChanged(header, { ...facts, marks: null }, summary);
    showChanged(graph, { marks: facts.marks, checkpoints: project.checkpoints, window, compactsAt }, chart);
    showChanged(filling, liveContext(facts) ? facts.breakdown : [], breakdown);
    showChanged(pins, [project.pins, facts.pins], pinList);
    showChanged(brief, project.brief ?? project.problem, (text) =>
      project.brief ? h("pre", { tabindex: 0 }, text) : muted(text ?? "There is nothing to tell yet."),
    );
    showChanged(sessions, [facts.sessions, facts.session?.id], sessionList);
    showChanged(saved, [project.checkpoints, project.problem], () =>
      project.problem ? muted(project.problem) : checkpointList(id, project.checkpoints, refreshProject),
    );
  }

  const refresh = throttled(async () => {
    try {
      facts = await get(pathOf(id));
    } catch (error) {
      if (error.status === 404 && platform !== "web")
        show(
          page,
          h(
            "div",
            { class: "card empty" },
            h("h1", {}, error.message),
            h("a", { href: "#/" }, "See them all"),
          ),
        );
      else if (error.status === 404) draw(); // A chat in which nothing has been said yet.
      return;
    }
    draw();
    refreshProject();
  }, 150);
  const refreshProject = throttled(async () => {
    project = await get(`${pathOf(id)}/project`).catch((error) =>
      error.status ? { pins: [], checkpoints: [], problem: error.message } : project,
    );
    draw();
  }, 1500);
  on("changed", (event) => event.conversation === id && refresh());
  for (const type of ["hello", "tick"]) on(type, refresh);

  const details = h(
    "div",
    { class: "details" },
    card("Context over time", graph),
    card("What fills the window", filling),
    card("Pins and the brief", [
      pins,
      h("details", {}, h("summary", {}, "What the agent is told when its context is gone"), brief),
    ]),
    card("Checkpoints", saved),
    card("Sessions", sessions),
  );
  const page = h("div", {
    class: `conversation ${platform === "web" ? "with-chat" : ""}`,
    "data-tab": "chat",
  });
  show(page, header, platform === "web" && [tabs(page), chat(id, on)], details);
  document.title = `${nameOf(facts)} · ${agent} · Headway`;
  refresh();
  return page;
}

function tabs(page) {
  const choose = ({ currentTarget: chosen }) => {
    page.dataset.tab = chosen.value;
    for (const each of buttons) each.setAttribute("aria-pressed", each === chosen);
  };
  const buttons = ["Chat", "Details"].map((name, index) =>
    h(
      "button",
      { type: "button", value: name.toLowerCase(), "aria-pressed": String(!index), onclick: choose },
      name,
    ),
  );
  return h("div", { class: "tabs" }, buttons);
}

function summary(facts) {
  const about = [
    facts.agent,
    facts.platform,
    facts.configuration?.model,
    facts.worker,
    dollars(facts.session?.cost_usd),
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
        h("a", { href: "#/", "aria-label": "All conversations", "data-key": "back" }, "←"),
        " ",
        nameOf(facts),
      ),
      h("div", { class: "muted clip" }, about.filter(Boolean).join(" · "), " ", branch(facts)),
    ),
    gauge(facts),
    h("div", { class: "badges" }, levelBadge(facts), stateBadge(facts)),
  );
}

function breakdown(parts) {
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
    muted("The total is measured. Its split is Claude Code's estimate."),
  ];
}

function pinList([shared, own]) {
  if (!shared.length && !own.length)
    return muted(
      "Nothing is pinned. ",
      h("code", {}, "!pin TEXT"),
      " keeps a rule through every compaction.",
    );
  return [
    h(
      "ol",
      { class: "pins" },
      own.map((pin) => h("li", {}, pin)),
    ),
    h(
      "ul",
      { class: "pins" },
      shared.map((pin) => h("li", {}, pin, h("span", { class: "muted" }, " (whole project)"))),
    ),
  ];
}

function sessionList([sessions, current]) {
  if (!sessions.length) return muted("The first message starts a session.");
  const row = ({ id, tokens, ended, active_at: at }) =>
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
        [tokens && `${number(tokens)} tokens`, at && moment(at)].filter(Boolean).join(" · "),
      ),
    );
  return h("ul", { class: "listing" }, sessions.map(row));
}
