"""Delivering the outbox: each piece once, in order, with the replies to commands first.

Each conversation has its own line, so one that is stuck holds up no other.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from headway.chat import requests
from headway.gateway import long_answers, own_threads
from headway.gateway.connector import AnyConnector, PlatformError, Refused, TryLater, Unclear
from headway.gateway.drafts import Drafts, piece_key
from headway.gateway.long_answers import Posts
from headway.replies.reply import Mention, Reply, Section
from headway.status.notices import READ_EMOJI
from headway.store import drafts, files, outbox
from headway.store.database import Store
from headway.store.records import Address, Outgoing, reply_from
from headway.tasks import Tasks, back_off, retry_while_store_down

log = logging.getLogger(__name__)

# A piece that fails this often, while the platform shows that it is otherwise well, is given up.
MAX_FAILURES = 8
REQUEST_POST_SECONDS = 0.5
NOTHING = Posts([], [])


@dataclass
class Delivery:
    """A reply on its way."""

    outgoing: Outgoing
    reply: Reply
    posts: Posts
    unsure: bool = (
        False  # The next piece may be there already, from an attempt whose outcome we never learned.
    )
    draft: str | None = None
    is_new_post: bool = False
    had_draft: bool = False
    failures: int = 0

    @property
    def pieces(self) -> list[object]:
        return self.posts.pieces

    @property
    def file_name(self) -> str | None:
        """The name of the file that is sent after the pieces."""
        if self.posts.left_out:
            return long_answers.FILE_NAME
        return self.reply.file.name if self.reply.file else None

    @property
    def total(self) -> int:
        return len(self.pieces) + bool(self.file_name)

    def key(self, index: int) -> str:
        """A first piece has its draft's key, unless it must be a new post."""
        return piece_key(self.outgoing.key + ("/new" if self.is_new_post else ""), index)


