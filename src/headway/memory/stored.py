"""What a gateway's conversation remembers, from the store."""

from sqlalchemy import Connection

from headway.context.entries import ERASED, OF_A_RUN, PEOPLES_WORDS, HistoryEntry, Kind
from headway.context.usage import STANDARD_WINDOW, read
from headway.history import intake, passages
from headway.history.scope import Scope
from headway.history.sql import Database
from headway.memory import pins
from headway.memory.access import remembered_by
from headway.memory.brief import Brief, Material, budget_of, build_brief, gather
from headway.memory.exchanges import RELEVANT, essentials
from headway.memory.pins import Pin
from headway.project.folder import Folder
from headway.store import channel_pins, jobs
from headway.store.records import Conversation, PendingBrief, Session
from headway.types import Json

RUNS_LOOKED_AT, MOST_REPLIES = 500, 50


def left_by(session: Session) -> PendingBrief:
    usage = read(session.meter)
    return PendingBrief(window=usage and usage.window, is_planning=session.is_planning or None)


def owed_now(record: Conversation, session: Session | None) -> PendingBrief:
    return left_by(session) if session else record.pending_brief or PendingBrief()


def own_pins(record: Conversation) -> Json:
    return {"pins": record.pins, "pinned_by": record.pinned_by}


def all_pins(folder: Folder, of_channel: Json, record: Conversation) -> list[Pin]:
    """The widest first."""
    return [
        *pins.of_project(folder),
        *pins.pins_in(pins.CHANNEL, of_channel),
        *pins.pins_in(pins.CONVERSATION, own_pins(record)),
    ]


def material(
    store: Database, folder: Folder, record: Conversation, pinned: list[Pin] | None = None
) -> Material:
    if pinned is None:
        pinned = pins.distinct(
            all_pins(folder, store.run_here(channel_pins.get, record.address.channel_id), record)
        )
    entries = store.run_here(passages.chosen, remembered_by(record)._replace(kinds=RELEVANT), essentials)
    return gather(folder, entries, [record.id], pinned, record.remembers_since)


def brief(folder: Folder, found: Material, owed: PendingBrief, percent: float) -> Brief:
    return build_brief(folder, found, budget_of(owed.window or STANDARD_WINDOW, percent))


def replies_to_runs(db: Connection, job: str, own: Conversation) -> list[HistoryEntry]:
    """What people wrote under the results of a schedule's earlier runs, the newest first."""
    if (run := jobs.get(db, job)) is None or run.schedule is None:
        return []
    earlier = jobs.latest(db, RUNS_LOOKED_AT, agent=run.agent, schedule=run.schedule)
    # Its own conversation's are in its session or its brief. Another channel's are not for its readers.
    others = {each.message.conversation for each in earlier} - {own.id}
    from_people = f"start = 0 AND place = ? AND text != ? AND substr(speaker_id, 1, {len(OF_A_RUN)}) != ?"
    found = passages.select(
        db, Scope(others, kinds=PEOPLES_WORDS), from_people, run.message.place, ERASED, OF_A_RUN,
        ending=f"{passages.NEWEST_FIRST} LIMIT {MOST_REPLIES}",
    )  # fmt: skip
    return passages.whole(db, found)


def copy_tasks(db: Connection, session: Session, fork: Session) -> None:
    """A forked session goes on with the same task list."""
    changes = passages.select(
        db, Scope([session.conversation], kinds=[Kind.TASKS]), "session = ?", session.id
    )
    intake.add(db, fork.conversation, [each.entry._replace(session=fork.id) for each in changes])
