"""Putting a message in the inbox, or refusing it at a stated limit. One transaction."""

import re
import time
from collections.abc import Callable
from decimal import Decimal

from sqlalchemy import Connection

from headway.chat.table import Order, command_of, needs_session, parse
from headway.gateway import own_threads, quoting
from headway.gateway.connector import AnyConnector, Incoming, Receipt
from headway.gateway.routing import Route
from headway.replies.reply import Reply, say
from headway.status import notices
from headway.store import conversations, inbox, outbox
from headway.store.records import (
    Conversation,
    InboxMessage,
    MessageKind,
    OpenRequest,
    Outgoing,
    Quoted,
    Status,
    message_key,
)

MAX_CHARACTERS = 100_000
MAX_WAITING = 100
FLOOD_NOTICE_SECONDS = 10
DOUBLE_CLICK_SECONDS = 2
CLOCK_SKEW_SECONDS = 2
COUNTING_ID = re.compile(r"\d{10,20}(\.\d+)?")


def as_message(connector: AnyConnector, incoming: Incoming, route: Route) -> InboxMessage:
    message = InboxMessage(
        key=message_key(route.address, incoming.id),
        conversation=route.conversation,
        kind=MessageKind.PROMPT,
        address=route.address,
        text=route.text,
        author=incoming.author,
        platform_id=incoming.id if incoming.is_typed else None,
        link=connector.link_to(incoming) if incoming.is_typed else None,
        is_click=incoming.is_click,
        attachments=incoming.attachments,
        quoted=Quoted(quotes=list(map(quoting.bounded, incoming.quotes))),
        bot_name=connector.bot_name,
        connected_since=connector.connected_since,
        sent_at=incoming.sent_at,
    )
    if connector.is_shared:
        message.author_name = incoming.author_name or connector.known_name(incoming.author)
    match parse(route.text), command_of(route.text):
        case None, _:
            pass
        case ("steer" | "later" as timing, text), _:
            is_empty = not (text or incoming.attachments or incoming.quotes)
            message.kind = MessageKind.COMMAND if is_empty else MessageKind.PROMPT
            message.timing, message.text = timing, route.text if is_empty else text
        case ("run", text), _:
            message.kind = MessageKind.PROMPT if text else MessageKind.COMMAND
            if text:
                message.text = f"/{text.lstrip('/')}"
                message.timing = "later"
                message.is_repository_command = True
        case (name, text), command if command and command.order is Order.TURN:
            message.kind, message.text = MessageKind(name), text
        case _:
            message.kind = MessageKind.COMMAND
    lacks_name = connector.is_shared and message.author_name is None
    if message.kind is MessageKind.PROMPT and (message.attachments or lacks_name):
        message.status = Status.PREPARING
    if lacks_name and (command := command_of(route.text)) and command.name == "pin":
        message.status = Status.PREPARING  # A pin is stored with its author's name.
    return message


def admit(
    db: Connection, route: Route, message: InboxMessage, scrub: Callable[[str], str], begun_at: float | None
) -> Receipt:
    """Changes `message` to what was stored."""
    route = own_threads.redirected(db, route)
    message.conversation, message.lacks_thread = route.conversation, route.lacks_thread
    loaded = conversations.load(db, route.conversation)
    record = loaded[0] if loaded else None
    if record and (request := record.open_request) and _replies_to(db, request, message):
        if begun_at is None or begun_at >= request.shown_at:
            message.replies_to = request.token
        else:
            message.is_too_early = request.is_question and message.kind is MessageKind.PROMPT
    if not is_heard(db, route, message):
        is_question = record and record.open_request and record.open_request.is_question
        if not message.replies_to or not (is_question or route.venue.follows_threads):
            return Receipt.IGNORED
        # With files, it goes on to the agent like any prompt, so that they are not lost.
        message.kind = MessageKind.PROMPT if message.attachments else MessageKind.OVERHEARD
    if message.is_click and _was_just_clicked(db, message):
        return Receipt.DUPLICATE
    if record is None:
        begin_conversation(db, route)
    if message.kind is MessageKind.PROMPT and message.platform_id and not message.is_repository_command:
        message.look_back = quoting.look_back_for(route.venue, message, record, loaded[1] if loaded else None)
        if message.look_back or message.quoted.quotes:
            message.status = Status.PREPARING
    if refusal := _refusal(db, route, message):
        message.text, message.status = message.text[:MAX_CHARACTERS], Status.DONE
    if not inbox.add(db, message):
        return Receipt.DUPLICATE
    if notice := refusal or remark_on(message):
        key, body = notice[0], notice[1].scrubbed(scrub)
        outbox.add(
            db,
            Outgoing(
                key=key, conversation=route.conversation, address=route.address, reply=body, urgent=True
            ),
        )
    return Receipt.STORED


