"""What a turn must hold in order to run: one of its agent's slots, and the lock of its folder."""

import asyncio
from contextlib import ExitStack, suppress

from headway.project.checkpoints import folder_lock
from headway.project.folder import ProjectError
from headway.status.workspace import Workspace

LOCK_POLL_SECONDS = 0.05


class Slots:
    """A limited number of places, given out in the order that they were asked for."""

    def __init__(self) -> None:
        self.limit: int | None = None
        self._holders: set[object] = set()
        self._waiting: dict[object, asyncio.Event] = {}

    async def take(self, holder: object) -> None:
        """The holder keeps its place in the line until it releases, even if this is cancelled."""
        if holder not in self._holders:
            granted = self._waiting.setdefault(holder, asyncio.Event())
            self._grant()
            await granted.wait()

    def seize(self, holder: object) -> None:
        """Goes over the limit if it must. Nobody else gets a slot until the excess has gone."""
        self._waiting.pop(holder, None)
        self._holders.add(holder)

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        self._waiting.pop(holder, None)
        self._grant()

    def resize(self, limit: int | None) -> None:
        self.limit = limit
        self._grant()

    def keeps_waiting(self, holder: object) -> bool:
        return holder in self._waiting

    def _grant(self) -> None:
        while self._waiting and (self.limit is None or len(self._holders) < self.limit):
            holder = next(iter(self._waiting))
            self._holders.add(holder)
            self._waiting.pop(holder).set()


class Reservation:
    """What one conversation holds.

    A turn that waits for a person gives up its slot but not its container, so containers are counted apart.
    """

    def __init__(self, slots: Slots, containers: Slots) -> None:
        self._slots = slots
        self._containers = containers
        self._locks: dict[str, ExitStack] = {}  # By folder. A turn that moves holds both.
        self._is_locked_out = False
        self._conversation: str | None = None

    @property
    def waits_for(self) -> str | None:
        if self._slots.keeps_waiting(self) or self._containers.keeps_waiting(self):
            return "the agent's other work, in another conversation"
        return "a restore of the files" if self._is_locked_out else None

    async def acquire(self, workspace: Workspace) -> None:
        await self._containers.take(self)
        await self._slots.take(self)
        await self.lock_folder(workspace)

    def seize(self, workspace: Workspace) -> bool:
        """False if a restore has the folder, so that `lock_folder` must follow."""
        self._containers.seize(self)
        self._slots.seize(self)
        return self.try_lock(workspace)

    async def lock_folder(self, workspace: Workspace) -> None:
        """Wait out a restore, and keep the next one away. A wait inside `flock` could not be cancelled."""
        try:
            while not self.try_lock(workspace):
                self._is_locked_out = True
                await asyncio.sleep(LOCK_POLL_SECONDS)
        finally:
            self._is_locked_out = False

    def hold_as(self, conversation: str) -> None:
        """From now on, a restore that is refused says whose turn it waits for."""
        if self._conversation is None:
            self._conversation = conversation
            for root, lock in self._locks.items():
                lock.enter_context(folder_lock.holding_as(root, conversation))

    def unlock(self, workspace: Workspace) -> None:
        if lock := self._locks.pop(workspace.folder.root, None):
            lock.close()

    def release_slot(self) -> None:
        self._slots.release(self)

    def release(self, keep_folder: bool = False) -> None:
        self._slots.release(self)
        self._containers.release(self)
        while self._locks and not keep_folder:
            self._locks.popitem()[1].close()

    def try_lock(self, workspace: Workspace) -> bool:
        if (root := workspace.folder.root) not in self._locks:
            lock = ExitStack()
            with suppress(ProjectError):  # The folder is missing, which the turn's start reports.
                try:
                    lock.enter_context(folder_lock.shared(root))
                except folder_lock.Occupied:
                    return False
            if self._conversation:
                lock.enter_context(folder_lock.holding_as(root, self._conversation))
            self._locks[root] = lock
        return True
