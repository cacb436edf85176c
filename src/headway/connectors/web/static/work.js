// The schedules, their runs, and what the agents have spent against their budgets.

import { get, post } from "./api.js";
import { announce, button, h, showChanged, throttled } from "./dom.js";
import { capitalised, card, code, dollars, linkTo, moment, moreButton, muted, plural, sized, withCode } from "./figures.js";
import { nameTab } from "./tab.js";

const PAGE = 30;
const STATES = { running: "working", failed: "failed", timeout: "failed" };

/** `only` has the agent and the schedule whose runs are wanted, if any. */
export function work(only, on) {
  let runs = PAGE;
  const page = h("div", { class: "overview details" });
  const showMore = () => {
    runs += PAGE;
    refresh();
  };
  const noSchedules = muted("No agent has a schedule or a wake-up. Add ", code("schedules"), " to an agent in headway.yaml.");
  const noRuns = muted("There have been no runs. A schedule starts one, and so does ", code("headway trigger"), ".");
  const refresh = throttled(async () => {
    showChanged(page, await get(`work?${new URLSearchParams({ ...only, runs })}`), (found) => {
      const schedules = card("Schedules and wake-ups", listing("schedules", found.schedules, schedule) || noSchedules);
      const itsRuns = card(
        only.schedule ? `Runs of ${only.schedule}` : "Runs",
        only.schedule && h("a", { href: "#/work", "data-key": "all" }, "All runs"),
        listing("runs", found.runs, run) || noRuns,
        found.has_more_runs && moreButton(showMore),
      );
      return [
        usedUp(found.used_up),
        only.schedule ? [itsRuns, schedules] : [schedules, itsRuns],
        found.spending.map((each) => card(`Spend of ${each.agent}`, spending(each), muted(found.caveat))),
      ];
    });
  }, 500);
  on("changed hello tick", refresh);
  nameTab("Runs and spend");
  refresh();
  return page;
}

/** The budgets that are used up, each with the way to get more. */
export const usedUp = (budgets) =>
  budgets.map(({ agent, key, whose, title, spent, limit, renews_at: renewsAt, offer }) =>
    h(
      "p",
      { class: "card used-up" },
      h("strong", {}, `${agent}: ${title} is used up: ${dollars(spent)} of ${dollars(limit)}.`),
      ` It renews ${moment(renewsAt)}. `,
      whose === null
        ? ["To go on before then, raise ", code(`budget.${key}`), " in the config and run ", code("headway reload"), "."]
        : act(`Add ${dollars(offer)} today`, title, `lift ${agent}/${whose}`, `budgets/lift?${new URLSearchParams({ agent, whose })}`),
    ),
  );

/** What a run's own page says above its messages. */
export function runCard(job) {
  if (!job) return null;
  const asked = (title, text) => h("details", { "data-key": title }, h("summary", {}, withCode(title)), h("pre", {}, text));
  return card(
    "This run",
    h("div", { class: "actions" }, status(job), runButton(job)),
    line(job.id, job.event ?? job.trigger, when(job), cost(job)),
    standing(job),
    problems(job),
    h("pre", { class: "prompt", tabindex: 0, "data-key": "prompt", "aria-label": "Prompt" }, job.prompt),
    job.body && asked(`The webhook's body${job.body_is_cut ? ", cut here. `headway job` has all of it" : ""}`, job.body),
    job.schedule && h("a", { href: runsOf(job.agent, job.schedule) }, `All runs of ${job.schedule}`),
  );
}

const listing = (key, items, row) => items.length > 0 && h("ul", { class: "listing", "data-key": key }, items.map(row));
const line = (...parts) => h("div", { class: "muted" }, parts.filter(Boolean).join(" · "));
const runsOf = (agent, schedule) => `#/work?${new URLSearchParams({ agent, schedule })}`;
const linkToRun = (job, text) => h("a", { href: linkTo(job.conversation, null, { run: job.id }), title: job.id, "data-key": job.id }, text);
const waitingUntil = (at) => h("span", { class: "state waiting" }, `Waiting for the budget until ${moment(at)}`);
const when = (job) => `${job.retried ? "retried " : ""}${moment(job.created_at)}`;
const cost = (job) => dollars(job.cost_usd) && `${dollars(job.cost_usd)}${job.retried ? " in all" : ""}`;
const standing = (job) => [
  job.waiting && !job.waits_until && h("div", { class: "muted" }, capitalised(job.waiting)),
  job.work && h("div", { class: "work" }, h("strong", {}, "Its work: "), job.work),
];
const problems = (job) =>
  [job.error, job.denied.length > 0 && `Denied: ${job.denied.join(", ")}`, ...job.hook_problems].map(
    (problem) => problem && h("div", { class: "error muted" }, problem),
  );

