"""What every long-running command starts from: the config, the secrets, and where the state is."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from headway.agent import launch
from headway.config.finding import find_config
from headway.config.loader import Config, load_config
from headway.config.problems import ConfigError
from headway.config.secrets import DATABASE_URL, Secrets
from headway.store import schema, state_place
from headway.store.database import Store, StoreError
from headway.store.state_dir import GATEWAY, StateDir

log = logging.getLogger(__name__)


@dataclass
class Installation:
    config: Config  # A reload replaces it, so whatever runs for long reads it anew each time.
    secrets: Secrets
    state: StateDir
    database: str | None
    is_state_chosen: bool = False  # By --state-dir. Such a folder is never moved.
    followers: list[Callable[[Config], None]] = field(default_factory=list)  # Each gets a reloaded config.

    @classmethod
    def find(
        cls,
        config_file: Path | None,
        state: Path | None,
        database: str | None = None,
        needs_config: bool = True,
    ) -> "Installation":
        """Without `needs_config`, a config that cannot be loaded, as for an unset variable, is skipped."""
        try:
            config = load_config(config_file)
        except ConfigError as error:
            if needs_config or not (file := config_file or find_config(Path.cwd())) or not file.is_file():
                raise
            log.warning("Going on without the config. %s", error)
            config = Config(file.resolve().parent, {}, file)
        secrets = Secrets(config, [database])
        folder = StateDir(state or state_place.find(config.folder))
        return cls(config, secrets, folder, database or secrets.get(DATABASE_URL), state is not None)

    def settle(self) -> None:
        """Makes the state folder, out of the agents' reach. Call it before anything is written there."""
        if not self.is_state_chosen:
            before = self.state.path
            path, was_moved = state_place.settle(self.config.folder, self.config.working_directories)
            self.state = StateDir(path)
            if was_moved:
                log.warning("The store has moved from %s to %s, out of the agents' reach.", before, path)
        self.state.create()

    @property
    def has_store(self) -> bool:
        return bool(self.database) or self.state.database.exists()

    def claude_home(self, agent: str) -> Path | None:
        """None for Claude Code's usual folder."""
        known = self.config.agents.get(agent)
        return launch.claude_home(self.state.path, known) if known else None

    @property
    def claude_homes(self) -> set[Path | None]:
        return {None, *map(self.claude_home, self.config.agents)}

    def open_store(self, verify: bool = False) -> Store:
        return schema.open_store(self.database or self.state.database, verify)

    def open_existing_store(self, verify: bool = False) -> Store:
        if not self.has_store:
            raise StoreError(
                f"There is no store in {self.state.path}. Name one with --config or --state-dir."
            )
        return self.open_store(verify)

    def gateway_is_running(self, store: Store) -> bool:
        return store.run_here(schema.has_gateway) if self.database else self.state.is_claimed(GATEWAY)
