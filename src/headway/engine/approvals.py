"""Asking people: may this tool run, is this plan right, which of these options?

One request is on show at a time. The gateway marks what was written after it, and only that can answer it.
"""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from headway.agent.launch import Request, Verdict
from headway.chat import requests
from headway.chat.requests import Decision
from headway.chat.senders import how_to_be_named, may_change_the_project
from headway.config.settings import Agent
from headway.context.entries import LOCAL_PLATFORMS
from headway.engine import events
from headway.engine.state import Machine, Phase
from headway.engine.turn import Origin
from headway.engine.unit_of_work import UnitOfWork
from headway.errors import HeadwayError
from headway.replies.reply import Line, Mention, Reply, say
from headway.status import notices
from headway.store import files
from headway.store.records import UNATTENDED, InboxMessage, OpenRequest
from headway.types import Json

STALE = "That request is no longer open, so this answer allows nothing. One that got no answer was denied."
NOBODY_NAMED = "Only a person whom the config names can allow this."
TOO_EARLY = (
    "That was written before the open request was shown, so it does not answer it. Read it, and answer again."
)


@dataclass(eq=False)
class Asking:
    """One tool call that needs a person. With several questions, they are shown one after another."""

    request: Request
    origin: Origin
    holds_turn: bool  # False for a subagent in the background, which the turn does not wait for.
    delivered: "asyncio.Future[Asking]"
    decided_by: InboxMessage | None = None
    answers: dict[str, str] = field(default_factory=dict)
    verdict: Verdict | None = None
    shown: OpenRequest | None = None
    card: Reply = field(default_factory=Reply)
    ticked: set[str] = field(default_factory=set)

    @property
    def question(self) -> Json | None:
        if self.request.tool != requests.QUESTION_TOOL:
            return None
        return next(
            (each for each in self.request.input["questions"] if each["question"] not in self.answers), None
        )

    def refuse(self, reason: str) -> None:
        self.verdict = Verdict(refusal=reason)
        self.deliver()

    def deliver(self) -> None:
        if not self.delivered.done():
            self.delivered.set_result(self)


def has_anyone_to_ask(agent: Agent, origin: Origin) -> bool:
    message, platform = origin.message, origin.address.platform
    if message.has_person or message.trigger is None:
        return True
    return message.trigger.can_ask and platform not in UNATTENDED and bool(agent.approvers_on(platform))


