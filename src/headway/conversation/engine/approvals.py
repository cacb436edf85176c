"""Asking people: may this tool run, is this plan right, which of these options?

One request is open at a time, so a typed `!allow` can only mean the one on show.
"""

import asyncio
import secrets
from dataclasses import dataclass, field

from headway.agent.launch import Request, Verdict, granted_mode
from headway.conversation import words
from headway.conversation.connector import LOCAL_PLATFORMS
from headway.conversation.engine import requests
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.turn import Turn
from headway.conversation.reply import Reply, say
from headway.errors import HeadwayError
from headway.store import files
from headway.store.records import Json, Message, State

STALE = "That request is no longer open, so this answer allows nothing. One that got no answer was denied."
LEAVE_PLAN_MODE = {"type": "setMode", "mode": "default", "destination": "session"}


@dataclass(frozen=True)
class Answer:
    allowed: bool
    text: str = ""
    for_session: bool = False


@dataclass
class Open:
    asker: str | None
    question: Json | None  # None for a tool or a plan.
    token: str = field(default_factory=lambda: f"req-{secrets.token_hex(4)}")
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)


class Approvals:
    def __init__(self, ledger: Ledger) -> None:
        self.open: Open | None = None
        self.last_author: str | None = None  # A subagent can ask between turns.
        self._ledger = ledger
        self._asking = asyncio.Lock()

    async def ask(self, request: Request, turn: Turn | None) -> Verdict:
        async with self._asking:
            asker = (turn and turn.author) or self.last_author
            if turn:
                turn.post()
            if request.tool == requests.QUESTION_TOOL:
                return await self._ask_questions(request, asker)
            pending = Open(asker, None)
            reply, overflow = requests.permission(request, pending.token, self._minutes)
            if reply.file and overflow:
                self._ledger.stage(files.put, reply.file.key, overflow)
            answer = await self._wait(pending, reply)
        if not answer.allowed:
            return Verdict(refusal=answer.text)
        grants = request.grants if answer.for_session else []
        if session := self._ledger.session:  # A warm process ends when idle, and the session goes on.
            session.grants += [LEAVE_PLAN_MODE] if request.tool == requests.PLAN_TOOL else grants
            if session.setup and (mode := granted_mode(session.grants)):
                session.setup.permission_mode = mode
        return Verdict(grants=grants)

    def find(self, message: Message, token: str | None) -> Open:
        """The open request, if this person may answer it."""
        pending = self.open
        if pending is None or pending.answer.done() or token not in (None, pending.token):
            raise HeadwayError(STALE if token else "Nothing is waiting for an answer.")
        platform = message.address.platform
        approvers = self._ledger.agent.approvers_on(platform)
        if platform not in LOCAL_PLATFORMS and message.author not in (
            [pending.asker] if approvers is None else approvers
        ):
            who = "whoever sent the prompt" if approvers is None else "the agent's approvers"
            raise HeadwayError(f"Only {who} can answer this.")
        return pending

    def resolve(self, pending: Open, answer: Answer) -> None:
        """The state changes now, so that it is stored along with the command that answered."""
        pending.answer.set_result(answer)
        self._ledger.record.state = State.WORKING

    @property
    def _minutes(self) -> float:
        return self._ledger.agent.approval_timeout_minutes

    async def _ask_questions(self, request: Request, asker: str | None) -> Verdict:
        answers = {}
        for question in request.input["questions"]:
            pending = Open(asker, question)
            answer = await self._wait(pending, requests.question(question, pending.token, self._minutes))
            if not answer.allowed:
                return Verdict(refusal=answer.text)
            answers[question["question"]] = answer.text
        return Verdict(input={**request.input, "answers": answers})

    async def _wait(self, pending: Open, reply: Reply) -> Answer:
        record = self._ledger.record
        self.open, before, record.state = pending, record.state, State.WAITING
        self._ledger.post(reply)
        try:
            return await asyncio.wait_for(pending.answer, self._minutes * 60)
        except TimeoutError:
            self._ledger.post(
                say(f"🚫 Nobody answered within {words.duration(self._minutes * 60)}, so that is denied.")
            )
            return Answer(False, "Nobody answered in time, which counts as a refusal.")
        finally:
            self.open = None
            if record.state is State.WAITING:
                record.state = before
            self._ledger.touch()
