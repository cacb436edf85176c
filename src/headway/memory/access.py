"""Who may see what. Text is found only by those who could already read it.

Each entry has a `place`: its channel, its DM, its private thread, LOCAL for the people at the machine,
or TEAM for what colleagues shared.
An entry whose place is not known has none, and only the shell and the page's search box reach it.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from headway.context.entries import FOR_EVER, LOCAL, LOCAL_PLATFORMS, TEAM
from headway.context.locating import SESSION_VARIABLE, UNDER_GATEWAY
from headway.history.intake import Scrub
from headway.history.scope import EVERYTHING, Scope
from headway.history.sql import Database
from headway.memory.local import stores
from headway.memory.local.history import LocalHistory, Progress
from headway.memory.local.identity import Repository
from headway.project.checkpoints.undone_log import UndoneTurn, read, undos_of
from headway.project.folder import Folder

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
        if self.own is None or owner in (
            *(self.own.conversations or ()),
            *(each[0] for each in self.own.spans[-1:]),
        ):
            return True
        return (LOCAL if place.endswith(f":{LOCAL}") else place) in self.places


class Source(NamedTuple):
    """A history, and how much of it a viewer may see."""

    database: Database
    scope: Scope = EVERYTHING
    undone: Sequence[UndoneTurn] = ()

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return self.database.run_here(work, self.scope, *arguments)

    def narrowed(self, **filters: Any) -> "Source":
        return self._replace(scope=self.scope._replace(**filters))

    def undos(self, conversation: str) -> list[tuple[float, bool]]:
        return undos_of(self.undone, [conversation])


class View(NamedTuple):
    sources: list[Source]
    repository: Repository
    not_indexed: int = 0  # Transcripts that there was no time to read yet.

    @property
    def remark(self) -> str | None:
        unread = f"{self.not_indexed} older sessions are still being indexed, and were not searched."
        return f"{unread} Ask again in a minute." if self.not_indexed else None

    def narrowed(self, **filters: Any) -> "View":
        return self._replace(sources=[each.narrowed(**filters) for each in self.sources])


def in_plain_session(folder: Path, session: str) -> Viewer:
    return Viewer(folder, Scope([session]), [LOCAL])


def in_the_shell(folder: Path) -> Viewer:
    """An agent has a shell too, and there it gets no further than its own session does."""
    session = os.environ.get(SESSION_VARIABLE, "")
    if UNDER_GATEWAY in os.environ:
        return Viewer(folder, Scope([], sessions=[session]))
    return in_plain_session(folder, session) if session else Viewer(folder)


def remembered_by(record: "Conversation", since: float | None = None) -> Scope:
    """What a conversation's agent remembers: by default, nothing from before a reset."""
    since = record.remembers_since if since is None else since
    inherited = [(key, max(start, since), end) for key, start, end in record.inherits]
    return Scope([], [*inherited, (record.id, since, FOR_EVER)])


def place_of(message: "InboxMessage") -> str:
    is_local = message.address.platform in LOCAL_PLATFORMS
    return f"{message.address.agent}:{LOCAL}" if is_local else message.place


def places_reached_from(message: "InboxMessage") -> list[str]:
    """Whoever is in a private thread can read its channel too."""
    place = place_of(message)
    return [LOCAL] if place.endswith(f":{LOCAL}") else list({place, message.address.channel_id})


@contextmanager
def view(viewer: Viewer, patience: float | None = None, progress: Progress = None) -> Iterator[View]:
    """All that `viewer` may see. `patience` limits the seconds that reading new transcripts may take."""
    own, is_local = viewer.own, viewer.own is None or LOCAL in viewer.places
    repository, undone = Repository(viewer.folder), read(Folder.find(viewer.folder, or_repository=True))
    with ExitStack() as stack:
        sources, not_indexed = [], 0
        for store, agents in stack.enter_context(stores.opened(repository, viewer.store)):
            if own is None:
                scope = EVERYTHING if store is viewer.store else Scope([], agents=agents)
            elif is_local:
                scope = own._replace(places=[f"{name}:{LOCAL}" for name in agents])
            elif store is viewer.store or viewer.store is None:
                scope = own._replace(places=viewer.places)
            else:
                continue
            sources.append(Source(store, scope, undone))
        if is_local or not viewer.store:
            history = stack.enter_context(closing(LocalHistory(viewer.folder, viewer.scrub)))
            not_indexed = history.refresh((own and own.conversations) or (), patience, progress)
            scope = own._replace(places=[LOCAL, TEAM] if is_local else []) if own else EVERYTHING
            sources.append(Source(history, scope, undone))
        yield View(sources, repository, not_indexed)
