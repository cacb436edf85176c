"""The repositories that the page covers: its agents', and those where the plugin has been used.

Each has its own history and its own checkout, so that work is only compared with the code that it was for.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar

from headway.commands.filters import NO_FILTERS, Filters
from headway.connectors.web.sources import Sources
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.scope import Scope
from headway.memory import plain_sessions
from headway.memory.access import Source, View, Viewer, view
from headway.memory.code import checkout
from headway.memory.code.states import Code
from headway.memory.exchanges import Exchange
from headway.memory.local.identity import Repository
from headway.project.checkpoints import undone_log
from headway.project.folder import Folder
from headway.store import conversations

T = TypeVar("T")

# For all repositories together. The rest is read in the background, and the page asks again by itself.
INDEXING_SECONDS = 3


class History:
    """One repository's, for the length of one request. Nothing is opened until it is needed."""

    def __init__(self, every: "Histories", name: str | None) -> None:
        self._every = every
        self.name = name
        self.folders: list[Path] = []  # Work is compared with the first. None are known of a worker's.
        self.agents: list[str] = []
        self.problem: str | None = None

    @cached_property
    def stored(self) -> list[Source]:
        """Its agents' part of the gateway's store."""
        if not self.agents:
            return []
        folders = (Folder.find(each, or_repository=True) for each in self.folders)
        undone = sorted(
            {turn for each in folders for turn in undone_log.read(each)}, key=lambda each: each.at
        )
        return self._every.owned_by(self, [Source(self._every.store, Scope([], agents=self.agents), undone)])

    @cached_property
    def seen(self) -> View | None:
        """All that the shell would see in its folder. One that cannot be read does not hide the others."""
        if not self.folders:
            return None
        every = self._every
        viewer = Viewer(self.folders[0], store=every.store, scrub=every.scrub)
        try:
            seen = every.stack.enter_context(view(viewer, INDEXING_SECONDS / len(every.listed)))
        except HeadwayError as error:
            self.problem = f"The history of {self.name} was left out. {error}"
            return None
        others = every.owned_by(self, [each for each in seen.sources if each.database is not every.store])
        return seen._replace(sources=[*self.stored, *others])

    @cached_property
    def tree(self) -> checkout.Checkout:
        if not self.folders:
            return checkout.Checkout(None)
        return self._every.stack.enter_context(checkout.opened(self.folders[0]))

    def sources(self, filters: Filters = NO_FILTERS) -> list[Source]:
        folder = self.folders[0] if self.folders else Path("/")
        return [filters.applied(each, folder) for each in (self.seen.sources if self.seen else self.stored)]


class Histories:
    def __init__(self, sources: Sources, stack: ExitStack, also: str | None) -> None:
        self.store, self.scrub, self.stack = sources.store, sources.scrub, stack
        self._owners: list[tuple[Source, History]] = []
        agents = {name: each.folder for name, each in sources.config.agents.items() if each.folder.is_dir()}
        roots = map(Path, dict.fromkeys(each.root for each in plain_sessions.everywhere()))
        plain = [each for each in roots if each.is_dir() or str(each) == also]
        by_id: dict[str, History] = {}
        for folder in dict.fromkeys([*agents.values(), *plain]):
            repository = Repository(folder)
            history = by_id.setdefault(repository.id, History(self, Path(repository.root).name))
            history.agents += [name for name in agents if agents[name] == folder]
            # A plain session may have run in a side worktree, which says little of what has landed.
            is_only_plain = not (history.folders or history.agents)
            main = [Path(repository.root)] if is_only_plain and Path(repository.root, ".git").exists() else []
            history.folders += dict.fromkeys([*main, folder])
        elsewhere = History(self, None)
        elsewhere.agents = sorted(
            {*sources.config.agents, *self.store.run_here(conversations.agents)} - {*agents}
        )
        self.listed = [*by_id.values(), *([elsewhere] if elsewhere.agents else [])]

    @property
    def remark(self) -> str | None:
        """About what could not be read."""
        views = [each.seen for each in self.listed if each.seen]
        unread = sum(each.not_indexed for each in views)
        waiting = views[0]._replace(not_indexed=unread).remark if views else None
        unjudged = {each.tree.remark for each in self.listed if "tree" in vars(each)}
        return " ".join(filter(None, [waiting, *unjudged, *(each.problem for each in self.listed)])) or None

    def sources(self, filters: Filters = NO_FILTERS) -> list[Source]:
        return [source for each in self.listed for source in each.sources(filters)]

    def owned_by(self, history: History, sources: list[Source]) -> list[Source]:
        self._owners += [(each, history) for each in sources]
        return sources

    def owner_of(self, source: Source) -> History:
        """Filters leave a source's database and its agents as they were."""
        return next(
            history
            for own, history in self._owners
            if own.database is source.database and own.scope.agents == source.scope.agents
        )

    def of_exchange(self, source: Source, conversation: str, exchange: Exchange) -> Code | None:
        return self.owner_of(source).tree.of_exchange(source, conversation, exchange)

    def holding(self, conversation: str, entry: str | None = None) -> Source | None:
        """The conversation alone. Two gateways may each have one of that name, and `entry` then tells."""

        def candidates() -> Iterator[Source]:
            """The store comes first, since it is open already."""
            stored, whole = (each.stored for each in self.listed), (each.sources() for each in self.listed)
            for source in chain.from_iterable(chain(stored, whole)):
                if (own := source.narrowed(conversation=conversation)).run(passages.in_order, 1):
                    yield own

        with_entry = (each for each in candidates() if each.run(passages.count, entry) is not None)
        return next(chain(with_entry if entry else (), candidates()), None)


async def read(sources: Sources, work: Callable[[Histories], T], also: str | None = None) -> T:
    """`work` runs in a thread. `also` is a plain session's folder, which counts even if it is gone."""

    def run() -> T:
        with ExitStack() as stack:
            return work(Histories(sources, stack, also))

    return await asyncio.to_thread(run)
