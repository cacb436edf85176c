"""Choosing the earlier messages that the agent is shown, so that it sees what the people see.

Bots and people who are not permitted are quoted only as a thread's root, or where a permitted person replies
to them or forwards them.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from headway.chat.table import parse
from headway.config.settings import Agent
from headway.context.entries import ERASED
from headway.gateway.connector import AnyConnector, Incoming, PlatformError
from headway.gateway.routing import Venue, is_permitted
from headway.store import erasing, inbox
from headway.store.database import Store
from headway.store.records import (
    Address,
    Conversation,
    InboxMessage,
    LookBack,
    Quote,
    Quoted,
    Session,
    Status,
    message_key,
)
from headway.tasks import logging_faults, retry_while_store_down

log = logging.getLogger(__name__)

FETCH_SECONDS = 5
REPLIES_READ = 200  # Many of a thread's replies are the bot's own, and those are left out.
NEWEST_READ = 20
QUOTE_CHARACTERS = 10_000
NEWEST_CHARACTERS = 2000  # Each of up to a hundred quotes may bring one.
EARLIER_CHARACTERS = 30_000  # For all of them together.
HAS_RUN = (Status.RUNNING, Status.DONE, Status.INTERRUPTED)


def look_back_for(
    venue: Venue, message: InboxMessage, record: Conversation | None, session: Session | None
) -> LookBack | None:
    thread = message.address.thread
    is_fresh = record is None or session is None or record.expires_at < time.time()
    seen = session.seen_until.get(thread or "") if session and not is_fresh else None
    is_reply = thread not in (None, message.platform_id)
    if is_reply:
        limit = venue.thread_messages
    else:  # In auto mode, a live session was sent all that was written here.
        limit = venue.context_messages if is_fresh or venue.mode != "auto" else 0
    with_root = is_reply and seen is None
    if not (limit or with_root):
        return None
    after = max(seen or 0, record.reset_at if record else 0)
    return LookBack(
        limit=limit, before=message.platform_id, after=after, with_root=with_root, is_fresh=is_fresh
    )


async def fetch(
    store: Store, connector: AnyConnector, agent: Agent, address: Address, wanted: LookBack
) -> Quoted:
    """A failure is part of the result, so that the agent knows what it lacks."""
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            return await _fetch(store, connector, agent, address, wanted)
    except TimeoutError:
        problem = f"there was no answer in {FETCH_SECONDS} seconds"
    except PlatformError as error:
        problem = str(error)
    except Exception as error:
        log.exception("Reading earlier messages failed")
        problem = f"a fault in Headway ({type(error).__name__})"
    log.warning("No earlier messages from %s channel %s: %s", address.platform, address.channel, problem)
    return Quoted(problem=problem)


async def with_newest_replies(
    store: Store, connector: AnyConnector, agent: Agent, address: Address, quotes: list[Quote]
) -> list[Quote]:
    """A reply may reverse the message above it. If none can be read, the quote still says there are some."""

    async def followed(quote: Quote) -> list[Quote]:
        if quote.has_replies and quote.platform_id not in (None, address.thread):
            thread = address.changed(thread=quote.platform_id)
            with logging_faults("Reading a quoted message's replies"), suppress(PlatformError, TimeoutError):
                async with asyncio.timeout(FETCH_SECONDS):
                    replies = await connector.history(thread, None, 0, NEWEST_READ)
                    for newest in (await _quotable(store, agent, address, replies, is_fresh=True))[-1:]:
                        found = await _quotes(connector, newest, is_root=False, limit=NEWEST_CHARACTERS)
                        return [quote, *(each.changed(newest_reply_to=quote.platform_id) for each in found)]
        return [quote]

    return [each for group in await asyncio.gather(*map(followed, quotes)) for each in group]


async def without_forgotten(store: Store, address: Address, quoted: Quoted) -> Quoted:
    """Blanks the quotes that Headway was told to forget, since the platform still has them."""
    if not quoted.quotes:
        return quoted
    was_forgotten = await retry_while_store_down(lambda: store.run(erasing.was_forgotten, address.channel_id))
    erased = {"text": ERASED, "attachments": []}
    kept = [each.changed(**erased) if was_forgotten(each.text, each.at) else each for each in quoted.quotes]
    return quoted.changed(quotes=kept)


def bounded(quote: Quote, limit: int = QUOTE_CHARACTERS) -> Quote:
    """JSON can also carry half of a surrogate pair, which nothing downstream can encode."""
    text = quote.text.encode(errors="replace").decode()
    if (surplus := len(text) - limit) > 0:
        text = f"{text[:limit]}… [{surplus:,} more characters are left out]"
    return quote.changed(text=text)


async def _fetch(
    store: Store, connector: AnyConnector, agent: Agent, address: Address, wanted: LookBack
) -> Quoted:
    is_thread = address.thread not in (None, wanted.before) or wanted.with_root  # Else it begins a thread.
    place, to_read = (address, REPLIES_READ) if is_thread else (address.changed(thread=None), wanted.limit)
    root = await connector.root(address) if wanted.with_root else None
    written = await connector.history(place, wanted.before, wanted.after, to_read) if wanted.limit else []
    written = [each for each in written if each.sent_at > wanted.after]
    earlier = await _quotable(store, agent, address, written, wanted.is_fresh)
    quotes: list[Quote] = []
    has_more = len(written) == to_read or len(earlier) > wanted.limit
    for each in reversed(earlier[-wanted.limit :]):
        found = await _quotes(connector, each, is_root=False)
        if quotes and sum(len(quote.text) for quote in (*found, *quotes)) > EARLIER_CHARACTERS:
            has_more = True
            break
        quotes[:0] = found
    if root:  # With no limit, its replies are left out, and the agent is told that there are some.
        quotes[:0] = await _quotes(connector, replace(root, has_replies=not wanted.limit), is_root=True)
    return Quoted(quotes=quotes, has_more=has_more and is_thread)


async def _quotable(
    store: Store, agent: Agent, address: Address, written: list[Incoming], is_fresh: bool
) -> list[Incoming]:
    statuses = await store.run(inbox.statuses, [message_key(address, each.id) for each in written])

    def is_news(each: Incoming) -> bool:
        """What waits in the inbox gets a turn of its own, and what was dropped must stay dropped."""
        status = statuses.get(message_key(address, each.id))
        return status is None or (is_fresh and status in HAS_RUN)

    return [
        each
        for each in written
        if is_permitted(agent, address.platform, each) and parse(each.text) is None and is_news(each)
    ]


async def _quotes(
    connector: AnyConnector, message: Incoming, is_root: bool, limit: int = QUOTE_CHARACTERS
) -> list[Quote]:
    """The message, and what it forwards or replies to. Those get its time, so that they stay beside it."""
    own = Quote(
        relation="root" if is_root else "earlier",
        speaker=message.author_name or await connector.fetch_name(message.author),
        text=message.text,
        at=message.sent_at,
        platform_id=message.id,
        is_bot=message.is_bot,
        has_replies=message.has_replies,
        attachments=message.attachments,
    )
    inner = [
        each.changed(
            relation=own.relation,
            at=own.at,
            platform_id=None,
            speaker=f"{each.speaker}, {each.relation} by {own.speaker}",
        )
        for each in message.quotes
    ]
    return [bounded(each, limit) for each in (own, *inner) if inner or each.text or each.attachments]
