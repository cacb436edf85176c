"""One queued message's time with the agent. However it goes, the message is settled exactly once."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import closing

from headway.agent.events import Cause, Failure
from headway.agent.launch import StartFailed
from headway.conversation import notices
from headway.conversation.engine import handoff, work
from headway.conversation.engine.parts import Parts
from headway.conversation.reply import say
from headway.conversation.signals import Measurement
from headway.errors import HeadwayError
from headway.store.conversations import Superseded
from headway.store.records import Kind, Message, State, Status

log = logging.getLogger(__name__)

WORK = {Kind.PROMPT: work.answer, Kind.COMPACT: work.compact, Kind.HANDOFF: handoff.hand_off}


class Job:
    """One message, from the wait for a free slot to its last reply."""

    def __init__(self, parts: Parts, message: Message) -> None:
        self.message = message
        self.has_begun = False
        self._parts = parts
        self._prepared = asyncio.Event()
        self._is_settled = False
        self.refresh(message)
        self.task = asyncio.create_task(self._run())

    def refresh(self, message: Message) -> None:
        if message.status is not Status.PREPARING and not self._prepared.is_set():
            self.message = message
            self._prepared.set()

    @property
    def waits_for_slot(self) -> bool:
        return self._prepared.is_set() and not self.has_begun

    async def stop(self, by_person: bool) -> None:
        """A job that a shutdown stops before it began stays queued, for the next start."""
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])
        ledger = self._parts.ledger
        if not self._is_settled and (by_person or self.has_begun):
            self._is_settled = True
            ledger.settle(self.message, Status.INTERRUPTED)
            if not by_person:
                ledger.post(notices.interrupted(self.message), self.message.address)

    async def _run(self) -> None:
        parts, ledger = self._parts, self._parts.ledger
        await self._prepared.wait()
        async with parts.services.slots(ledger.agent):
            if parts.services.closing:
                return
            self.has_begun = parts.runner.is_reserved = True
            try:
                ledger.record.state, ledger.record.address = State.WORKING, self.message.address.public()
                parts.approvals.last_author = self.message.author
                if await ledger.claim(self.message):
                    await self._work()
            finally:
                parts.runner.is_reserved = False

    async def _work(self) -> None:
        parts, ledger, message = self._parts, self._parts.ledger, self.message
        began = time.monotonic()
        failure = await self._attempt(WORK[message.kind](parts, message), message)
        self._is_settled = True
        ledger.settle(message, Status.INTERRUPTED if failure else Status.DONE)
        parts.vigil.review()
        parts.runner.is_reserved = self._hands_off()
        if not (parts.runner.is_reserved or parts.runner.has_turn):
            ledger.record.state = State.IDLE
        await ledger.commit()
        outcome, seconds = failure.cause if failure else "ok", time.monotonic() - began
        log.info("Turn in %s: %s after %.1f s", ledger.record.id, outcome, seconds)
        parts.services.front.measured(
            Measurement(kind="turn", agent=ledger.agent.name, label=outcome, seconds=seconds)
        )
        await parts.runner.measured()  # A quick answer goes out ahead of this.
        parts.vigil.review()
        if ledger.session and message.kind is Kind.PROMPT:
            parts.vigil.record(ledger.session, "A turn failed" if failure else "Answered a message")
        if self._hands_off():
            ledger.record.state, parts.runner.is_reserved = State.WORKING, True
            await self._attempt(handoff.hand_off(parts, message, automatic=True), None)

    def _hands_off(self) -> bool:
        parts = self._parts
        return self.message.kind is Kind.PROMPT and not parts.services.closing and handoff.is_due(parts)

    async def _attempt(
        self, doing: Coroutine[None, None, Failure | None], to_retry: Message | None
    ) -> Failure | None:
        """Whatever goes wrong reaches the channel in plain words."""
        ledger = self._parts.ledger
        try:
            with closing(doing):
                async with self._parts.site.occupied():
                    failure = await doing
        except Superseded:
            raise
        except StartFailed as error:
            failure = Failure(Cause.NO_START, str(error))
        except HeadwayError as error:
            ledger.post(say(f"❌ {error}"), self.message.address)
            return Failure(Cause.OTHER)
        except Exception as error:
            log.exception("A turn in %s failed", ledger.record.id)
            failure = Failure(Cause.OTHER, f"A fault in Headway: {error!r}. Its log has the details.")
        if failure:
            ledger.post(notices.failed(failure, to_retry, ledger.chat.output.errors), self.message.address)
        return failure
