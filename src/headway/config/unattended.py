"""The keys for unattended work: schedules, hooks and webhooks. They mean what they do in herdctl."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from itertools import takewhile
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from headway.config.platforms import PLATFORMS
from headway.config.sections import ConfigSection, Ignored, Text, Variable

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LONGEST_SECONDS = 100_000 * 86400  # Much more would pass the last date that Python knows.
CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
LEAP_YEAR = 2024
Event = Literal["completed", "failed", "timeout", "cancelled"]


def seconds_in(duration: str) -> float:
    parts = re.fullmatch(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([smhdw])\s*", duration.lower())
    if not (parts and 1 <= (seconds := float(parts[1]) * UNITS[parts[2]]) <= LONGEST_SECONDS):
        raise ValueError("write a time such as 30s, 5m, 2h or 1d")
    return seconds


def _checked_duration(duration: str) -> str:
    seconds_in(duration)
    return duration


def _checked_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if known := next((each for each in available_timezones() if each.lower() == name.lower()), None):
            return known
        raise ValueError("give a time zone's name, such as Europe/Berlin or UTC") from None
    return name


Duration = Annotated[str, AfterValidator(_checked_duration)]
Zone = Annotated[str, AfterValidator(_checked_zone)]
Lowered = Annotated[str, StringConstraints(to_lower=True)]


class Schedule(ConfigSection):
    type: Literal["interval", "cron", "webhook", "chat"]
    interval: Duration | None = None
    cron: str | None = None
    expression: str | None = None  # Another name for `cron`.
    timezone: Zone | None = None
    prompt: str | None = None
    enabled: bool = True
    resume_session: bool = False
    outputToFile: bool = False
    post_to: Text | None = None
    events: list[Lowered] | None = None  # Of GitHub's, those that start a webhook's run.
    work_source: Ignored = None

    @model_validator(mode="after")
    def _has_its_time(self) -> Self:
        if self.type == "interval" and self.interval is None:
            raise ValueError("give an `interval`, such as 5m")
        if self.type == "cron":
            try:
                next(CronSim(self._cron_line, datetime.now(UTC)))
            except (CronSimError, StopIteration) as error:
                raise ValueError(f"give a `cron` line such as '0 9 * * 1-5' ({error})") from None
        return self

    @property
    def is_timed(self) -> bool:
        return self.type in ("interval", "cron")

    @property
    def timing(self) -> str:
        """In words. When it changes, the next due time is worked out again."""
        zone = f" in {self.timezone}" if self.timezone else ""
        return {"interval": f"every {self.interval}", "cron": f"cron {self._cron_line}{zone}"}.get(
            self.type, self.type
        )

    def next_after(self, at: float) -> float:
        """As in cron, a time that daylight saving skips runs after the change, and a repeated one once."""
        if self.type == "interval":
            return at + seconds_in(str(self.interval))
        from tzlocal import get_localzone

        start = datetime.fromtimestamp(at, ZoneInfo(self.timezone) if self.timezone else get_localzone())
        return next(due for each in CronSim(self._cron_line, start) if (due := each.timestamp()) > at)

    @property
    def has_other_days_in_herdctl(self) -> bool:
        """A day field is unrestricted in herdctl if it names every value, in cron if it begins with `*`."""
        if self.type != "cron":
            return False
        days, months, weekdays = self._cron_line.split()[-3:]
        if "*" in (days, weekdays):
            return False
        by_day, by_weekday = _dates(days, months, "*"), _dates("*", months, weekdays)
        line = CronSim(f"0 0 {days} * {weekdays}", datetime.now(UTC))

        def runs_in_herdctl(day: date) -> bool:
            if line.weekdays >= set(range(1, 8)):
                return day in by_day
            return day in by_weekday or (
                day in by_day and len(line.days) < monthrange(LEAP_YEAR, day.month)[1]
            )

        return set(filter(runs_in_herdctl, by_day | by_weekday)) != _dates(days, months, weekdays)

    @property
    def _cron_line(self) -> str:
        line = (self.cron or self.expression or "").strip()
        return CRON_ALIASES.get(line.lower(), line).replace("?", "*")


def _dates(days: str, months: str, weekdays: str) -> set[date]:
    """The dates that the three fields match in four years."""
    try:
        times = CronSim(f"0 0 {days} {months} {weekdays}", datetime(LEAP_YEAR, 1, 1, tzinfo=UTC))
    except CronSimError:  # Such as 31 February.
        return set()
    return {each.date() for each in takewhile(lambda each: each.year < LEAP_YEAR + 4, times)}


class Hook(ConfigSection):
    type: Lowered
    name: str | None = None
    when: str | None = None
    on_events: list[Event] | None = None
    continue_on_error: bool = True
    timeout: PositiveInt | None = None  # In milliseconds.
    command: str | None = None
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    method: Literal["POST", "PUT"] = "POST"
    headers: dict[str, Text] = {}
    channel_id: Text | None = None  # Slack takes a name too.
    bot_token_env: Variable | None = None

    @model_validator(mode="after")
    def _has_its_target(self) -> Self:
        targets = {"shell": "command", "webhook": "url", **dict.fromkeys(PLATFORMS, "channel_id")}
        if self.type not in targets:
            raise ValueError(f"choose a `type` from {', '.join(targets)}")
        if not getattr(self, targets[self.type]):
            raise ValueError(f"give a `{targets[self.type]}`")
        return self

    @property
    def seconds(self) -> float:
        return (self.timeout or (30_000 if self.type == "shell" else 10_000)) / 1000

    def is_due(self, context: dict[str, Any]) -> bool:
        """As in JavaScript, an empty list or object at `when` counts as true."""
        value: Any = context
        for key in self.when.split(".") if self.when else ():
            value = value.get(key) if isinstance(value, dict) else None
        return value not in (None, False, "") and (not self.on_events or context["event"] in self.on_events)


class Identity(ConfigSection):
    name: str | None = None
    role: str | None = None
    personality: str | None = None

    def __str__(self) -> str:
        return "\n".join(f"Your {key}: {value}" for key, value in self if value)


class WakeUps(ConfigSection):
    max_pending: Annotated[int, Field(ge=0, le=100)] = 10
    min_seconds: PositiveInt = 60
    max_in_a_row: PositiveInt = 50


class Webhooks(ConfigSection):
    enabled: bool = False
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8081
    secret_env: Variable = "HEADWAY_WEBHOOK_SECRET"
