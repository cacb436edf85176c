"""Delivering the outbox: each piece once, in order, with the replies to commands first.

Each conversation has its own line, so one that is stuck holds up no other.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from headway.conversation.connector import AnyConnector, PlatformError, Refused, TryLater, Unclear
from headway.conversation.gateway.drafts import Drafts, piece_key
from headway.conversation.reply import Reply
from headway.conversation.tasks import Tasks, back_off, patiently
from headway.store import files, outbox
from headway.store.database import Store
from headway.store.records import Address, Outgoing

log = logging.getLogger(__name__)

# A piece that fails this often, while the platform shows that it is otherwise well, is given up.
MAX_FAILURES = 8


@dataclass
class Parcel:
    """A reply on its way."""

    outgoing: Outgoing
    reply: Reply
    pieces: list[object]
    unsure: bool  # The next piece may be there already, from an attempt whose outcome we never learned.
    draft: str | None = None
    failures: int = 0


class Courier:
    def __init__(
        self,
        store: Store,
        connector_for: Callable[[Address], AnyConnector | None],
        drafts: Drafts,
        scrub: Callable[[str], str],
    ) -> None:
        self._store = store
        self._connector_for = connector_for
        self._drafts = drafts
        self._scrub = scrub
        self._tasks = Tasks()
        self._lines: set[str] = set()
        self._nudged: set[str] = set()
        self._started_at = time.time()
        self.may_deliver = asyncio.Event()  # Cleared while another gateway might be delivering.
        self.may_deliver.set()

    def nudge(self, conversation: str) -> None:
        self._nudged.add(conversation)
        if conversation not in self._lines:
            self._lines.add(conversation)
            self._tasks.start(self._serve(conversation))

    async def stop(self, patience: float) -> None:
        await self._tasks.finish(patience)

    async def _serve(self, conversation: str) -> None:
        parcels: dict[str, Parcel] = {}
        delays = back_off(0.25, 30)
        try:
            while conversation in self._nudged:
                self._nudged.remove(conversation)
                # The choice is made afresh for each piece, so a command's reply can pass a long answer.
                while outgoing := await self._next(conversation):
                    if (connector := self._connector_for(outgoing.address)) is None:
                        return  # Another process serves that platform.
                    try:
                        await self._advance(connector, outgoing, parcels)
                        delays = back_off(0.25, 30)
                    except PlatformError as error:
                        log.warning("A reply to %s must wait: %s", conversation, error)
                        await asyncio.sleep((isinstance(error, TryLater) and error.seconds) or next(delays))
        finally:
            self._lines.remove(conversation)
            self._nudged.discard(conversation)

    async def _next(self, conversation: str) -> Outgoing | None:
        while await self.may_deliver.wait():
            outgoing = await patiently(lambda: self._store.run(outbox.next_pending, conversation))
            if self.may_deliver.is_set():
                break
        return outgoing

    async def _advance(self, connector: AnyConnector, outgoing: Outgoing, parcels: dict[str, Parcel]) -> None:
        sent, reference = outgoing.pieces_sent, None
        status: outbox.Delivery
        try:
            if outgoing.key not in parcels:
                parcels[outgoing.key] = await self._pack(connector, outgoing)
            parcel = parcels[outgoing.key]
            total = len(parcel.pieces) + bool(parcel.reply.file)
            if sent < total:
                reference = await self._send(connector, parcel, sent)
            sent += 1
            status = "sent" if sent >= total else "pending"
        except (TryLater, Unclear):
            raise
        except Exception as error:
            trace = not isinstance(error, Refused)
            log.error("A reply to %s cannot be delivered: %s", outgoing.conversation, error, exc_info=trace)
            status = "failed"
        await patiently(lambda: self._store.run(outbox.record, outgoing.key, sent, status, reference))
        if status != "pending":
            parcels.pop(outgoing.key, None)

    async def _pack(self, connector: AnyConnector, outgoing: Outgoing) -> Parcel:
        # Scrubbed again, because a worker does not have the chat tokens to look for.
        reply = Reply.model_validate(Reply.model_validate(outgoing.reply).scrubbed(self._scrub))
        draft = await self._drafts.close(outgoing.key)
        unsure = draft.unsure and not draft.reference if draft else outgoing.begun_at < self._started_at
        pieces = connector.render(reply, outgoing.address)
        return Parcel(outgoing, reply, pieces, unsure, draft.reference if draft else None)

    async def _send(self, connector: AnyConnector, parcel: Parcel, index: int) -> str | None:
        address, key = parcel.outgoing.address, piece_key(parcel.outgoing.key, index)
        is_file = index == len(parcel.pieces)
        reference = parcel.draft
        if parcel.unsure and reference is None:
            reference = await self._look_for(connector, parcel, index)
        try:
            if is_file and not reference:
                await self._upload(connector, parcel, key)
            elif not is_file:
                reference = await self._put(connector, parcel, address, index, reference, key)
        except Unclear as error:
            parcel.unsure = True
            parcel.failures += reference is None
            if parcel.failures >= MAX_FAILURES:
                raise Refused(f"it failed {MAX_FAILURES} times: {error}") from error
            raise
        parcel.unsure, parcel.draft, parcel.failures = False, None, 0
        return reference

    async def _look_for(self, connector: AnyConnector, parcel: Parcel, index: int) -> str | None:
        outgoing, key = parcel.outgoing, piece_key(parcel.outgoing.key, index)
        try:
            if index < len(parcel.pieces):
                found = await connector.find(outgoing.address, parcel.pieces[index], key, outgoing.begun_at)
                return None if found is None or await self._is_taken(outgoing, found) else found
            assert parcel.reply.file
            is_there = await connector.was_uploaded(
                outgoing.address, parcel.reply.file.name, outgoing.begun_at
            )
            return key if is_there else None
        except Refused as error:
            log.warning("Cannot check whether a reply arrived, so it may arrive twice: %s", error)
            return None

    async def _is_taken(self, outgoing: Outgoing, reference: str) -> bool:
        """A platform that keeps no keys finds by content, and an earlier reply may have said the same."""
        return await patiently(
            lambda: self._store.run(outbox.has_reference, outgoing.conversation, reference)
        )

    async def _put(
        self,
        connector: AnyConnector,
        parcel: Parcel,
        address: Address,
        index: int,
        reference: str | None,
        key: str,
    ) -> str | None:
        if reference:
            try:
                await connector.edit(address, reference, parcel.pieces[index], key)
                return reference
            except Refused:
                parcel.draft = None  # Someone deleted it.
        if parcel.reply.only_closes_draft:
            return None
        return await connector.post(address, parcel.pieces[index], key)

    async def _upload(self, connector: AnyConnector, parcel: Parcel, key: str) -> None:
        file = parcel.reply.file
        assert file
        content = await patiently(lambda: self._store.run(files.get, file.key))
        if content is None:
            raise Refused("its file is no longer stored")
        await connector.upload(parcel.outgoing.address, file.name, content, key)
