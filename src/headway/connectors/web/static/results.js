// What the search box finds: sessions, hits grouped by exchange, or the answers of `why`.

import { button, h } from "./dom.js";
import { code, codeBadge, linkTo, moment, moreButton, outcomeBadge, period, plural, whoSaid } from "./figures.js";
import { nodes } from "./replies.js";

const note = (...text) => h("p", { class: "more muted" }, text);
const rows = (items) => items.length > 0 && h("ul", { class: "rows" }, items);
const linkInto = (heading, at, options) => linkTo(heading.conversation, at, options, heading.has_details);

export function results(found, { ask, clearFilters, showMore }) {
  const { q, sessions = [], exchanges = [], why = [], problem, filtered, remark, why_offer: offer } = found;
  const nothing = q
    ? "No message matches."
    : ["No session has been found yet. Run ", code("headway start"), " in a repository where you use Claude Code."];
  const isEmpty = !(sessions.length || exchanges.length || why.length || problem);
  return [
    h("h2", { class: "heading" }, why.length ? `Why ${found.about}` : q ? "Messages" : "Sessions"),
    h(
      "div",
      { class: "card" },
      problem && h("p", { class: "more muted error" }, problem),
      offer && note("That also names some code. ", button(`Ask ${offer}`, () => ask(offer), { "data-key": "why" })),
      rows([...sessions.map(session), ...exchanges.map((each) => exchange(each, q)), ...why.flatMap(whyPart)]),
      isEmpty && (filtered ? note(filtered, " ", button("Clear the filters", clearFilters)) : note(nothing)),
      found.has_more && note(moreButton(showMore, q ? "Show more messages" : "Show more sessions")),
      remark && note(remark),
    ),
  ];
}

/** A name or a branch may be a colleague's text, so none can change the direction of what follows it. */
function facts(heading, ...more) {
  const { at, ended, person, is_a_colleague_s: isAColleagues, repository, place, branch } = heading;
  const who = [h("bdi", {}, person), isAColleagues && [" ", h("span", { class: "badge filling" }, "Colleague")]];
  const parts = [ended ? period(at, ended) : moment(at), who, repository, place, branch && h("bdi", {}, branch), ...more, codeBadge(heading)];
  return h("div", { class: "muted" }, parts.filter(Boolean).map((each, index) => [index > 0 && " · ", each]));
}

export const aboutSession = (heading) => [
  facts(heading, plural(heading.exchanges, "request")),
  heading.unfinished.length > 0 && h("div", { class: "unfinished" }, h("strong", {}, "Unfinished: "), heading.unfinished.join("; ")),
];

function session(heading) {
  const link = { class: "session", href: linkInto(heading, heading.id), "data-key": `session ${heading.id}` };
  return h("li", {}, h("a", link, h("strong", {}, heading.title), aboutSession(heading)));
}

const exchangeItem = (heading, ...body) =>
  h(
    "li",
    { class: "exchange" },
    h("strong", {}, heading.title ?? `Session ${heading.session.slice(0, 8)}`),
    facts(heading, outcomeBadge(heading.outcome_in_words, heading.outcome)),
    body,
  );

function exchange(heading, q) {
  const { asked, hits, repeats } = heading;
  const hit = ({ id, start, speaker, kind, spans }) =>
    h(
      "a",
      { class: "hit", href: linkInto(heading, id, { q, start }), "data-key": `${id} ${start}` },
      h("span", { class: "muted" }, whoSaid(speaker, kind)),
      h("div", {}, nodes(spans)),
    );
  return exchangeItem(
    heading,
    asked.length > 0 && h("div", {}, h("span", { class: "muted" }, "Asked: "), nodes(asked)),
    hits.map(hit),
    repeats.length > 0 &&
      h(
        "details",
        { "data-key": `repeats ${repeats[0].id}` },
        h("summary", { class: "muted" }, `${plural(repeats.length, "more hit")} in the same tools`),
        repeats.map(hit),
      ),
  );
}

/** The answers in one repository or worktree. */
function whyPart({ where, change, text, answers, rest }) {
  const lines = (texts) => texts.map((each) => h("p", {}, each));
  const answer = (each) =>
    exchangeItem(each, h("a", { class: "hit", href: linkInto(each, each.id), "data-key": each.id }, lines(each.lines)));
  const subject = [where && h("div", { class: "muted" }, `In ${where}`), change && h("div", {}, change), text && h("pre", {}, text)];
  return [
    subject.some(Boolean) && h("li", { class: "asked-about" }, subject),
    ...answers.map(answer),
    rest.length > 0 && h("li", { class: "rest muted" }, lines(rest)),
  ].filter(Boolean);
}
