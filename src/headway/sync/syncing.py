"""One sync, in the order of its steps: fetch, take in, plan, and once a person has agreed, send."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from headway.errors import HeadwayError, Outdated
from headway.locks import locked
from headway.memory.local.history import LocalHistory, Progress
from headway.memory.local.identity import Repository
from headway.project.folder import Folder
from headway.sync import own_sessions, repositories, sent, settings
from headway.sync.format import Manifest, Unreadable, Unusable
from headway.sync.incoming import Arrivals, Incoming
from headway.sync.mirror import REFS, DamagedMirror, Mirror, Shared
from headway.sync.outgoing import Outgoing, Plan, blobs_of
from headway.sync.remote import Remote
from headway.sync.settings import Settings

MACHINE = re.compile(r"[\w-]{1,64}", re.ASCII)
MOST_MACHINES = 1000
BACKGROUND_SECONDS, LOCK_SECONDS = 60, 120
UNRELATED = "it is from an unrelated repository, as far as this clone can tell"


class Sync:
    """It holds the repository's sync lock, so it is closed before a person is asked anything."""

    def __init__(self, stack: ExitStack, folder: Path, chosen: Settings, seconds: float | None) -> None:
        self._history = stack.enter_context(closing(LocalHistory(folder)))
        self._repository, self._settings = self._history.repository, chosen
        assert self._repository.git and chosen.remote
        self._own = stack.enter_context(own_sessions.sources(self._history, Folder.find(folder, True)))
        self._mirror = Mirror(self._repository.home, self._repository.git.top)
        self.remote = Remote(self._mirror, self._repository.git.top, chosen.remote, seconds)
        self._commits: dict[str, str] = {}  # Each machine's, as the remote has them.
        self._refs: dict[str, Shared | Unusable] = {}

    def fetch(self, takes_in: bool = True, progress: Progress = None) -> Arrivals:
        asking = self.remote.ask_for_refs()
        self._history.refresh(progress=progress)  # First, so that no session of its own is taken in.
        self._commits = self.remote.refs(asking)
        if len(self._commits) > MOST_MACHINES:
            raise HeadwayError(f"The remote has over {MOST_MACHINES:,} refs in {REFS}, so none was fetched.")
        try:
            return self._fetch(takes_in)
        except DamagedMirror:
            self._mirror.reset()
            return self._fetch(takes_in)

    def plan(self) -> Plan:
        if isinstance(own := self._refs.get(self._settings.machine), Unreadable):
            raise HeadwayError(f"Nothing was sent, because this machine's own ref cannot be read: {own}")
        planner = Outgoing(self._history, self._own, self._settings)
        try:
            return planner.plan(self._mirror, self._own_refs(), self._commits)
        except DamagedMirror:
            self._mirror.reset()
            self._fetch(takes_in=False)
            return planner.plan(self._mirror, self._own_refs(), self._commits)

    def manifest(self) -> Manifest:
        return Manifest(self._history.person, repositories.identity_of(self._repository))

    def send(self, plan: Plan) -> None:
        """Exactly what was planned, unless something has been forgotten, excluded or sent since."""
        machines, here = {each.machine for each in plan.changes}, self._mirror.refs()
        rules = Outgoing(self._history, self._own, settings.load(self._repository)).rules
        if rules != plan.rules or any(here.get(each) != plan.commits.get(each) for each in machines):
            raise Outdated
        self._read(here)
        try:
            for machine in sorted(machines):
                self.remote.push(machine, self._commit(machine, plan), here.get(machine))
        finally:
            self._mirror.prune()
        self._read(self._mirror.refs())
        self.note(plan, is_sent=True)
        self._take_in(self._own_refs())  # The history may have a copy of what was just withdrawn.

    def note(self, plan: Plan, is_sent: bool = False) -> None:
        """Until a plan is sent, only the sessions that it leaves alone are up to date."""
        refs, remote = self._own_refs(), self._settings.remote
        waiting = set() if is_sent else {each.session for each in plan.changes}
        marks = {
            key: each._replace(blobs=blobs_of(key, refs))
            for key, each in plan.marks.items()
            if key not in waiting
        }
        sent.note(self._repository, remote, sent.marks(self._repository, remote) | marks)

    def _fetch(self, takes_in: bool) -> Arrivals:
        named = {name: commit for name, commit in self._commits.items() if MACHINE.fullmatch(name)}
        if failures := self.remote.fetch(named):
            self._mirror.check()
        self._mirror.prune()
        self._commits |= (
            here := {name: each for name, each in self._mirror.refs().items() if name not in failures}
        )
        self._read(here)
        self._refs |= {name: Unreadable(reason) for name, reason in failures.items()}
        self._refs |= {
            name: Unusable("its name is no machine's id") for name in self._commits.keys() - named.keys()
        }
        usable, refused = {}, []
        for name, each in sorted(self._refs.items()):
            if isinstance(each, Unusable):
                refused.append(f"{REFS}{name}: {each}")
            elif name != self._settings.machine and not repositories.is_related(
                self._repository, each.manifest.repository
            ):
                refused.append(f"{each.manifest.person}'s {REFS}{name}: {UNRELATED}")
            else:
                usable[name] = each
        arrivals = self._take_in(usable) if takes_in else Arrivals()
        arrivals.refused += refused
        return arrivals

    def _read(self, commits: Mapping[str, str]) -> None:
        self._refs = self._mirror.shared_by(commits)

    def _take_in(self, refs: Mapping[str, Shared]) -> Arrivals:
        return Incoming(self._history, self._own).take_in(self._mirror, refs, self._settings.excluded)

    def _commit(self, machine: str, plan: Plan) -> str:
        changed = {each.session: each.content for each in plan.changes if each.machine == machine}
        before = self._own_refs().get(machine)
        return self._mirror.commit(
            before.manifest if before and machine != self._settings.machine else self.manifest(),
            {key: blob for key, blob in before.blobs.items() if key not in changed} if before else {},
            {key: content for key, content in changed.items() if content},
        )

    def _own_refs(self) -> dict[str, Shared]:
        """A checkout can be copied to another person, who must not change the first one's ref."""
        return {
            name: each
            for name, each in self._refs.items()
            if isinstance(each, Shared)
            and name in self._settings.machines.values()
            and (name == self._settings.machine or each.manifest.person == self._history.person)
        }


@contextmanager
def opened(
    folder: Path, chosen: Settings, seconds: float | None, patience: float = LOCK_SECONDS
) -> Iterator[Sync]:
    """With no time limit in `seconds`, git may ask for a password."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(Repository(folder).home.private("sync.lock"), patience=patience))
        except BlockingIOError:
            raise HeadwayError("Another sync of this repository is running. Try again in a moment.") from None
        yield Sync(stack, folder, chosen, seconds)


def fetch_in_background(folder: Path) -> None:
    """It sends nothing, asks nothing and waits for no other sync."""
    if (chosen := settings.load(Repository(folder))).remote:
        with opened(folder, chosen, BACKGROUND_SECONDS, patience=0) as sync:
            sync.fetch()
