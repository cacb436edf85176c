"""Putting a message in the inbox, or refusing it at a stated limit. One transaction."""

import time
from collections.abc import Callable

from sqlalchemy import Connection

from headway.conversation import notices
from headway.conversation.commands.table import WITHOUT_A_SESSION, command_of
from headway.conversation.connector import Receipt
from headway.conversation.gateway.routing import Route
from headway.conversation.reply import Reply, say
from headway.store import conversations, inbox, outbox
from headway.store.records import Conversation, Kind, Message, Outgoing, Status

MAX_CHARACTERS = 100_000
MAX_WAITING = 100
FLOOD_NOTICE_SECONDS = 10


def admit(db: Connection, route: Route, message: Message, scrub: Callable[[str], str]) -> Receipt:
    """Sets `message.status` to what was stored."""
    if route.only_if_following and not inbox.was_asked_in(db, route.conversation, route.address.thread or ""):
        return Receipt.IGNORED
    expires_at = conversations.expiry(db, route.conversation)
    if expires_at is None:
        first = Conversation(id=route.conversation, address=route.address.public(), title=route.venue.title)
        conversations.ensure(db, first)
    if message.kind is Kind.PROMPT and (expires_at or 0) < time.time() and route.venue.context_messages:
        message.history_wanted, message.status = route.venue.context_messages, Status.PREPARING
    refusal = _refusal(db, route, message)
    if refusal:
        message.text, message.status = message.text[:MAX_CHARACTERS], Status.DONE
    if not inbox.add(db, message):
        return Receipt.DUPLICATE
    if refusal:
        key, reply = refusal
        body = reply.scrubbed(scrub)
        outbox.add(
            db,
            Outgoing(
                key=key, conversation=route.conversation, address=route.address, reply=body, urgent=True
            ),
        )
    return Receipt.STORED


def _refusal(db: Connection, route: Route, message: Message) -> tuple[str, Reply] | None:
    command = command_of(message.as_typed)
    if route.lacks_thread and command and command.name not in WITHOUT_A_SESSION:
        return f"{message.key}/refused", say(
            "❌ Each thread here has its own session. Send that in the thread."
        )
    if len(message.text) > MAX_CHARACTERS:
        reason = f"it has {len(message.text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        return f"{message.key}/refused", say(f"❌ That message was not run: {reason}. Attach it as a file.")
    if inbox.count_open(db, message.conversation, message.kind is Kind.COMMAND) >= MAX_WAITING:
        # One notice for each stretch of a flood, or the refusals would be a flood of their own.
        key = f"{message.conversation}/flood/{int(time.time() // FLOOD_NOTICE_SECONDS)}"
        refused = f"{notices.quoted(message)} was not run, nor is any other message until there is room"
        return key, say(f"❌ {MAX_WAITING} messages are already waiting here, which is the limit. {refused}.")
    return None
