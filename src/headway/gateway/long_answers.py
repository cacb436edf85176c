"""An answer that would flood the channel is posted as its beginning, with all of it in a file."""

from typing import NamedTuple

from headway.gateway.connector import AnyConnector
from headway.replies.reply import Reply, say
from headway.store.records import Address

MAX_POSTS = 5
BEGINNING_POSTS = 2
FILE_NAME = "answer.md"


class Posts(NamedTuple):
    pieces: list[object]
    left_out: list[object]  # What only the file holds.


def posts_of(connector: AnyConnector, reply: Reply, address: Address) -> Posts:
    pieces = connector.render(reply, address)
    if reply.only_closes_draft:  # A draft is one message, which shows the end.
        return Posts(pieces[-1:], [])
    if len(pieces) <= MAX_POSTS or not reply.markdown or reply.file:
        return Posts(pieces, [])
    note = (
        f"📄 This goes on for {len(reply.markdown):,} characters in all. The whole of it is in {FILE_NAME}."
    )
    ending = connector.render(say(note, footer=reply.footer, buttons=reply.buttons), address)
    rest = connector.render(reply.changed(footer=None, buttons=[]), address)[BEGINNING_POSTS:]
    return Posts([*pieces[:BEGINNING_POSTS], *ending], rest)


def without_the_file(connector: AnyConnector, posts: Posts, address: Address, reason: str) -> Posts:
    note = say(f"⚠️ {FILE_NAME} could not be attached: {reason}. The rest follows here.")
    return Posts([*posts.pieces, connector.render(note, address)[0], *posts.left_out], [])
