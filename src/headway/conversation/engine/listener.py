"""Hearing one Claude Code process: its frames move the meter, and feed the turn that is running."""

import time
from collections.abc import Callable

from headway.agent import events
from headway.agent.events import Cause, Failure
from headway.agent.launch import Request, Verdict
from headway.context import events as context
from headway.context.activity import Activity
from headway.context.meter import fold
from headway.conversation import notices
from headway.conversation.engine import prompts
from headway.conversation.engine.approvals import Approvals
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.services import Services
from headway.conversation.engine.turn import Turn
from headway.conversation.engine.vigil import Vigil
from headway.project import triggers
from headway.store.records import Mark, Message, Session, Setup, State

# A login whose token has expired gets one 401, renews it, and goes on. A second 401 is a bad key.
BAD_KEY_ATTEMPT = 2


class Listener:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        session: Session,
        vigil: Vigil,
        approvals: Approvals,
        on_change: Callable[[], None],
    ) -> None:
        self.turn: Turn | None = None
        self.background_tasks = 0
        self.is_dead = False
        self._background_origin: Message | None = None
        self._services = services
        self._ledger = ledger
        self._session = session
        self._site = services.sites[ledger.agent.folder]
        self._vigil = vigil
        self._approvals = approvals
        self._on_change = on_change
        self._activity = Activity(**session.activity)

    def begin(self, turn: Turn) -> None:
        if self.turn:
            turn.take_over(self.turn)
        self.turn = turn
        self._activity = Activity(**self._session.activity)

    def hear(self, frame: context.Row) -> None:
        if self.turn:
            self.turn.heard_at = time.time()
        measured = context.decode(frame, time.time())
        if measured and not isinstance(measured, context.Prompted):  # We count the prompts that we send.
            self._measure(measured)
        if frame.get("type") in ("assistant", "user"):
            self._activity.see(frame)
            self._session.activity = self._activity.to_json()
        for event in events.decode(frame):
            self._follow(event)

    def learn(self, limits: context.Limits, categories: list[tuple[str, int]]) -> None:
        self._session.categories = categories
        self._measure(limits)
        if self.turn and self.turn.running_tools:
            self._vigil.review()

    async def ask(self, request: Request) -> Verdict:
        if self.turn and self.turn.quiet:
            return Verdict(refusal="Nobody can approve tools during a handoff. Answer in text.")
        return await self._approvals.ask(request, self.turn)

    async def before_compaction(self) -> None:
        await self._vigil.checkpoint(triggers.COMPACTION)

    async def after_compaction(self) -> str:
        self._session.known_pins = prompts.all_pins(self._ledger, self._site)
        return await prompts.brief(
            self._site, self._session.known_pins, prompts.inheritance_of(self._session)
        )

    def died(self, reason: str) -> None:
        self.is_dead = True
        failure = Failure(Cause.DIED, reason)
        if self.turn and self.turn.message:
            self.turn.end(failure)
        elif self.turn or self.background_tasks:
            self._end_unprompted(self.turn, failure)
        self.background_tasks = 0
        self._on_change()

    def _measure(self, event: context.Event) -> None:
        before = self._session.meter
        meter = self._session.meter = fold(before, event)
        if meter.compactions > before.compactions and meter.compaction:
            self._ledger.mark(Mark(kind="compaction", tokens=meter.compaction.before))
            if self._ledger.chat.output.system_status and not (self.turn and self.turn.quiet):
                self._ledger.post(notices.compacted(meter))
            self._vigil.review()
        if not meter.estimated and (meter.tokens != before.tokens or before.estimated):
            self._ledger.mark(Mark(kind="call", tokens=meter.tokens))
        self._ledger.touch()

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.Started(model, permission_mode, servers):
                self._session.setup = Setup(model=model, permission_mode=permission_mode, mcp_servers=servers)
            case events.RateLimitChanged(state):
                self._session.rate_limit = state
            case events.BackgroundChanged(count):
                if count > self.background_tasks and self.turn:
                    self._background_origin = self.turn.origin
                self.background_tasks = count
                self._on_change()
            case events.Finished():
                self._finish(event)
            case events.Writing(text):
                self._current().write(text)
            case events.Wrote(text):
                self._current().finish_block(text)
            case events.Rewriting():
                self._current().rewrite()
            case events.ToolStarted():
                self._current().start_tool(event)
                if self._session.meter.limits:
                    self._vigil.review()
            case events.ToolEnded(key, failed) if self.turn:
                self.turn.end_tool(key, failed)
            case events.CompactionFailed(reason) if self.turn:
                self.turn.compaction_error = reason
            case events.Retrying():
                self._retrying(self._current(), event)

    def _current(self) -> Turn:
        if self.turn is None:
            self.turn = Turn(self._services, self._ledger, None, origin=self._background_origin)
            self._ledger.record.state = State.WORKING
        return self.turn

    def _retrying(self, turn: Turn, event: events.Retrying) -> None:
        if event.status == 401:
            if event.attempt >= BAD_KEY_ATTEMPT:
                turn.end(Failure(Cause.BAD_KEY))
        elif event.status not in turn.told:
            turn.told.add(event.status)
            self._ledger.post(notices.retrying(event.status))

    def _finish(self, event: events.Finished) -> None:
        turn = self.turn
        if turn and turn.message is None:
            self._end_unprompted(turn, event.failure)
        elif turn and turn.id in event.prompt_ids:
            self.turn = None
            turn.end(event.failure)
        elif turn:
            turn.post()  # Background work ended just ahead of our prompt.

    def _end_unprompted(self, turn: Turn | None, failure: Failure | None) -> None:
        self.turn = None
        if turn:
            turn.post(self._vigil.footer())
        if failure:
            self._ledger.post(notices.failed(failure, None, self._ledger.chat.output.errors))
        self._vigil.review()
        self._vigil.record(self._session, "Finished background work")
        self._ledger.touch()
        self._on_change()