class OutboxSender:
    def __init__(
        self,
        store: Store,
        connector_for: Callable[[Address], AnyConnector | None],
        drafts: Drafts,
        scrub: Callable[[str], str],
        wake: Callable[[str], None],
        look_back: Callable[[AnyConnector, Outgoing], Awaitable[None]],
    ) -> None:
        self._look_back = look_back
        self._wake = wake
        self._store = store
        self._connector_for = connector_for
        self._drafts = drafts
        self._scrub = scrub
        self._tasks = Tasks()
        self._lines: set[str] = set()
        self._nudged: set[str] = set()
        self._posting_requests: set[asyncio.Future[None]] = set()
        self._started_at = time.time()
        self.may_deliver = asyncio.Event()  # Cleared while another gateway might be delivering.
        self.may_deliver.set()

    def nudge(self, conversation: str) -> None:
        self._nudged.add(conversation)
        if conversation not in self._lines:
            self._lines.add(conversation)
            self._tasks.start(self._serve(conversation))

    async def requests_posted(self) -> None:
        """Waits for requests that are being posted. People can answer one before its post returns."""
        if self._posting_requests:
            await asyncio.wait(self._posting_requests, timeout=REQUEST_POST_SECONDS)

    @contextmanager
    def _noting_requests(self, outgoing: Outgoing) -> Iterator[None]:
        posted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if outgoing.key.startswith(requests.TOKEN_PREFIX):
            self._posting_requests.add(posted)
        try:
            yield
        finally:
            self._posting_requests.discard(posted)
            posted.set_result(None)

    async def stop(self, patience: float) -> None:
        await self._tasks.finish(patience)

    async def _serve(self, conversation: str) -> None:
        deliveries: dict[str, Delivery] = {}
        delays = back_off(0.25, 30)
        try:
            while conversation in self._nudged:
                self._nudged.remove(conversation)
                # The choice is made afresh for each piece, so a command's reply can pass a long answer.
                while outgoing := await self._next(conversation):
                    if (connector := self._connector_for(outgoing.address)) is None:
                        return  # Another process serves that platform.
                    try:
                        with self._noting_requests(outgoing):
                            await self._advance(connector, outgoing, deliveries)
                        delays = back_off(0.25, 30)
                    except PlatformError as error:
                        log.warning("A reply to %s must wait: %s", conversation, error)
                        await asyncio.sleep((isinstance(error, TryLater) and error.seconds) or next(delays))
        finally:
            self._lines.remove(conversation)
            self._nudged.discard(conversation)

    async def _next(self, conversation: str) -> Outgoing | None:
        while await self.may_deliver.wait():
            outgoing = await retry_while_store_down(
                lambda: self._store.run(outbox.next_pending, conversation)
            )
            if self.may_deliver.is_set():
                break
        return outgoing

    async def _advance(
        self, connector: AnyConnector, outgoing: Outgoing, deliveries: dict[str, Delivery]
    ) -> None:
        sent, reference = outgoing.pieces_sent, None
        status: outbox.Outcome
        try:
            if outgoing.key not in deliveries:
                deliveries[outgoing.key] = await self._begin(connector, outgoing)
            delivery = deliveries[outgoing.key]
            if sent < delivery.total:
                reference = await self._send(connector, delivery, sent)
            sent += 1
            status = "sent" if sent >= delivery.total else "pending"
        except (TryLater, Unclear):
            raise
        except Exception as error:
            trace = not isinstance(error, Refused)
            log.error("A reply to %s cannot be delivered: %s", outgoing.conversation, error, exc_info=trace)
            status = "failed"

        thread = await own_threads.thread_under(connector, outgoing, reference)
        link = connector.link_to_thread(thread) if thread else None
        announcement = own_threads.announcement(outgoing, link)

        def record(db: Connection) -> None:
            own_threads.claim(db, outgoing, thread, link)
            if announcement:
                outbox.add(db, announcement)
            outbox.record(db, outgoing.key, sent, status, reference)
            if outgoing.key in deliveries and deliveries[outgoing.key].had_draft:
                drafts.remove(db, outgoing.conversation, outgoing.key)

        await retry_while_store_down(lambda: self._store.run(record))
        if announcement:
            self.nudge(announcement.conversation)
        if outgoing.follow_up or outgoing.look_back:
            self._wake(outgoing.conversation)
        if status != "pending":
            deliveries.pop(outgoing.key, None)

    async def _begin(self, connector: AnyConnector, outgoing: Outgoing) -> Delivery:
        # Scrubbed again, because a worker does not have the chat tokens to look for.
        reply = reply_from(reply_from(outgoing.reply).scrubbed(self._scrub))
        if outgoing.look_back:
            await self._look_back(connector, outgoing)
            return Delivery(outgoing, reply, NOTHING)
        if outgoing.replaces:
            return await self._begin_revision(connector, outgoing, reply.changed(file=None))
        if outgoing.reacts_to:
            with suppress(Refused):
                await connector.react(outgoing.address, outgoing.reacts_to, READ_EMOJI)
                return Delivery(outgoing, reply, NOTHING)
        draft, address = await self._drafts.close(connector, outgoing), outgoing.address
        is_from_before = outgoing.begun_at < self._started_at
        unsure = is_from_before or bool(draft and draft.unsure and not draft.reference)
        reference = draft.reference if draft and not outgoing.pieces_sent else None
        mention = outgoing.mention if connector.is_shared else None
        if mention:
            reply = reply.changed(sections=[Section(lines=[[Mention(user=mention)]]), *reply.sections])
            if reference:
                with suppress(PlatformError):
                    await connector.delete(address, reference)
            reference = None
        posts = long_answers.posts_of(connector, reply, address)
        if posts.left_out and outgoing.pieces_sent > len(posts.pieces):
            posts = long_answers.without_the_file(connector, posts, address, "it was refused")
        return Delivery(outgoing, reply, posts, unsure, reference, bool(mention), draft is not None)

    async def _begin_revision(self, connector: AnyConnector, outgoing: Outgoing, reply: Reply) -> Delivery:
        """Only the footer and the buttons change, and those are in the earlier reply's last message."""
        found = await retry_while_store_down(lambda: self._store.run(outbox.get, outgoing.replaces or ""))
        if found is None or not connector.can_revise:
            return Delivery(outgoing, reply, NOTHING)
        earlier, reference = found
        before = long_answers.posts_of(connector, reply_from(earlier.reply), earlier.address)
        pieces = long_answers.posts_of(connector, reply, outgoing.address).pieces[len(before.pieces) - 1 :]
        ending = connector.render(Reply(footer=reply.footer, buttons=reply.buttons), outgoing.address)
        return Delivery(outgoing, reply, Posts(pieces or ending, []), draft=reference)

    async def _send(self, connector: AnyConnector, delivery: Delivery, index: int) -> str | None:
        address, key = delivery.outgoing.address, delivery.key(index)
        is_file = index == len(delivery.pieces)
        reference = delivery.draft
        if delivery.unsure and reference is None:
            reference = await self._look_for(connector, delivery, index)
        try:
            if is_file and not reference:
                await self._upload(connector, delivery, key)
            elif not is_file:
                reference = await self._put(connector, delivery, address, index, reference, key)
        except Unclear as error:
            delivery.unsure = True
            delivery.failures += reference is None
            if delivery.failures >= MAX_FAILURES:
                raise Refused(f"it failed {MAX_FAILURES} times: {error}") from error
            raise
        except Refused as error:
            if not (is_file and delivery.posts.left_out):
                raise
            delivery.posts = long_answers.without_the_file(connector, delivery.posts, address, str(error))
            return await self._send(connector, delivery, index)
        delivery.unsure, delivery.draft, delivery.failures = False, None, 0
        return None if is_file else reference

    async def _look_for(self, connector: AnyConnector, delivery: Delivery, index: int) -> str | None:
        outgoing, key = delivery.outgoing, delivery.key(index)
        try:
            if index < len(delivery.pieces):
                found = await connector.find(outgoing.address, delivery.pieces[index], key, outgoing.begun_at)
                return None if found is None or await self._is_taken(outgoing, found) else found
            is_there = await connector.was_uploaded(
                outgoing.address, delivery.file_name or "", outgoing.begun_at
            )
            return key if is_there else None
        except Refused as error:
            log.warning("Cannot check whether a reply arrived, so it may arrive twice: %s", error)
            return None

    async def _is_taken(self, outgoing: Outgoing, reference: str) -> bool:
        """Whether the message is an earlier reply's. A search by content finds any with the same words."""
        return await retry_while_store_down(
            lambda: self._store.run(outbox.has_reference, outgoing.conversation, reference)
        )

    async def _put(
        self,
        connector: AnyConnector,
        delivery: Delivery,
        address: Address,
        index: int,
        reference: str | None,
        key: str,
    ) -> str | None:
        if reference:
            try:
                await connector.edit(address, reference, delivery.pieces[index], key)
                return reference
            except Refused:
                delivery.draft = None  # Someone deleted it.
        if delivery.reply.only_closes_draft:
            return None
        return await connector.post(address, delivery.pieces[index], key)

    async def _upload(self, connector: AnyConnector, delivery: Delivery, key: str) -> None:
        name, file = delivery.file_name or "", delivery.reply.file
        content: bytes | None = delivery.reply.markdown.encode()
        if file:
            content = await retry_while_store_down(lambda: self._store.run(files.get, file.key))
        if content is None:
            raise Refused("its file is no longer stored")
        await connector.upload(delivery.outgoing.address, name, content, key)
