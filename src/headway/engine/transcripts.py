"""Claude Code's transcripts. A worker mirrors them in the store, so that another can resume them."""

import asyncio
from functools import partial
from pathlib import Path

from headway.agent import session_folders
from headway.context import Row
from headway.context.locating import find_transcript
from headway.context.mending import mend_file, new_parents
from headway.engine.live import LiveConversation
from headway.errors import HeadwayError
from headway.store import transcripts
from headway.store.records import Session


class TranscriptStore:
    """Its queries check the conversation's owner, so a worker that was superseded can add nothing."""

    def __init__(self, live: LiveConversation) -> None:
        self._services = live.services
        self._work = live.work
        self._is_mirrored = live.services.worker is not None
        self._find_file = partial(find_transcript, home=live.claude_home)

    async def mend(self, session: Session) -> bool:
        """Make a session whole enough to resume. Returns whether rows were missing."""
        if not self._is_mirrored:
            if (path := self._find_file(session.id)) is None:
                return False
            try:
                # A session that was imported since the start still lies in a shared folder.
                own = await asyncio.to_thread(session_folders.take_in, Path(path))
                return await asyncio.to_thread(mend_file, str(own), session.last_row)
            except OSError as error:
                raise HeadwayError(
                    f"Cannot check or mend the session's transcript: {error.strerror}."
                ) from error
        entries = await self.load({"session_id": session.id}) or []
        parents, has_gaps = new_parents(entries, session.last_row)
        for entry in entries:
            if entry.get("uuid") in parents:
                await self._work.query(
                    transcripts.replace, session.id, entry | {"parentUuid": parents[entry["uuid"]]}
                )
        return has_gaps and bool(entries)

    async def copy(self, session_id: str, new_id: str) -> None:
        """For a fork."""
        path = self._find_file(session_id)
        if self._is_mirrored:
            entries = await self.load({"session_id": session_id})
        else:
            entries = await asyncio.to_thread(transcripts.read_file, path) if path else None
        if not entries:
            raise HeadwayError("The session's transcript is gone, so it cannot be forked.")
        entries = [each | {"sessionId": new_id} if "sessionId" in each else each for each in entries]
        if self._is_mirrored:
            await self.append({"session_id": new_id}, entries)
        elif path:
            target = session_folders.folder_of(new_id, Path(path).parents[2]) / f"{new_id}.jsonl"
            await asyncio.to_thread(transcripts.write_file, target, entries)

    async def append(self, key: Row, entries: list[Row]) -> None:
        """A shutdown cannot cancel this, so it must not wait for a store that is away."""
        session_id, subpath = key["session_id"], key.get("subpath", "")
        await self._work.query_unless(
            lambda: self._services.is_closing, lambda db: transcripts.append(db, session_id, subpath, entries)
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