/** A button takes the place of its opposite, so the second half of a double click must do nothing. */
function act(label, subject, key, path) {
  const onclick = async (event) => {
    if (event.detail > 1) return;
    const pressed = event.currentTarget;
    pressed.ariaDisabled = true;
    await post(path).then(() => announce(null), (error) => announce(error.message));
    pressed.ariaDisabled = null;
  };
  return button(label, onclick, { "data-key": key, "aria-label": `${label}: ${subject}` });
}

function runButton({ id, status, is_stopping: isStopping }) {
  const isActive = ["queued", "running"].includes(status);
  const label = isActive ? "Stop" : status === "completed" ? "Run again" : "Retry";
  return !isStopping && act(label, id, `act ${id}`, `runs/${id}/${isActive ? "stop" : "retry"}`);
}

function status(job) {
  if (job.is_stopping) return h("span", { class: "state" }, "Stopping…");
  if (job.waits_until) return waitingUntil(job.waits_until);
  if (job.status === "completed" && job.denied.length) return h("span", { class: "state waiting" }, "Completed, with a tool denied");
  return h("span", { class: `state ${STATES[job.status] ?? ""}` }, capitalised(job.status));
}

function schedule(entry) {
  const { agent, name, timing, next_at: next, conversation, last, waiting, failures } = entry;
  const change = (label, key, action) =>
    act(label, name, `${key} ${agent}/${name}`, `schedules/${action}?${new URLSearchParams({ agent, name })}`);
  const state = waiting
    ? waitingUntil(next)
    : h("span", { class: `state ${failures ? "failed" : ""}` }, capitalised(entry.state));
  return h(
    "li",
    { class: "stacked" },
    h(
      "div",
      {},
      h("a", { href: conversation ? linkTo(conversation) : runsOf(agent, name), "data-key": `${agent}/${name}` }, name),
      line(agent, timing, next && !waiting && `next ${moment(next)}`, waiting && failures && `${plural(failures, "failure")} in a row`),
      last && !last.waits_until && h("div", { class: "muted" }, linkToRun(last, `Last run ${moment(last.created_at)}`), " ", status(last)),
      last && standing(last),
    ),
    h(
      "div",
      { class: "actions" },
      state,
      !conversation && change("Run now", "run", "run"),
      !entry.is_disabled && (entry.is_paused ? change("Resume", "pause", "resume") : change("Pause", "pause", "pause")),
    ),
  );
}

function run(job) {
  return h(
    "li",
    { class: "stacked" },
    h(
      "div",
      {},
      linkToRun(job, job.schedule ?? "Triggered by hand"),
      line(job.agent, when(job), job.event, cost(job)),
      standing(job),
      problems(job),
    ),
    h("div", { class: "actions" }, status(job), runButton(job)),
  );
}

function spending({ periods, days, people }) {
  const dearest = Math.max(...days.map((each) => each.usd), ...people.map((each) => each.today));
  const table = (title, rows) => rows.length > 0 && [title && h("h3", {}, title), h("table", { class: "parts" }, rows)];
  return [
    table(null, periods.map((each) => amount(each.name, each.usd, each.limit))),
    table("By person, today", people.map((each) => amount(each.name, each.today, each.limit, dearest, each.month))),
    table("By day", days.map((each) => amount(each.day, each.usd, null, dearest))),
  ];
}

/** The bar is a share of the budget, or with none, of `largest`. With neither, a full bar would read as a spent budget. */
function amount(name, usd, limit, largest, ofMonth) {
  const share = usd / (limit ?? largest) || 0;
  const level = !limit ? "" : share >= 1 ? "critical" : share >= 0.8 ? "warning" : "ok";
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("div", { class: "clip", title: name }, name), ofMonth && h("div", { class: "muted" }, `${dollars(ofMonth)} this month`)),
    h("td", { class: `bar ${level}` }, limit || largest !== undefined ? sized(h("div"), "width", share) : h("span", { class: "muted" }, "No budget")),
    h("td", {}, dollars(usd), limit && h("span", { class: "muted" }, ` of ${dollars(limit)}`)),
  );
}
