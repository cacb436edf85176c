"""When schedules are due, on a real store and a made-up clock."""

import json
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from headway.commands import run_control
from headway.config.loader import load_config
from headway.config.problems import ConfigError
from headway.config.settings import Agent
from headway.config.unattended import Hook, Schedule
from headway.store import jobs, outbox, spending
from headway.store.run_records import JobOutcome, JobStatus
from headway.store.schema import open_store
from headway.unattended import due, runs
from headway.unattended.webhooks import readable

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()


class Clockwork:
    def __init__(self, store, budget=None, **schedule):
        self.store = store
        self.agent = Agent(name="a", working_directory=".", schedules={"s": schedule}, budget=budget or {})

    def tick(self, seconds):
        """Returns how many runs there have been."""
        self.store.run_here(due.start_schedules, [self.agent], NOON + seconds)
        return len(self.store.run_here(jobs.latest, 100))

    def end(self, seconds, status=JobStatus.COMPLETED, **more):
        """Returns when the next is due."""
        [job] = self.store.run_here(jobs.active)
        self.store.run_here(jobs.change, job.id, outcome=JobOutcome(status=status, at=NOON + seconds, **more))
        self.store.run_here(runs.close, self.agent, job.id, 0)
        return self.store.run_here(due.start_schedules, [self.agent], 0) - NOON

    def send(self, seconds):
        """Returns whether the budget let the waiting run begin."""
        [job] = self.store.run_here(jobs.active)
        must_wait, _ = self.store.run_here(runs.hold_for_budget, self.agent, [job], NOON + seconds)
        return self.store.run_here(runs.advance, self.agent, job.id, not must_wait, NOON + seconds).is_sent

    def enable(self, is_enabled):
        schedule = self.agent.schedules["s"].model_copy(update={"enabled": is_enabled})
        self.agent = self.agent.model_copy(update={"schedules": {"s": schedule}})


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    made = open_store(
        tmp_path / "store.db" if is_sqlite else request.getfixturevalue("postgres").new_database()
    )
    yield made
    made.close()


def test_an_interval_runs_at_once_never_overlaps_and_catches_up_once(store):
    clock = Clockwork(store, type="interval", interval="1m")
    assert [clock.tick(0), clock.tick(0), clock.tick(500)] == [1, 1, 1]
    assert clock.end(500) == 560
    assert [clock.tick(559), clock.tick(90_000)] == [1, 2]
    assert clock.end(90_001) == 90_061


def test_a_cron_time_that_passes_during_a_run_is_made_up_once(store):
    clock = Clockwork(store, type="cron", expression="@hourly", timezone="UTC")
    assert [clock.tick(1), clock.tick(3600), clock.tick(20_000)] == [0, 1, 1]
    clock.end(20_000)
    assert clock.tick(20_001) == 2 and clock.end(20_002) == 21_600


def test_three_failures_are_reported_once_and_later_runs_back_off(store):
    clock, now, waits = Clockwork(store, type="interval", interval="1m"), 0, []
    for status in [JobStatus.FAILED] * 5 + [JobStatus.COMPLETED]:
        clock.tick(now)
        waits.append(clock.end(now, status) - now)
        now += waits[-1]
    assert waits == [60, 60, 120, 240, 480, 60]
    assert len(store.run_here(outbox.conversations_pending)) == 1


def test_a_schedule_that_met_a_spent_budget_runs_once_when_that_renews(store):
    clock, midnight = Clockwork(store, {"daily_usd": 1}, type="cron", cron="@hourly", timezone="UTC"), 43_200
    store.run_here(spending.record, spending.SpendingRow("t", "2026-06-01", "m", "a", "c", "p", "P", 1))
    clock.tick(1)
    for hour in range(1, 12):
        assert (clock.tick(hour * 3600), clock.send(hour * 3600)) == (1, False)
    assert (clock.tick(midnight), clock.send(midnight)) == (1, True)
    assert clock.end(midnight + 9) == midnight + 3600


def test_runs_that_a_day_s_budget_cuts_short_cause_no_back_off(store):
    clock = Clockwork(store, type="interval", interval="1m")
    for now in range(0, 240, 60):
        clock.tick(now)
        assert clock.end(now, JobStatus.FAILED, met_budget=True) == now + 60


@pytest.mark.parametrize("how", ["disabled", "paused"])
@pytest.mark.parametrize(
    ("timing", "next_at"),
    [
        ({"type": "cron", "cron": "@hourly", "timezone": "UTC"}, 21_600),
        ({"type": "interval", "interval": "1h"}, 23_600),
    ],
)
def test_the_times_that_pass_while_a_schedule_is_off_are_not_made_up(store, how, timing, next_at):
    clock = Clockwork(store, **timing)
    clock.tick(-1)
    clock.tick(0)
    clock.end(0)
    clock.enable(False) if how == "disabled" else store.run_here(run_control.pause, clock.agent, "s")
    clock.tick(1)
    clock.enable(True) if how == "disabled" else store.run_here(run_control.resume, clock.agent, "s")
    assert [clock.tick(20_000), clock.tick(next_at - 1), clock.tick(next_at)] == [1, 1, 2]


