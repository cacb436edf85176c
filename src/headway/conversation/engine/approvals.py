"""Asking people: may this tool run, is this plan right, which of these options?

One request is on show at a time, so a typed `!allow` can only mean that one.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from headway.agent.launch import Request, Verdict, granted_mode
from headway.config.settings import Agent
from headway.conversation import requests, words
from headway.conversation.connector import LOCAL_PLATFORMS
from headway.conversation.engine import events
from headway.conversation.engine.state import Machine, Phase
from headway.conversation.engine.steps import Timer
from headway.conversation.engine.turn import Origin
from headway.conversation.engine.unit_of_work import UnitOfWork
from headway.conversation.reply import say
from headway.conversation.requests import Decision
from headway.errors import HeadwayError
from headway.store import files
from headway.store.records import Json, Message

STALE = "That request is no longer open, so this answer allows nothing. One that got no answer was denied."
LEAVE_PLAN_MODE = {"type": "setMode", "mode": "default", "destination": "session"}


@dataclass(eq=False)
class Asking:
    """One tool call that needs a person. With several questions, they are shown one after another."""

    request: Request
    origin: Origin
    holds_turn: bool  # False for a subagent in the background, which the turn does not wait for.
    delivered: asyncio.Future[Verdict]
    answers: dict[str, str] = field(default_factory=dict)
    verdict: Verdict | None = None
    token: str | None = None  # Set while it is on show.
    shown_at: float = 0

    @property
    def question(self) -> Json | None:
        if self.request.tool != requests.QUESTION_TOOL:
            return None
        return next(
            (each for each in self.request.input["questions"] if each["question"] not in self.answers), None
        )


class Approvals:
    def __init__(self, agent: Agent, work: UnitOfWork, machine: Machine) -> None:
        self._agent = agent
        self._work = work
        self._machine = machine
        self._askings: list[Asking] = []

    @property
    def open(self) -> Asking | None:
        return next((each for each in self._askings if each.verdict is None), None)

    def add(self, asking: Asking) -> None:
        self._askings.append(asking)
        if asking.holds_turn:
            self._machine.apply(events.PersonAsked())
        self._move_on()

    def decide(self, message: Message, token: str | None, decision: Decision) -> str:
        """Returns the outcome in words. Raises `HeadwayError` unless this person may decide this now."""
        asking = self.open
        if asking is None or token not in (None, asking.token):
            raise HeadwayError(STALE if token else "Nothing is waiting for an answer.")
        platform = message.address.platform
        approvers = self._agent.approvers_on(platform)
        entitled = [asking.origin.approver] if approvers is None else approvers
        if platform not in LOCAL_PLATFORMS and message.author not in entitled:
            who = "whoever sent the prompt" if approvers is None else "the agent's approvers"
            raise HeadwayError(f"Only {who} can answer this.")
        outcome = self._record(asking, decision, f" by {message.author_name}" if message.author_name else "")
        self._move_on()
        return outcome

    def deliver(self) -> None:
        """Give the agent its verdicts. A turn's own wait until the turn has a slot again."""
        is_running = self._machine.state.phase is Phase.RUNNING
        for asking in list(self._askings):
            if asking.verdict and (is_running or not asking.holds_turn):
                self._askings.remove(asking)
                if not asking.delivered.done():
                    asking.delivered.set_result(asking.verdict)

    def withdraw(self, delivered: asyncio.Future[Verdict]) -> None:
        """Claude Code no longer waits for this one."""
        self._remove([each for each in self._askings if each.delivered is delivered])

    def withdraw_all(self, of_turn_only: bool) -> None:
        self._remove([each for each in self._askings if each.holds_turn or not of_turn_only])

    def timers(self) -> Iterator[Timer]:
        if asking := self.open:
            yield Timer(asking.shown_at + self._seconds, lambda: self._expire(asking))

    @property
    def _seconds(self) -> float:
        return self._agent.approval_timeout_minutes * 60

    def _record(self, asking: Asking, decision: Decision, by: str) -> str:
        request, question = asking.request, asking.question
        if decision.verb == "deny":
            asking.verdict = Verdict(refusal=f"The user refused this. {decision.text}".strip())
            return f"🚫 Denied{by}."
        if (decision.verb == "answer") != (question is not None):
            raise HeadwayError(
                "That is a question. Reply with !answer."
                if question
                else "That request takes !allow or !deny."
            )
        if question and not decision.text:
            raise HeadwayError("Give an option's number, or your own words.")
        if not question and decision.text not in ("", "session"):
            raise HeadwayError("Send !allow, or !allow session. To say more, use !deny and your reason.")
        if question:
            choice = asking.answers[question["question"]] = requests.chosen(question, decision.text)
            asking.token = None
            if asking.question is None:
                asking.verdict = Verdict(input={**request.input, "answers": asking.answers})
            return f"✅ Answered{by}: {choice}"
        for_session = decision.text == "session"
        asking.verdict = Verdict(grants=request.grants if for_session else [])
        if session := self._work.session:  # A warm process ends when idle, and the session goes on.
            grants = session.grants + (
                [LEAVE_PLAN_MODE] if request.tool == requests.PLAN_TOOL else asking.verdict.grants
            )
            self._work.change_session(grants=grants)
            if session.setup and (mode := granted_mode(grants)):
                self._work.change_session(setup=session.setup.changed(permission_mode=mode))
        return f"✅ Allowed{' for this session' * for_session}{by}."

    def _expire(self, asking: Asking) -> None:
        notice = say(f"🚫 Nobody answered within {words.duration(self._seconds)}, so that is denied.")
        self._work.post(notice, asking.origin.address)
        asking.verdict = Verdict(refusal="Nobody answered in time, which counts as a refusal.")
        self._move_on()

    def _remove(self, askings: list[Asking]) -> None:
        for asking in askings:
            self._askings.remove(asking)
            if not asking.delivered.done():
                asking.delivered.set_result(Verdict(refusal="The request was withdrawn."))
        self._move_on()

    def _move_on(self) -> None:
        if (asking := self.open) and asking.token is None:
            self._show(asking)
        is_waiting = any(each.holds_turn and each.verdict is None for each in self._askings)
        if self._machine.state.phase is Phase.WAITING_FOR_PERSON and not is_waiting:
            self._machine.apply(events.PersonAnswered())
        self.deliver()

    def _show(self, asking: Asking) -> None:
        asking.token, asking.shown_at = f"req-{secrets.token_hex(4)}", time.time()
        minutes = self._agent.approval_timeout_minutes
        if question := asking.question:
            card = requests.question(question, asking.token, minutes)
        else:
            card, overflow = requests.permission(asking.request, asking.token, minutes)
            if card.file and overflow:
                self._work.stage(files.put, card.file.key, overflow)
        self._work.post(card, asking.origin.address)