def is_heard(db: Connection, route: Route, message: InboxMessage) -> bool:
    thread = route.address.thread if route.venue.follows_threads else None
    return route.is_called or bool(
        thread and inbox.was_asked_in(db, route.conversation, thread, message.sent_at)
    )


def begin_conversation(db: Connection, route: Route) -> None:
    first = Conversation(id=route.conversation, address=route.address.public(), title=route.venue.title)
    conversations.ensure(db, first)


def remark_on(message: InboxMessage) -> tuple[str, Reply] | None:
    if message.is_too_early:
        return f"{message.key}/early", notices.too_early(message)
    if message.attachments and message.kind is not MessageKind.PROMPT:
        return f"{message.key}/files", notices.files_not_taken([each.name for each in message.attachments])
    is_slash_command = message.platform_id is None  # Nobody else saw it.
    if is_slash_command and message.kind is MessageKind.PROMPT:
        return f"{message.key}/echo", say(f"💬 {message.author_name or message.author}: {message.text}")
    return None


def _replies_to(db: Connection, request: OpenRequest, message: InboxMessage) -> bool:
    """It must be written once the request was on show.

    A plain message must also be from one of its people, and in the same place or in a thread under it.
    """
    _, reference = outbox.get(db, request.token) or (None, None)
    if reference is None or not _was_written_after(message, reference, request.shown_at):
        return False
    if message.kind is MessageKind.COMMAND:
        return True
    is_plain = message.kind is MessageKind.PROMPT and not message.timing
    is_there = message.address.thread in (request.address.thread, reference)
    return is_plain and is_there and message.author in request.people


def _was_written_after(message: InboxMessage, reference: str, posted_at: float) -> bool:
    """Slack's and Discord's ids count up with time, which spares a comparison of two clocks."""
    if message.platform_id and all(map(COUNTING_ID.fullmatch, (reference, message.platform_id))):
        return Decimal(message.platform_id) > Decimal(reference)
    return message.sent_at >= posted_at - CLOCK_SKEW_SECONDS


def _was_just_clicked(db: Connection, message: InboxMessage) -> bool:
    recent = inbox.received_since(db, message.received_at - DOUBLE_CLICK_SECONDS, message.conversation)
    own = [each for each in recent if each.author == message.author]
    latest = max(own, key=lambda each: each.received_at, default=None)
    return latest is not None and latest.is_click and latest.as_typed == message.as_typed


def _refusal(db: Connection, route: Route, message: InboxMessage) -> tuple[str, Reply] | None:
    command = command_of(route.text)
    if route.lacks_thread and needs_session(route.text):
        return f"{message.key}/refused", say(
            "❌ Each thread here has its own session. Send that in the thread."
        )
    if message.is_in_private_thread and command and command.name == "fork":
        return f"{message.key}/refused", say(
            "❌ A fork opens a thread that the whole channel can read, so a private thread cannot be forked."
        )
    if len(message.text) > MAX_CHARACTERS:
        reason = f"it has {len(message.text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        return f"{message.key}/refused", say(f"❌ That message was not run: {reason}. Attach it as a file.")
    if inbox.count_open(db, message.conversation, message.kind is MessageKind.COMMAND) >= MAX_WAITING:
        # One notice for each stretch of a flood, or the refusals would be a flood of their own.
        key = f"{message.conversation}/flood/{int(time.time() // FLOOD_NOTICE_SECONDS)}"
        refused = f"{notices.quoted(message)} was not run, nor is any other message until there is room"
        return key, say(f"❌ {MAX_WAITING} messages are already waiting here, which is the limit. {refused}.")
    return None
