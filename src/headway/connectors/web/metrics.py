"""Figures for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from sqlalchemy import Connection

from headway.context.usage import read
from headway.store import conversations, jobs, schedules, spending
from headway.store.signals import Measurement

FULLEST = 200  # Conversations that get their own series.
GROUPINGS: tuple[spending.Grouping, ...] = ("person", "model", "conversation")
TURN_BUCKETS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


class Metrics:
    def __init__(self, agents: list[str]) -> None:
        self._agents = agents
        self._registry = registry = CollectorRegistry()
        each = ["agent", "conversation"]
        self._tokens = Gauge("headway_context_tokens", "Tokens in the context.", each, registry=registry)
        self._window = Gauge("headway_context_window_tokens", "The context window.", each, registry=registry)
        self._used = Gauge(
            "headway_context_used_ratio", "Tokens over the compaction point.", each, registry=registry
        )
        self._queued = Gauge(
            "headway_queue_depth", "Messages that wait for a turn.", ["agent"], registry=registry
        )
        self._spent = Gauge(
            "headway_spend_usd",
            "Claude Code's estimate at API prices.",
            ["agent", "period"],
            registry=registry,
        )
        self._spent_by = {
            by: Gauge(
                f"headway_spend_by_{by}_usd", "The same, for this month.", ["agent", by], registry=registry
            )
            for by in GROUPINGS
        }
        self._jobs = Gauge("headway_jobs", "Stored runs.", ["agent", "schedule", "status"], registry=registry)
        self._failing = Gauge(
            "headway_schedule_failures", "Failures in a row.", ["schedule"], registry=registry
        )
        self._due = Gauge(
            "headway_schedule_due_timestamp_seconds", "Its next run.", ["schedule"], registry=registry
        )
        self._turns = Counter("headway_turns", "Finished turns.", ["agent"], registry=registry)
        self._failures = Counter(
            "headway_turn_failures", "Failed turns.", ["agent", "cause"], registry=registry
        )
        self._commands = Counter("headway_commands", "Commands run.", ["agent", "command"], registry=registry)
        self._turn_seconds = Histogram(
            "headway_turn_seconds", "A turn's length.", ["agent"], buckets=TURN_BUCKETS, registry=registry
        )
        self._command_seconds = Histogram(
            "headway_command_seconds",
            "From a command's arrival to its stored reply.",
            ["command"],
            registry=registry,
        )
        for agent in agents:
            self._turns.labels(agent)

    def count(self, measurement: Measurement) -> None:
        agent, label = measurement.agent, measurement.label
        if measurement.kind == "command":
            self._commands.labels(agent, label).inc()
            self._command_seconds.labels(label).observe(measurement.seconds)
            return
        self._turns.labels(agent).inc()
        self._turn_seconds.labels(agent).observe(measurement.seconds)
        if label != "ok":
            self._failures.labels(agent, label).inc()

    def scrape(self, db: Connection) -> bytes:
        for gauge in (self._tokens, self._window, self._used):
            gauge.clear()
        for conversation, session, *_ in conversations.most_urgent(db, FULLEST):
            if session and conversation.expires_at > time.time() and (reading := read(session.meter)):
                labels = (conversation.address.agent, conversation.id)
                self._tokens.labels(*labels).set(reading.tokens)
                self._window.labels(*labels).set(reading.window)
                self._used.labels(*labels).set(reading.tokens / reading.limit)
        depths = conversations.queue_depths(db)
        for agent in self._agents:
            self._queued.labels(agent).set(
                sum(each for key, each in depths.items() if key.startswith(f"{agent}:"))
            )
        self._read_spending(db)
        self._read_runs(db)
        return generate_latest(self._registry)

    def _read_spending(self, db: Connection) -> None:
        starts = {"today": spending.day_of(time.time()), "month": spending.month_of(time.time()), "all": ""}
        for agent in self._agents:
            for period, since in starts.items():
                self._spent.labels(agent, period).set(spending.total(db, agent, since))
        for by, gauge in self._spent_by.items():
            gauge.clear()
            for each in spending.totals(db, by, starts["month"])[:FULLEST]:
                gauge.labels(each.agent, each.key).set(each.usd)

    def _read_runs(self, db: Connection) -> None:
        for gauge in (self._jobs, self._failing, self._due):
            gauge.clear()
        for agent, schedule, status, count in jobs.counts(db):
            self._jobs.labels(agent, schedule or "", status).set(count)
        for key, state in schedules.configured(db).items():
            self._failing.labels(key).set(state.failures)
            if state.due_at and not state.is_paused:
                self._due.labels(key).set(state.due_at)
