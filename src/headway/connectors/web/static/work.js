// The schedules, their runs, and what the agents have spent against their budgets.

import { get } from "./api.js";
import { h, showChanged, throttled } from "./dom.js";
import { capitalised, card, dollars, linkTo, moment, muted, sized } from "./figures.js";
import { nameTab } from "./tab.js";

const PAGE = 30;
const STATES = { running: "working", failed: "failed", timeout: "failed" };

export function work(on) {
  let runs = PAGE;
  const page = h("div", { class: "overview details" });
  const showMore = () => {
    runs += PAGE;
    refresh();
  };
  const refresh = throttled(async () => {
    showChanged(page, await get(`work?runs=${runs}`), (found) => [
      card("Schedules and wake-ups", listing(found.schedules, schedule, "No agent has a schedule or a wake-up.")),
      card(
        "Runs",
        listing(found.runs, run, "There have been no unattended runs."),
        found.has_more_runs && h("button", { type: "button", "data-key": "more", onclick: showMore }, "Show more"),
      ),
      found.spending.map((each) => card(`Spend of ${each.agent}`, spending(each), muted(found.caveat))),
    ]);
  }, 1000);
  for (const type of ["changed", "hello", "tick"]) on(type, refresh);
  nameTab("Runs and spend");
  refresh();
  return page;
}

const listing = (items, row, none) => (items.length ? h("ul", { class: "listing" }, items.map(row)) : muted(none));
const line = (...parts) => h("div", { class: "muted" }, parts.filter(Boolean).join(" · "));

function schedule({ agent, name, timing, state, next_at: next, conversation }) {
  const title = conversation ? h("a", { href: linkTo(conversation) }, name) : h("strong", {}, name);
  return h(
    "li",
    {},
    h("div", {}, title, line(agent, timing, next && `next ${moment(next)}`)),
    h("span", { class: `state ${state.includes("failure") ? "failed" : ""}` }, capitalised(state)),
  );
}

function run(job) {
  const problems = [job.error, ...job.hook_problems].filter(Boolean);
  return h(
    "li",
    {},
    h(
      "div",
      {},
      h("a", { href: linkTo(job.conversation), title: job.id }, job.schedule ?? "Triggered by hand"),
      line(job.agent, moment(job.created_at), dollars(job.cost_usd)),
      problems.map((problem) => h("div", { class: "error muted" }, problem)),
    ),
    h("span", { class: `state ${STATES[job.status] ?? ""}` }, capitalised(job.status)),
  );
}

function spending({ budget, today, month, days, people }) {
  const dearest = Math.max(...days.map((each) => each.usd), ...people.map((each) => each.today));
  const table = (title, rows) => rows.length > 0 && [title && h("h3", {}, title), h("table", { class: "parts" }, rows)];
  const person = (each) =>
    amount(each.name, each.today, each.is_run ? null : budget.per_person_daily_usd, dearest, each.month);
  return [
    table(null, [amount("Today", today, budget.daily_usd, month), amount("This month", month, budget.monthly_usd, month)]),
    table("By person, today", people.map(person)),
    table(
      "By day",
      days.map((each) => amount(each.day, each.usd, budget.daily_usd, dearest)),
    ),
  ];
}

/** The bar is a share of the budget, or with none, of `largest`. */
function amount(name, usd, limit, largest, ofMonth) {
  const share = usd / (limit ?? largest) || 0;
  const level = !limit ? "" : share >= 1 ? "critical" : share >= 0.8 ? "warning" : "ok";
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name, ofMonth && h("div", { class: "muted" }, `${dollars(ofMonth)} this month`)),
    h("td", { class: `bar ${level}` }, sized(h("div"), "width", share)),
    h("td", {}, dollars(usd), limit && h("span", { class: "muted" }, ` of ${dollars(limit)}`)),
  );
}
