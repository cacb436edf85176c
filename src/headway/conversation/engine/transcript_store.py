"""Keeping a copy of Claude Code's transcript in the store, so that another worker can resume it."""

import asyncio
from collections.abc import Callable

from headway.context.events import Row
from headway.conversation.engine.unit_of_work import UnitOfWork
from headway.store import transcripts


class TranscriptStore:
    """Its queries check the conversation's owner, so a worker that was superseded can add nothing."""

    def __init__(
        self, work: UnitOfWork, find_file: Callable[[str], str | None], is_closing: Callable[[], bool]
    ) -> None:
        self._work = work
        self._find_file = find_file
        self._is_closing = is_closing

    async def append(self, key: Row, entries: list[Row]) -> None:
        """A shutdown cannot cancel this, so it must not wait for a store that is away."""
        session_id, subpath = key["session_id"], key.get("subpath", "")
        await self._work.query_unless(
            self._is_closing, lambda db: transcripts.append(db, session_id, subpath, entries)
        )

    async def load(self, key: Row) -> list[Row] | None:
        session_id, subpath = key["session_id"], key.get("subpath", "")
        entries = await self._work.query(transcripts.load, session_id, subpath)
        if entries or subpath:
            return entries or None
        # A session from before the move to a database. Only what it adds next would be mirrored.
        if path := self._find_file(session_id):
            await self.append(key, entries := await asyncio.to_thread(transcripts.read_file, path))
        return entries or None
