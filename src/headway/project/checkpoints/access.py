"""Who takes a checkpoint or asks for one. The rule for who sees what is `Viewer.may_see`, in `memory`."""

from collections.abc import Callable
from typing import NamedTuple

from headway.context.entries import LOCAL


class Access(NamedTuple):
    """By default it sees only its owner's checkpoints, and the project's."""

    owner: str | None = None  # The checkpoints that it asks for get this owner and this place.
    place: str = ""
    may_see: Callable[[str | None, str], bool] = lambda owner, place: False

    def sees(self, owner: str | None, place: str) -> bool:
        return (owner is not None and owner == self.owner) or self.may_see(owner, place)


EVERYTHING = Access(may_see=lambda owner, place: True)  # For the shell, the page and the Python API.
AT_THE_MACHINE = Access(may_see=lambda owner, place: place.rpartition(":")[2] == LOCAL)  # For a hook.
