"""A conversation's Claude Code process: started when needed, kept warm, and made to run one turn."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256

from headway.agent.events import Cause, Failure
from headway.agent.launch import Launch, TranscriptGone
from headway.agent.process import Claude
from headway.context.meter import Meter
from headway.conversation import notices
from headway.conversation.engine.approvals import Approvals
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.listener import Listener
from headway.conversation.engine.mirror import Mirror
from headway.conversation.engine.prompts import inheritance_of
from headway.conversation.engine.services import Services
from headway.conversation.engine.tools import tools_for
from headway.conversation.engine.turn import Turn
from headway.conversation.engine.vigil import Vigil
from headway.store.records import Mark, Session

INTERRUPT_SECONDS = 2


class Runner:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        vigil: Vigil,
        approvals: Approvals,
        on_change: Callable[[], None],
    ) -> None:
        self.agent = ledger.agent
        self.used_at = time.time()
        self.is_reserved = False  # A message has the agent, whether or not its turn has begun.
        self.tag = sha256(f"{services.store.location} {ledger.record.id}".encode()).hexdigest()[:24]
        self._services = services
        self._ledger = ledger
        self._vigil = vigil
        self._approvals = approvals
        self._on_change = on_change
        self._claude: Claude | None = None
        self._listener: Listener | None = None

    @property
    def is_warm(self) -> bool:
        return self._listener is not None and not self._listener.is_dead

    @property
    def has_turn(self) -> bool:
        return self.is_warm and self._listener is not None and self._listener.turn is not None

    @property
    def background_tasks(self) -> int:
        return self._listener.background_tasks if self._listener else 0

    @property
    def is_busy(self) -> bool:
        return self.is_reserved or self.has_turn or self.background_tasks > 0

    async def ready(self) -> Session:
        """A running process on the conversation's session, or on a fresh one if that cannot go on."""
        ledger = self._ledger
        if ledger.session and ledger.record.has_expired(ledger.session):
            await self.retire("expiry")
            ledger.post(notices.expired(ledger.expiry_hours))
        try:
            return await self.resume()
        except TranscriptGone:
            await self.retire("a lost transcript")
            ledger.post(notices.transcript_gone(self._services.worker))
            return await self.resume()

    async def retire(self, why: str, with_brief: bool = True) -> None:
        """End the session. The next one is owed a brief, unless people asked for a clean start."""
        await self.stop()
        ledger = self._ledger
        if ledger.session:
            ledger.record.inheritance = ledger.record.inheritance or inheritance_of(ledger.session)
            ledger.mark(Mark(kind="reset", label=why))
        if not with_brief:
            ledger.record.inheritance = None
        ledger.end_session(why)

    async def run(self, turn: Turn, send: Callable[[Claude], Awaitable[None]]) -> Failure | None:
        """Cancelling this interrupts the turn."""
        claude, listener = self._claude, self._listener
        if claude is None or listener is None or listener.is_dead:
            return Failure(Cause.DIED)
        listener.begin(turn)
        try:
            await send(claude)
            failure = await self._outcome(turn)
            if turn.quiet or not self._vigil.is_far_from_any_limit():
                await claude.measured()
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(INTERRUPT_SECONDS):
                    await claude.interrupt()
                    await asyncio.wait([turn.ended])
            raise
        finally:
            self.used_at = time.time()
            if listener.turn is turn:  # Claude Code has not ended it, so it cannot be given another.
                await self.stop()
        return failure

    async def measured(self) -> None:
        if self._claude:
            await self._claude.measured()

    async def measure(self) -> None:
        if self._claude and self.is_warm and self._ledger.reading:
            await self._claude.measure()

    async def stop(self) -> None:
        claude, listener, self._listener = self._claude, self._listener, None
        self._services.warm.discard(self)
        if listener and listener.turn and listener.turn.message is None:
            listener.turn.post()
        if listener and listener.background_tasks:
            self._ledger.post(notices.background_ended(listener.background_tasks))
        if listener and self._ledger.session:
            self._vigil.record(self._ledger.session, active=False)
        if claude:
            await claude.stop()  # It stays ours until it has ended, so a new one cannot share its session.
            if self._claude is claude:
                self._claude = None
            self._on_change()

    async def start_fresh(self) -> Session:
        """On a session that the conversation has not adopted yet."""
        await self.stop()
        key = str(uuid.uuid4())
        session = Session(id=key, conversation=self._ledger.record.id, meter=Meter(session_id=key))
        await self._launch(session, resume=False)
        self._ledger.session = session
        return session

    async def resume(self) -> Session:
        """A running process on the conversation's session, if it has one. Raises `TranscriptGone`."""
        session = self._ledger.session
        if session is None:
            session = await self.start_fresh()
            self._ledger.record.session_id = session.id
        elif not (self.is_warm and self._is_fit(self._claude)):
            await self.stop()
            await self._launch(session, resume=True)
        return session

    def _is_fit(self, claude: Claude | None) -> bool:
        return claude is not None and claude.is_running and claude.launch.model == self._model

    @property
    def _model(self) -> str | None:
        return self.agent.model_for(self._ledger.record.model)

    async def _launch(self, session: Session, resume: bool) -> None:
        services, ledger = self._services, self._ledger
        await services.make_room(self)
        tools = tools_for(services, ledger, services.sites[self.agent.folder])
        launch = Launch(
            host=services.host,
            agent=self.agent,
            session_id=session.id,
            resume=resume,
            model=self._model,
            grants=session.grants,
            tools=tools,
            tags=(self.tag,),
            transcripts=Mirror(ledger, services.host) if services.worker else None,
        )
        listener = Listener(services, ledger, session, self._vigil, self._approvals, self._on_change)
        self._claude = Claude(launch, listener)
        try:
            await self._claude.started()
        except BaseException:
            await self.stop()
            raise
        self._listener = listener
        if services.worker and session.worker and session.worker != services.worker:
            ledger.post(notices.moved(session.worker, services.worker))
        session.worker = services.worker

    async def _outcome(self, turn: Turn) -> Failure | None:
        patience = self._services.config.gateway.silence_notice_minutes * 60
        while not turn.ended.done():
            quiet_for = time.time() - turn.heard_at
            is_expected = turn.running_tools or self._approvals.open or "silence" in turn.told
            if quiet_for >= patience and not is_expected:
                turn.told.add("silence")
                self._ledger.post(notices.silent(quiet_for))
            await asyncio.wait([turn.ended], timeout=patience - quiet_for % patience)
        return turn.ended.result()
