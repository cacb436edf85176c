"""Who may see what. Text is found only by those who could already read it.

Each entry has a `place`: its channel, its DM, its private thread, or LOCAL for the people at the machine.
An entry whose place is not known has none, and only the shell and the page's search box reach it.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from headway.context.entries import LOCAL, LOCAL_PLATFORMS
from headway.context.locating import SESSION_VARIABLE
from headway.memory import repository, session_files
from headway.memory.local import LocalIndex, Progress, open_store_at
from headway.project.checkpoints.undone_log import UndoneTurn, read
from headway.project.folder import Folder
from headway.store.history import EVERYTHING, Scope, Scrub
from headway.store.sql import Database

if TYPE_CHECKING:
    from headway.store.records import Conversation, InboxMessage

T = TypeVar("T")

INDEXING_SECONDS = 10  # For whoever cannot show progress, and must not time out.


class Viewer(NamedTuple):
    folder: Path  # In the repository.
    own: Scope | None = None  # Its own conversation. None for the shell and the search box, which see all.
    places: Sequence[str] = ()  # What else it may reach.
    store: Database | None = None  # The gateway's, if it asks from one.
    scrub: Scrub = str

    def may_see(self, owner: str | None, place: str) -> bool:
        """The same rule, for what is not in the history, such as a checkpoint."""
        if self.own is None or owner in (self.own.conversations or ()):
            return True
        return (LOCAL if place.endswith(f":{LOCAL}") else place) in self.places


class Source(NamedTuple):
    """An index, and how much of it a viewer may see."""

    database: Database
    scope: Scope = EVERYTHING
    undone: Sequence[UndoneTurn] = ()

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return self.database.run_here(work, self.scope, *arguments)

    def narrowed(self, **filters: Any) -> "Source":
        """No filter can widen it."""
        since = max(self.scope.since, filters.pop("since", None) or 0)
        return self._replace(scope=self.scope._replace(since=since, **filters))

    def undos(self, conversation: str) -> list[tuple[float, bool]]:
        return [(each.turn_at, each.is_undone) for each in self.undone if each.owner == conversation]


class View(NamedTuple):
    sources: list[Source]
    own: Source  # Only the viewer's own conversation.
    not_indexed: int = 0  # Transcripts that there was no time to read yet.

    @property
    def remark(self) -> str | None:
        unread = f"{self.not_indexed} older sessions are still being indexed, and were not searched."
        return f"{unread} Ask again in a minute." if self.not_indexed else None


def in_plain_session(folder: Path, session: str) -> Viewer:
    """Its own conversation includes the sessions whose work it took over."""
    return Viewer(folder, Scope([*session_files.taken_over_by(session), session]), [LOCAL])


def in_the_shell(folder: Path, session: str | None = None) -> Viewer:
    """A gateway's agent has a shell too, and there it gets no further than its own session."""
    if session_files.UNDER_GATEWAY in os.environ:
        return Viewer(folder, Scope([os.environ.get(SESSION_VARIABLE, "")]))
    return in_plain_session(folder, session) if session else Viewer(folder)


def remembered_by(record: "Conversation") -> Scope:
    """What a conversation's agent remembers: nothing from before a reset."""
    return Scope([record.id], record.remembers_since, record.inherits)


def place_of(message: "InboxMessage") -> str:
    is_local = message.address.platform in LOCAL_PLATFORMS
    return f"{message.address.agent}:{LOCAL}" if is_local else message.place


def places_reached_from(message: "InboxMessage") -> list[str]:
    """Whoever is in a private thread can read its channel too."""
    place = place_of(message)
    return [LOCAL] if place.endswith(f":{LOCAL}") else list({place, message.address.channel_id})


@contextmanager
def view(viewer: Viewer, patience: float | None = None, progress: Progress = None) -> Iterator[View]:
    """All that `viewer` may see. `patience` limits the seconds that indexing new transcripts may take."""
    own, store, is_local = viewer.own, viewer.store, viewer.own is None or LOCAL in viewer.places
    undone = read(Folder.find(viewer.folder, or_repository=True))
    agents = repository.stores(viewer.folder) if is_local else {}

    def reach(database: Database, places: Collection[str], is_home: bool) -> Source:
        if own is None:
            return Source(database, EVERYTHING, undone)
        start = own._replace(since=0 if viewer.places else own.since) if is_home else Scope([])
        return Source(database, start._replace(places=places), undone)

    with ExitStack() as stack:
        sources, not_indexed = [], 0
        if store:
            names = agents.pop(repository.name_of(store.location), [])
            sources.append(
                reach(store, [f"{name}:{LOCAL}" for name in names] if is_local else viewer.places, True)
            )
        for location, names in agents.items():
            if other := open_store_at(location):
                source = reach(
                    stack.enter_context(closing(other)), [f"{name}:{LOCAL}" for name in names], False
                )
                sources.append(source if own else source._replace(scope=Scope([], agents=names)))
        if is_local or not store:
            index = stack.enter_context(closing(LocalIndex(viewer.folder)))
            not_indexed = index.refresh(viewer.scrub, (own and own.conversations) or (), patience, progress)
            sources.append(reach(index, [LOCAL] if is_local else [], not store))
        yield View(sources, Source(store or index, own or EVERYTHING, undone), not_indexed)
