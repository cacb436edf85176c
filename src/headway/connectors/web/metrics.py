"""Figures for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from sqlalchemy import Connection

from headway.context.reading import read
from headway.conversation.signals import Measurement
from headway.store import conversations

FULLEST = 200  # Conversations that get their own series.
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
        for conversation, session, _ in conversations.most_urgent(db, FULLEST):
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
        return generate_latest(self._registry)
