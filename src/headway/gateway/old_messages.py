"""Old messages that must not run by themselves. They are stored as dropped, and their authors are told."""

import time
from collections import defaultdict
from collections.abc import Callable

from sqlalchemy import Connection

from headway.gateway.admission import begin_conversation, is_heard
from headway.gateway.routing import Route
from headway.status import notices
from headway.store import inbox, key_value, outbox
from headway.store.copying import BACKUP
from headway.store.records import InboxMessage, Outgoing, Status

RESTORED = "its store is older than they are, as after restoring a backup, and they may have run already"
NOT_HEARD_THEN = "it was not set to hear them when they were written"


def skip_after_restore(db: Connection, scrub: Callable[[str], str]) -> None:
    """What waited when a backup was made has most likely run since."""
    if (note := key_value.get(db, BACKUP)) and note["restored_at"] is None:
        waiting = inbox.with_status(db, Status.PREPARING, Status.QUEUED)
        for message in waiting:
            inbox.settle(db, message.key, Status.DROPPED)
        _tell(db, [each for each in waiting if not each.is_internal], RESTORED, scrub)
        key_value.put(db, BACKUP, {"restored_at": time.time()})


def restored_at(db: Connection) -> float:
    return float((key_value.get(db, BACKUP) or {}).get("restored_at") or 0)


def skip(
    db: Connection, old: list[tuple[Route, InboxMessage]], reason: str, scrub: Callable[[str], str]
) -> set[str]:
    """Returns the conversations that were told."""
    stored = []
    for route, message in old:
        if is_heard(db, route, message):
            begin_conversation(db, route)
            if inbox.add(db, message.changed(status=Status.DROPPED)):
                stored.append(message)
    _tell(db, stored, reason, scrub)
    return {each.conversation for each in stored}


def _tell(db: Connection, messages: list[InboxMessage], reason: str, scrub: Callable[[str], str]) -> None:
    by_place: defaultdict[tuple[str, str | None], list[InboxMessage]] = defaultdict(list)
    for message in messages:
        by_place[message.conversation, message.address.thread].append(message)
    for (conversation, _), group in by_place.items():
        key, reply = f"{group[0].key}/skipped", notices.skipped(group, reason).scrubbed(scrub)
        outbox.add(
            db, Outgoing(key=key, conversation=conversation, address=group[0].address.public(), reply=reply)
        )
