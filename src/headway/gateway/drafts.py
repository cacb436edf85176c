"""Showing a long turn's progress by editing one message, within the connection's edit budget."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from headway.gateway.connector import AnyConnector, PlatformError, Refused, TryLater
from headway.replies.reply import Reply, recent
from headway.store import drafts, outbox
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Outgoing
from headway.store.signals import Progress, StoredDraft
from headway.tasks import Tasks, back_off, retry_while_store_down

FORGET_SECONDS = 86400


@dataclass
class ShownDraft:
    progress: Progress
    reference: str | None = None
    unsure: bool = False  # It may have been posted without our learning where.
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None


class Drafts:
    def __init__(self, store: Store, tasks: Tasks, scrub: Callable[[str], str]) -> None:
        self._store = store
        self._tasks = tasks
        self._scrub = scrub
        self._open: dict[str, ShownDraft] = {}
        self._closed: deque[str] = deque(maxlen=256)  # Progress from a worker can arrive after its reply.
        self._budgets: defaultdict[AnyConnector, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._next_edit: defaultdict[AnyConnector, float] = defaultdict(float)
        self._started_at = time.time()

    def show(self, connector: AnyConnector, progress: Progress) -> None:
        if progress.key in self._closed:
            return
        if progress.key not in self._open:
            recent = time.time() - FORGET_SECONDS
            self._open = {key: each for key, each in self._open.items() if each.progress.begun_at > recent}
        draft = self._open.setdefault(
            progress.key, ShownDraft(progress, unsure=progress.begun_at < self._started_at)
        )
        draft.progress = progress
        if draft.task is None or draft.task.done():
            draft.task = self._tasks.start(self._keep_current(connector, draft))

    async def close(self, connector: AnyConnector, reply: Outgoing) -> ShownDraft | None:
        """Stop editing. A post that is under way finishes first, so that its message is not orphaned."""
        if reply.key not in self._closed:
            self._closed.append(reply.key)
        if (draft := self._open.get(reply.key)) and draft.task:
            async with draft.sending:
                draft.task.cancel()
        if reply.begun_at < self._started_at and not (draft and draft.reference):
            draft = await self._from_before(connector, reply.conversation, reply.key) or draft
        self._open.pop(reply.key, None)
        return draft

    async def _from_before(self, connector: AnyConnector, conversation: str, key: str) -> ShownDraft | None:
        """A draft that the previous gateway stored."""
        with suppress(StoreUnavailable):
            if body := await self._store.run(drafts.get, conversation, key):
                stored = StoredDraft.model_validate(body)
                draft = ShownDraft(stored.progress, stored.reference, unsure=True)
                with suppress(Refused):
                    draft.reference = draft.reference or await self._find(connector, stored.progress)
                return draft
        return None

    async def _keep_current(self, connector: AnyConnector, draft: ShownDraft) -> None:
        if draft.reference is None:
            await asyncio.sleep(draft.progress.begun_at + connector.draft_delay - time.time())
            await self._await_earlier_replies(draft.progress.conversation)
        shown = None
        with suppress(Refused):
            while shown is not draft.progress:
                await self._await_budget(connector)
                async with draft.sending:
                    progress = draft.progress
                    try:
                        await self._send(connector, draft, progress)
                        shown = progress
                    except Refused:
                        raise
                    except PlatformError as error:
                        pause = error.seconds if isinstance(error, TryLater) else None
                        self._next_edit[connector] = time.monotonic() + (pause or 5)

    async def _await_earlier_replies(self, conversation: str) -> None:
        """A draft takes its answer's place in the channel, so it must not pass what is in the outbox."""
        delays = back_off(0.05, 1)
        while await retry_while_store_down(lambda: self._store.run(outbox.next_pending, conversation)):
            await asyncio.sleep(next(delays))

    async def _await_budget(self, connector: AnyConnector) -> None:
        async with self._budgets[connector]:
            while (wait := self._next_edit[connector] - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next_edit[connector] = time.monotonic() + connector.edit_interval

    async def _send(self, connector: AnyConnector, draft: ShownDraft, progress: Progress) -> None:
        piece, key = self._piece(connector, progress), piece_key(progress.key, 0)
        if draft.reference is None and draft.unsure:
            earlier = await self._from_before(connector, progress.conversation, progress.key)
            draft.reference = earlier.reference if earlier else await self._find(connector, progress)
        await self._remember(connector, progress, draft.reference)
        if draft.reference is None:
            draft.unsure = True
            draft.reference = await connector.post(progress.address, piece, key)
            await self._remember(connector, progress, draft.reference)
        else:
            await connector.edit(progress.address, draft.reference, piece, key)

    def _piece(self, connector: AnyConnector, progress: Progress) -> object:
        """The newest part. It is posted as the answer's first piece, which later takes its place."""
        footer = self._scrub(progress.activity or "✍️ Writing…")
        reply = Reply(markdown=self._scrub(progress.text), footer=footer, is_draft=True)
        return connector.render(reply, progress.address)[-1]

    async def _find(self, connector: AnyConnector, progress: Progress) -> str | None:
        piece, key = self._piece(connector, progress), piece_key(progress.key, 0)
        return await connector.find(progress.address, piece, key, progress.begun_at)

    async def _remember(self, connector: AnyConnector, progress: Progress, reference: str | None) -> None:
        if connector.can_revise:  # A terminal's draft ends with the process.
            shown = progress.changed(text=recent(self._scrub(progress.text)))
            body = StoredDraft(progress=shown, reference=reference).to_json()
            with suppress(StoreUnavailable):
                await self._store.run(drafts.put, progress.conversation, progress.key, body)


def piece_key(key: str, index: int) -> str:
    return f"{key}#{index}"
