"""One conversation's records, and the writes that are due. A commit stores all of them or none.

That is what makes an answer and the end of its message one step: no crash can leave one without the other.
"""

import asyncio
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from headway.context.reading import Reading, read
from headway.conversation.engine.services import Services
from headway.conversation.reply import Reply
from headway.conversation.tasks import patiently
from headway.store import conversations, inbox, outbox
from headway.store.records import Address, Conversation, Json, Mark, Message, Outgoing, Session, Status

P = ParamSpec("P")
T = TypeVar("T")

SOON_SECONDS = 0.05  # A quick turn then makes one commit, not one for each event.


class Ledger:
    def __init__(
        self, services: Services, record: Conversation, session: Session | None, owner: str | None
    ) -> None:
        self.record = record
        self.session = session  # During a handoff this is the new one, while the record still names the old.
        self.agent = services.config.agents[record.address.agent]
        self.chat = self.agent.on(record.address.platform)
        is_web = record.address.platform == "web"
        self.expiry_hours = (services.config.web if is_web else self.chat).session_expiry_hours
        self._services = services
        self.owner = owner
        self._claimant = owner or uuid.uuid4().hex
        self._staged: list[Callable[[Connection], object]] = []
        self._has_replies = False
        self._saved = self._snapshot()
        self._committing = asyncio.Lock()
        self._due = asyncio.Event()

    @property
    def reading(self) -> Reading | None:
        return read(self.session.meter) if self.session else None

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    @property
    def is_saved(self) -> bool:
        return not self._staged and self._saved == self._snapshot()

    def stage(
        self, write: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """`write` must be safe to repeat."""
        self._staged.append(lambda db: write(db, *args, **kwargs))
        self._due.set()

    def post(
        self,
        reply: Reply,
        to: Address | None = None,
        *,
        key: str | None = None,
        urgent: bool = False,
        begun_at: float | None = None,
    ) -> None:
        outgoing = Outgoing(
            key=key or uuid.uuid4().hex,
            conversation=self.record.id,
            address=to or self.record.address,
            reply=reply.scrubbed(self._services.secrets.scrub),
            urgent=urgent,
            begun_at=begun_at or time.time(),
        )
        self.stage(outbox.add, outgoing)
        self._has_replies = True

    def mark(self, mark: Mark) -> None:
        self.stage(conversations.add_mark, self.record.id, mark)

    def settle(self, message: Message, status: Status = Status.DONE) -> None:
        self.stage(inbox.settle, message.key, status)

    def end_session(self, why: str) -> None:
        if self.session:
            self.session.ended = why
            self.stage(conversations.save_session, self.session.to_json())
        self.session = self.record.session_id = None
        self.record.expires_at = 0

    def touch(self) -> None:
        """Something changed, and should be stored shortly."""
        self._due.set()

    async def claim(self, message: Message) -> bool:
        return await self._commit(partial(inbox.claim, key=message.key, by=self._claimant))

    async def commit(self) -> None:
        await self._commit(lambda _: None)

    async def keep_committing(self) -> None:
        while await self._due.wait():
            await asyncio.sleep(SOON_SECONDS)
            if self._due.is_set():
                await self.commit()

    async def query(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Waits for a store that is away. Raises `Superseded` once another worker has the conversation."""
        return await patiently(
            lambda: self._services.store.run(self._guarded, lambda db: work(db, *args, **kwargs))
        )

    async def query_until_closing(self, work: Callable[[Connection], T]) -> T:
        """For a write that a shutdown cannot cancel, and so must not wait on."""
        return await patiently(
            lambda: self._services.store.run(self._guarded, work), lambda: self._services.closing
        )

    def _guarded(self, db: Connection, work: Callable[[Connection], T]) -> T:
        if self.owner:
            conversations.check_owner(db, self.record.id, self.owner)
        return work(db)

    async def _commit(self, also: Callable[[Connection], T]) -> T:
        async with self._committing:
            self._due.clear()
            self._derive()
            staged, has_replies, saved = list(self._staged), self._has_replies, self._saved
            record, session = self._snapshot()

            def write(db: Connection) -> T:
                for each in staged:
                    each(db)
                if session and session != saved[1]:
                    conversations.save_session(db, session)
                if record != saved[0]:
                    conversations.save(db, record)
                return also(db)

            # If we are cancelled, the write may or may not happen. So the next commit repeats all of it.
            self._saved = ({}, None)
            result = await self.query(write)
            del self._staged[: len(staged)]
            self._saved, self._has_replies = (record, session), self._has_replies and bool(self._staged)
        self._services.front.changed(self.record.id, has_replies)
        return result

    def _snapshot(self) -> tuple[Json, Json | None]:
        return self.record.to_json(), self.session.to_json() if self.session else None

    def _derive(self) -> None:
        """The columns that the overview sorts by."""
        record, session, reading = self.record, self.session, self.reading
        record.worker = self._services.worker
        if record.session_id is None:
            record.fullness = record.expires_at = 0
        elif session and session.id == record.session_id:
            record.fullness = reading.tokens / reading.limit if reading else 0
            record.updated_at = max(session.meter.active_at or 0, session.resumed_at or 0) or time.time()
            record.expires_at = record.updated_at + self.expiry_hours * 3600
