"""Conversations that speak at the top of a channel which is not their own: forks, and unattended runs.

The threads under their posts belong to them, and so do the answers to their requests.
"""

import asyncio
import json
from dataclasses import replace

from sqlalchemy import Connection

from headway.chat.table import parse
from headway.gateway.connector import AnyConnector, PlatformError, Refused
from headway.gateway.routing import Route
from headway.replies.reply import THREAD_URL, say
from headway.store import conversations, inbox, outbox, threads
from headway.store.records import Address, Outgoing
from headway.tasks import back_off

ANSWERS = ("allow", "deny", "answer")
NO_THREAD = (
    "❌ No thread could be opened here, so the fork cannot be used. `headway worktrees` lists its files."
)


async def thread_under(connector: AnyConnector, outgoing: Outgoing, reference: str | None) -> Address | None:
    """For a piece that has just been posted. None if no thread of its own comes of it."""
    address, delays = outgoing.address.public(), back_off(0.25, 30)
    if not connector.is_shared:
        return address if outgoing.follow_up else None
    if reference is None or not address.is_guest_of(outgoing.conversation):
        return None
    while outgoing.opens_thread:
        try:
            return await connector.open_thread(address, reference, outgoing.opens_thread)
        except Refused:
            return None
        except PlatformError:
            await asyncio.sleep(next(delays))
    return address.changed(thread=reference)


def announcement(outgoing: Outgoing, link: str | None) -> Outgoing | None:
    if not (outgoing.announcement and link):
        return None
    reply = json.dumps(outgoing.announcement.reply).replace(json.dumps(THREAD_URL), json.dumps(link))
    return outgoing.announcement.changed(reply=json.loads(reply))


def claim(db: Connection, outgoing: Outgoing, thread: Address | None, link: str | None) -> None:
    if thread and thread.thread:
        threads.bind(db, thread, outgoing.conversation)
    if outgoing.follow_up and thread:
        inbox.add(db, outgoing.follow_up.changed(address=thread, link=link))
    elif outgoing.follow_up:
        failure = {
            "key": f"{outgoing.key}/failed",
            "reply": say(NO_THREAD).to_json(),
            "opens_thread": None,
            "follow_up": None,
        }
        outbox.add(db, outgoing.changed(**failure))


def redirected(db: Connection, route: Route) -> Route:
    owner = threads.conversation_at(db, route.address) if route.address.thread else _asker(db, route)
    is_called = route.is_called or route.venue.follows_threads
    return replace(route, conversation=owner, lacks_thread=False, is_called=is_called) if owner else route


def _asker(db: Connection, route: Route) -> str | None:
    """A button names its request. A typed answer is for the channel's own, or else for the only one there."""
    name, argument = parse(route.text) or ("", "")
    if name not in ANSWERS:
        return None
    here = {
        each.open_request.token: each.id
        for each in conversations.waiting(db)
        if each.open_request and each.open_request.address == route.address.public()
    }
    if argument.startswith("req-"):
        return here.get(argument.split()[0])
    return next(iter(here.values())) if len(here) == 1 else None
