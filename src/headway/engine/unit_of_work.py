"""The writes that are due for one conversation. A commit stores all of them or none.

That is what makes an answer and the end of its message one step: no crash can leave one without the other.
"""

import asyncio
import time
import uuid
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from headway.context.entries import HistoryEntry
from headway.history import intake
from headway.memory.edited_files import EditedFiles
from headway.replies.reply import Reply
from headway.store import conversations, inbox, outbox
from headway.store.database import Store
from headway.store.records import Address, InboxMessage, Mark, Outgoing, Status
from headway.tasks import retry_while_store_down

P = ParamSpec("P")
T = TypeVar("T")

SOON_SECONDS = 0.05  # The meter waits this long, so that a quick turn does not make a commit for each event.


class UnitOfWork:
    """Any task may query. Only the task that made it, the conversation's loop, may stage a write."""

    def __init__(self, store: Store, key: str, owner: str | None, scrub: Callable[[str], str]) -> None:
        self.owner = owner
        self.scrub = scrub
        self.save_at: float | None = None  # When the changes so far must be committed.
        self._store = store
        self._key = key
        self._staged: list[Callable[[Connection], object]] = []
        self._history: list[HistoryEntry] = []
        self._files: EditedFiles | None = None
        self._has_replies = False
        self._writer = asyncio.current_task()

    def stage(
        self, write: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """`write` must be safe to repeat."""
        self.stage_soon(write, *args, **kwargs)
        self.hurry()

    def stage_soon(
        self, write: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self.save_within(SOON_SECONDS)
        self._staged.append(lambda db: write(db, *args, **kwargs))

    def save_within(self, seconds: float) -> None:
        assert asyncio.current_task() is self._writer, "Only the conversation's loop may change it."
        self.save_at = min(time.time() + seconds, self.save_at or float("inf"))

    def hurry(self) -> None:
        """Commit with this step whatever would have waited."""
        if self.save_at:
            self.save_within(0)

    def post(self, reply: Reply, to: Address, key: str | None = None, **delivery: Any) -> None:
        """A `key` is posted once, however often it is given. `delivery` sets fields of the `Outgoing`."""
        if to.is_guest_of(self._key):  # Any other button would act on the channel's own conversation.
            reply = reply.changed(
                buttons=[
                    each for each in reply.buttons if " req-" in each.command or " --accept " in each.command
                ]
            )
        body, key = reply.scrubbed(self.scrub), key or uuid.uuid4().hex
        self.stage(outbox.add, Outgoing(key=key, conversation=self._key, address=to, reply=body, **delivery))
        self._has_replies = True

    def settle(self, message: InboxMessage, status: Status = Status.DONE) -> None:
        self.stage(inbox.settle, message.key, status)

    def mark(self, mark: Mark) -> None:
        self.stage_soon(conversations.add_mark, self._key, mark)

    def add_to_history(self, entry: HistoryEntry, files: EditedFiles | None = None) -> None:
        """A commit adds them all in one go. An edit comes with the `files` that know where it was made."""
        self.save_within(SOON_SECONDS)
        self._history.append(entry)
        self._files = files or self._files

    async def commit(self, save_record: Callable[[Connection], None]) -> bool:
        """Returns whether there were replies among the writes."""

        def write(db: Connection) -> None:
            intake.add(db, self._key, self._history, self.scrub)
            for each in self._staged:
                each(db)
            save_record(db)

        if self._files:  # It asks git, which neither the loop nor the store should wait for.
            self._history, self._files = await asyncio.to_thread(self._files.located, self._history), None
        await self.query(write)
        had_replies, self._has_replies = self._has_replies, False
        self._staged, self._history, self.save_at = [], [], None
        return had_replies

    async def query(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Waits for a store that is away. Raises `Superseded` once another worker has the conversation."""
        return await self.query_unless(lambda: False, lambda db: work(db, *args, **kwargs))

    async def query_unless(self, gives_up: Callable[[], bool], work: Callable[[Connection], T]) -> T:
        def guarded(db: Connection) -> T:
            if self.owner:
                conversations.check_owner(db, self._key, self.owner)
            return work(db)

        return await retry_while_store_down(lambda: self._store.run(guarded), gives_up)