def test_a_manual_run_does_not_move_an_interval(store):
    clock = Clockwork(store, type="interval", interval="1h")
    clock.tick(0)
    clock.end(0)
    for status in (JobStatus.COMPLETED, JobStatus.FAILED):
        store.run_here(run_control.run_now, clock.agent, "s")
        assert clock.end(3000, status) == 3600


@pytest.mark.parametrize(
    ("line", "differs"),
    [
        *((line, True) for line in ("0 9 */2 * 1", "0 9 1-31 * 1", "0 9 1 * */2", "0 9 1 * 1-7")),
        *(
            (line, False)
            for line in ("0 9 ? * 1", "0 0 9 1 * ?", "0 9 1,15 * 1", "0 9 1 * 0-6", "0 9 */1 * 1")
        ),
    ],
)
def test_a_cron_line_that_herdctl_runs_on_other_days_is_warned_of(tmp_path, line, differs):
    """The expected values are from running cron-parser 4.9.0."""
    agent = {"name": "a", "schedules": {"s": {"type": "cron", "cron": line}}}
    (file := tmp_path / "headway.yaml").write_text(json.dumps({"agents": [agent]}))
    config = load_config(file)
    assert "s" in config.agent("a").schedules
    assert ["other days than under herdctl" in each for each in config.warnings] == (
        [True] if differs else []
    )


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (b"payload=%7B%22a%22%3A+%22%C3%A9%22%7D", '{"a": "é"}'),
        (b"text=Deploy+it%21&user=\n", "text: Deploy it!\nuser: "),
        (b'{"url":"/?a=1+2&b=%20"}', '{"url":"/?a=1+2&b=%20"}'),
        (b"x=1 + 2", "x=1 + 2"),
        (b"", ""),
    ],
)
def test_only_a_real_form_is_decoded(body, text):
    assert readable(body, "application/x-www-form-urlencoded") == text
    assert readable(body, "text/plain") == body.decode()


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-28T12:00", ["03-29 03:00 CEST", "03-30 02:30 CEST"]),
        ("30 2 * * *", "2026-10-24T12:00", ["10-25 02:30 CEST", "10-26 02:30 CET"]),
        ("0 * * * *", "2026-10-25T01:30", ["10-25 02:00 CEST", "10-25 02:00 CET", "10-25 03:00 CET"]),
        ("0 9 * * 1-5", "2026-03-27T10:00", ["03-30 09:00 CEST"]),
    ],
)
def test_both_changes_of_daylight_saving_time(line, start, expected):
    zone, schedule = ZoneInfo("Europe/Berlin"), Schedule(type="cron", cron=line, timezone="Europe/Berlin")
    at, found = datetime.fromisoformat(start).replace(tzinfo=zone).timestamp(), []
    for _ in expected:
        found.append(f"{datetime.fromtimestamp(at := schedule.next_after(at), zone):%m-%d %H:%M %Z}")
    assert found == expected


@pytest.mark.parametrize(
    ("value", "is_due"), [(True, True), ([], True), (False, False), (0, False), (None, False)]
)
def test_when(value, is_due):
    hook = Hook(type="shell", command="true", when="metadata.notify")
    assert hook.is_due({"event": "completed", "metadata": {"notify": value}}) is is_due


def test_a_mistake_in_unattended_work_is_an_error_with_its_line(tmp_path):
    (file := tmp_path / "headway.yaml").write_text("""\
webhooks: [1]
agents:
  - name: a
    identity: Somebody
    session: {timeout: forever}
    schedules:
      good: {type: interval, interval: 5m}
      cron: {type: cron, cron: "0 0 31 2 *"}
      typo: {type: interval, interval: 5m, enabeld: false}
      unset: {type: interval, interval: 5m, prompt: "${NOT_SET}"}
      zone: {type: cron, cron: "@daily", timezone: Mars/Olympus}
    hooks:
      before_run: []
      after_run:
        - {type: email}
        - {type: shell, command: "true"}
      on_error: nonsense
  - name: b
    schedules:
      place: {type: interval, interval: 5m, post_to: C9}
""")
    with pytest.raises(ConfigError) as refused:
        load_config(file)
    mistakes = dict(re.findall(r"headway.yaml:(\d+): (.*)", str(refused.value)))
    assert list(map(int, mistakes)) == [1, 4, 5, 8, 9, 10, 11, 13, 15, 17, 20]
    assert "unknown key" in mistakes["9"] and "`post_to` must be" in mistakes["20"]
    assert mistakes["13"].startswith("`hooks.before_run` cannot be")
