"""What a person has chosen for a repository's sync, and this machine's id.

They are in the history's `about.json`, with a copy in the git folder. So the loss of either one neither
leaves a ref without an owner nor shares a session that was excluded.
"""

import os
from collections.abc import Callable, Mapping
from hashlib import blake2s
from typing import NamedTuple

from headway.memory.local.identity import Repository
from headway.project import location
from headway.sync import settings_copy
from headway.types import Json

KEY = "sync"


class Settings(NamedTuple):
    history: str  # The id of the one that they are for.
    remote: str | None  # A remote's name, or a URL.
    after: float  # No session that began earlier is sent.
    excluded: frozenset[str]
    machines: Mapping[str, str]  # By `_this_machine`: its id, and the ids of those that it was copied from.

    @property
    def machine(self) -> str:
        return self.machines[_this_machine()]

    def to_json(self) -> Json:
        return self._asdict() | {"excluded": sorted(self.excluded)}


def load(repository: Repository) -> Settings:
    """A machine that has no id gets one, which lasts once `change` has saved it."""
    stored, copy = repository.about.get(KEY, {}), settings_copy.read(repository.git)
    if copy.get("history", repository.id) != repository.id:  # This clone has become another project.
        copy = {key: copy[key] for key in ("after", "excluded")}
    return Settings(
        repository.id,
        stored.get("remote") or copy.get("remote"),
        (copy | stored).get("after", 0),
        frozenset([*stored.get("excluded", ()), *copy.get("excluded", ())]),
        {_this_machine(): os.urandom(8).hex(), **copy.get("machines", {}), **stored.get("machines", {})},
    )


def change(repository: Repository, changed: Callable[[Settings], Settings]) -> Settings:
    assert repository.git
    settings = changed(load(repository))
    if repository.about.get(KEY) == settings_copy.read(repository.git) == settings.to_json():
        return settings
    with repository.changing() as about:
        about[KEY] = (settings := changed(load(repository))).to_json()
        settings_copy.write(repository.git, about[KEY])
    return settings


def _this_machine() -> str:
    """It differs for a copy of the home folder. It leaves out the host's name, which a laptop changes."""
    home = os.path.expanduser("~")
    inode = os.stat(home).st_ino if os.path.exists(home) else 0
    facts = f"{location.first_line('/etc/machine-id')} {inode} {location.data_home()}"
    return blake2s(os.fsencode(facts), digest_size=8).hexdigest()