class Approvals:
    def __init__(self, work: UnitOfWork, machine: Machine, agent: Callable[[], Agent]) -> None:
        self._agent = agent  # A reload may name or remove an approver while a request is open.
        self._work = work
        self._machine = machine
        self._askings: list[Asking] = []
        self._decided: deque[tuple[str, str, Decision]] = deque(maxlen=20)  # Token, author and decision.

    @property
    def open(self) -> Asking | None:
        return next((each for each in self._askings if each.verdict is None), None)

    @property
    def shown(self) -> OpenRequest | None:
        return asking.shown if (asking := self.open) else None

    def add(self, asking: Asking) -> None:
        self._askings.append(asking)
        if asking.holds_turn:
            self._machine.apply(events.PersonAsked())
        self._move_on()

    def decide(self, message: InboxMessage, token: str | None, decision: Decision) -> Reply | None:
        """A button gives the request's token. It gets no reply, because the request shows the outcome."""
        asking = self.open
        if (token, message.author, decision) in self._decided:
            return None
        if asking is None or asking.shown is None or token not in (None, asking.shown.token):
            raise HeadwayError(STALE if token else "Nothing is waiting for an answer.")
        if not token and message.replies_to != asking.shown.token:
            raise HeadwayError(TOO_EARLY)
        if not self._may_decide(asking, message, decision):
            if people := self._mentions(asking, self._approvers(asking)):
                return say("❌ Only ", *people, " can answer this.")
            raise HeadwayError(f"{NOBODY_NAMED} {how_to_be_named(self._agent(), message)}")
        if token and asking.question and (tick := requests.TICK.fullmatch(decision.text)):
            self._tick(asking, tick[2], is_on=tick[1] == "+")
            return None
        recorded = (asking.shown.token, message.author, decision)
        if token and asking.question and decision == Decision("answer", requests.DONE):
            decision = Decision("answer", ",".join(sorted(asking.ticked)))
        outcome = self._record(asking, decision, f" by {message.author_name}" if message.author_name else "")
        self._decided.append(recorded)
        asking.decided_by = message
        self._close(asking, outcome)
        self._move_on()
        return None if token else say(outcome)

    def take_reply(self, message: InboxMessage) -> bool:
        """Whether a plain message answered the open question. It never approves a tool or a plan."""
        asking = self.open
        if asking is None or asking.shown is None or asking.shown.token != message.replies_to:
            return False
        if not asking.question:
            self._work.post(requests.approves_nothing(), message.address, f"{message.key}/hint", urgent=True)
        elif message.text:
            self.decide(message, None, Decision("answer", message.text))
            return True
        return False

    def deliver(self) -> None:
        """Give the agent its verdicts. A turn's own wait until the turn has a slot again."""
        is_running = self._machine.state.phase is Phase.RUNNING
        for asking in list(self._askings):
            if asking.verdict and (is_running or not asking.holds_turn):
                self._askings.remove(asking)
                asking.deliver()

    def withdraw(self, delivered: asyncio.Future[Asking]) -> None:
        """Claude Code no longer waits for this one."""
        self._remove([each for each in self._askings if each.delivered is delivered])

    def withdraw_all(self, of_turn_only: bool) -> None:
        self._remove([each for each in self._askings if each.holds_turn or not of_turn_only])

    def expire(self) -> None:
        asking = self.open
        assert asking
        turn = self._machine.state.turn if asking.holds_turn else None
        self._close(asking, "🚫 Expired, which is a denial.")
        retriable = turn.inputs[0] if turn and turn.inputs else None
        self._work.post(
            notices.unanswered(self._agent().approval_timeout_minutes * 60, retriable), asking.origin.address
        )
        asking.verdict = Verdict(refusal="Nobody answered in time, which counts as a refusal.")
        if turn:
            self._machine.apply(events.NobodyAnswered())
        self._move_on()

    def _approvers(self, asking: Asking) -> list[str]:
        """With no `approvers`, whoever sent the prompt, but for a tool only if the config names them."""
        agent, origin = self._agent(), asking.origin
        if (approvers := agent.approvers_on(origin.address.platform)) is not None:
            return approvers
        is_named = may_change_the_project(agent, origin.message.changed(author=origin.approver))
        return [origin.approver] if is_named or asking.request.tool == requests.PLAN_TOOL else []

    def _may_decide(self, asking: Asking, message: InboxMessage, decision: Decision) -> bool:
        """An answer to a question gives no more power than a prompt does, and neither does a denial."""
        if asking.question or message.address.platform in LOCAL_PLATFORMS:
            return True
        is_own_denial = decision.verb == "deny" and message.author == asking.origin.approver
        return is_own_denial or message.author in self._approvers(asking)

    def _addressees(self, asking: Asking) -> list[str]:
        is_for_sender = asking.question and asking.origin.message.has_person
        return [asking.origin.approver] if is_for_sender else self._approvers(asking)

    def _mentions(self, asking: Asking, users: list[str]) -> Line:
        if asking.origin.address.platform in LOCAL_PLATFORMS:
            return []
        names = {asking.origin.message.author: asking.origin.message.author_name}
        line: Line = [span for user in users for span in (" or ", Mention(user=user, name=names.get(user)))]
        return line[1:]

    def _record(self, asking: Asking, decision: Decision, by: str) -> str:
        request, question = asking.request, asking.question
        if decision.verb == "deny":
            asking.verdict = Verdict(refusal=f"The user refused this. {decision.text}".strip())
            return f"🚫 Denied{by}."
        if (decision.verb == "answer") != (question is not None):
            raise HeadwayError(
                "That is a question. Reply with your answer."
                if question
                else "That request takes !allow or !deny."
            )
        if question and not decision.text:
            raise HeadwayError("Choose an option, or answer in your own words.")
        if not question and decision.text not in ("", "session"):
            raise HeadwayError("Send !allow, or !allow session. To say more, use !deny and your reason.")
        if question:
            choice = asking.answers[question["question"]] = requests.chosen(question, decision.text)
            if asking.question is None:
                asking.verdict = Verdict(input={**request.input, "answers": asking.answers})
            return f"✅ Answered{by}: {choice}"
        for_session = decision.text == "session" and request.tool != requests.PLAN_TOOL
        asking.verdict = Verdict(grants=request.grants if for_session else [])
        return f"✅ Allowed{' for this session' if for_session else ''}{by}."

    def _tick(self, asking: Asking, number: str, is_on: bool) -> None:
        assert asking.question and asking.shown
        asking.ticked = asking.ticked | {number} if is_on else asking.ticked - {number}
        card = self._card(asking, asking.shown.token)
        self._work.post(card, asking.origin.address, replaces=asking.shown.token)

    def _remove(self, askings: list[Asking]) -> None:
        for asking in askings:
            self._askings.remove(asking)
            self._close(asking, requests.WITHDRAWN)
            asking.refuse("The request was withdrawn.")
        self._move_on()

    def _move_on(self) -> None:
        if (asking := self.open) and asking.shown is None:
            self._show(asking)
        is_waiting = any(each.holds_turn and each.verdict is None for each in self._askings)
        if self._machine.state.phase is Phase.WAITING_FOR_PERSON and not is_waiting:
            self._machine.apply(events.PersonAnswered())
        self.deliver()

    def _show(self, asking: Asking) -> None:
        asking.shown = OpenRequest(
            token=(token := f"{requests.TOKEN_PREFIX}{secrets.token_hex(4)}"),
            address=asking.origin.address,
            people=[asking.origin.approver, *self._approvers(asking)],
            is_question=asking.question is not None,
            shown_at=time.time(),
        )
        asking.card = self._card(asking, token)
        self._work.post(asking.card, asking.origin.address, token)

    def _card(self, asking: Asking, token: str) -> Reply:
        agent, addressees = self._agent(), self._addressees(asking)
        minutes, people = agent.approval_timeout_minutes, self._mentions(asking, addressees)
        if question := asking.question:
            return requests.question(question, token, minutes, people, asking.ticked)
        card, overflow = requests.permission(asking.request, token, minutes, people)
        if not addressees and asking.origin.address.platform not in LOCAL_PLATFORMS:
            card = card.changed(footer=f"{NOBODY_NAMED} {how_to_be_named(agent, asking.origin.message)}")
        if card.file and overflow:
            self._work.stage(files.put, card.file.key, self._work.scrub(overflow).encode(errors="replace"))
        return card

    def _close(self, asking: Asking, outcome: str) -> None:
        if asking.shown:
            self._work.post(
                requests.closed(asking.card, outcome), asking.origin.address, replaces=asking.shown.token
            )
        asking.shown, asking.ticked = None, set()
