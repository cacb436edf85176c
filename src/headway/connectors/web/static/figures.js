// The small pieces that every view uses: numbers, times, the gauge and the badges.

import { button, h } from "./dom.js";

const LEVELS = { ok: "✓ OK", filling: "◑ Filling up", warning: "▲ Warning", critical: "■ Critical" };

export const number = (value) => value.toLocaleString("en-US");
export const dollars = (cost) => (cost == null ? "" : cost > 0 && cost < 0.005 ? "under $0.01" : `$${cost.toFixed(2)}`);
export const dateOf = (at) => new Date(typeof at === "number" ? at * 1000 : at);
const TIME = { dateStyle: "medium", timeStyle: "short" };
export const moment = (at) => dateOf(at).toLocaleString([], TIME);
export const period = (from, to) => new Intl.DateTimeFormat([], TIME).formatRange(dateOf(from), dateOf(to));
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const nameOf = ({ id, title, platform }) =>
  title ?? (platform === "web" ? "New chat" : id.split(":").slice(2).join(" / "));
export const code = (text) => h("code", {}, text);
export const muted = (...text) => h("p", { class: "muted" }, text);
export const card = (title, ...body) => h("section", { class: "card panel" }, h("h2", {}, title), body);
export const moreButton = (onclick, label) => button("Show more", onclick, { "data-key": "more", "aria-label": label });
export const whereIs = (id, agent) => `${agent} · ${id.split(":")[1]}`;
export const whoSaid = (speaker, kind) => (["prompt", "agent"].includes(kind) ? speaker : `${speaker} · ${kind.replace("_", " ")}`);
/** For a sentence that is written for the shell too, with its names between backticks. */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
export const liveContext = (facts) => (facts.session?.expired ? null : facts.context);

/** To a conversation, or to the message `at` in it. One that has no details opens as its history alone. */
export function linkTo(id, at, options = {}, hasDetails = true) {
  const path = [hasDetails ? "c" : "s", id, at].filter(Boolean).map(encodeURIComponent).join("/");
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value)).toString();
  return `#/${path}${query && `?${query}`}`;
}

export const outcomeBadge = (words, outcome) =>
  h("span", { class: ["answered", "open"].includes(outcome) ? null : "outcome" }, capitalised(words));

/** What became of the code that an exchange or a session wrote. */
export const codeBadge = ({ code: found, code_in_words: words }) =>
  found && h("span", { class: `code-state ${found.state}` }, capitalised(words));

export function sized(element, property, share) {
  element.style[property] = `${Math.min(100, share * 100)}%`; // The policy forbids a style attribute.
  return element;
}

export function gauge(facts) {
  const context = liveContext(facts);
  if (!context) {
    const why = facts.session?.expired
      ? "Session expired"
      : facts.session
        ? "Not measured yet"
        : "No active session";
    return h(
      "div",
      { class: "gauge" },
      h("div", { class: "track" }),
      h("div", { class: "caption muted" }, why),
    );
  }
  const { tokens, window, compacts_at: compactsAt } = context;
  const size = `${context.estimated ? "~" : ""}${number(tokens)} / ${number(window)}`;
  const notes = [
    context.estimated && "estimate",
    context.window_assumed && "window assumed",
    context.stale && "stale",
  ];
  const meter = {
    role: "meter",
    "aria-label": "Context used",
    "aria-valuenow": 100 - context.percent_remaining,
  };
  return h(
    "div",
    { class: `gauge ${context.level}` },
    h(
      "div",
      { class: "track", ...meter },
      sized(h("div", { class: "fill" }), "width", tokens / window),
      compactsAt &&
        sized(
          h("div", { class: "point", title: `Auto-compact at ${number(compactsAt)}` }),
          "left",
          compactsAt / window,
        ),
    ),
    h(
      "div",
      { class: "caption" },
      h("strong", {}, `${context.percent_remaining}% remaining`),
      h("span", { class: "muted" }, [size, ...notes.filter(Boolean)].join(" · ")),
    ),
  );
}

export function levelBadge(facts) {
  const level = liveContext(facts)?.level;
  return level && h("span", { class: `badge ${level}` }, LEVELS[level]);
}

export function stateBadge({ state, activity, queued }) {
  const kind = ["last turn failed", "interrupted"].includes(activity) ? "failed" : state;
  return h("span", { class: `state ${kind}` }, capitalised(activity) + (queued ? ` · ${queued} queued` : ""));
}

export function branch({ branch: own, workspace }) {
  if (!own) return null;
  const name = h("code", { class: "clip", title: own.name }, own.name.replace(/^headway\//, ""));
  const title = workspace?.as_of && `As of ${moment(workspace.as_of)}`;
  return h("span", { class: "branch" }, own.is_deleted ? h("s", { class: "clip" }, name) : name, own.note && h("span", { class: "muted", title }, own.note));
}
