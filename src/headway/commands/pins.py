"""Pinning a rule, removing one, and listing them. A chat has three lists, and other fronts have one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from headway.commands.caller import Caller, Front
from headway.commands.headings import is_chat
from headway.errors import HeadwayError
from headway.memory.pins import CONVERSATION, PROJECT, WHOSE, Pin, pins_in
from headway.project.folder import Folder
from headway.project.state import pin_file
from headway.redaction import hide
from headway.replies.reply import Line, Moment, Reply, Section, mono, say, say_all, say_lines
from headway.types import Json

Change = Callable[[Json], Json]


class PinList(NamedTuple):
    scope: str
    change: Callable[[Change], tuple[Json, Json]]  # It returns the pins before and after.

    @classmethod
    def of_project(cls, folder: Folder) -> "PinList":
        return cls(PROJECT, partial(pin_file.change, folder))


def pin(caller: Caller, to: PinList, text: str, by: str | None = None) -> Reply:
    _, after = to.change(lambda pins: pin_file.with_pin(pins, hide(caller.viewer.scrub(text)), by))
    number = len(after["pins"])
    if not is_chat(caller):
        return _with_the_list(caller, f"Pinned as {number}. The agent gets it with your next message.", after)
    if to.scope == CONVERSATION:
        return say(f"📌 Pinned as {number}. The agent gets it with the next message.")
    return say(f"📌 Pinned for {WHOSE[to.scope]} as {number}. It goes with each next message.")


def unpin(caller: Caller, of: PinList, number: str) -> Reply:
    if not (number.isdecimal() and len(number) < 6):
        forms = (
            "!unpin N, !unpin channel: N or !unpin project: N"
            if is_chat(caller)
            else caller.command("unpin", "N")
        )
        raise HeadwayError(f"Say which pin, as {caller.command(_listing(caller))} lists it: {forms}.")
    before, after = of.change(lambda pins: pin_file.without_pin(pins, int(number)))
    removed = before["pins"][int(number) - 1]
    if is_chat(caller):
        return say(f"Unpinned: {removed}")
    return _with_the_list(
        caller, f"Unpinned “{removed}”. The agent hears of it with your next message.", after
    )


def listed(caller: Caller, pins: Sequence[Pin]) -> Reply:
    if not pins:
        return say(
            "Nothing is pinned. ",
            mono(caller.command("pin", "TEXT")),
            " pins a rule that survives every compaction.",
        )
    if not is_chat(caller):
        return say_all(f"{each.number}. {each.text}" for each in pins)
    lines = list(map(pin_line, sorted(pins, key=lambda each: list(WHOSE).index(each.scope))))
    footer = "To remove one, send !unpin with its number, as it is written here."
    return Reply(icon="📌", title="Pins", sections=[Section(lines=lines)], footer=footer)


def pin_line(pin: Pin) -> Line:
    name = f"{pin.number}" if pin.scope == CONVERSATION else f"{pin.scope}: {pin.number}"
    when: Line = [" · ", Moment(at=pin.at)] if pin.at else []
    return [f"{name}. {pin.text} · for {WHOSE[pin.scope]}", f" · by {pin.by}" if pin.by else "", *when]


def _with_the_list(caller: Caller, news: str, stored: Json) -> Reply:
    """In the shell the list alone says it."""
    reply = listed(caller, pins_in(PROJECT, stored))
    return reply if caller.front is Front.SHELL else say_lines([news], *reply.sections[0].lines)


def _listing(caller: Caller) -> str:
    return "pins" if is_chat(caller) else "pin"
