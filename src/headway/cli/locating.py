"""The options that say which config and which store a command works on."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headway.context.locating import is_an_agent_s_shell
from headway.errors import HeadwayError

if TYPE_CHECKING:
    from headway.app.installation import Installation
    from headway.store.database import Store

config_file = click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default headway.yaml or herdctl.yaml, searched for upward.",
)
state_dir = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="By default .headway beside the config, or out of its repository. `headway doctor` names it.",
)
database = click.option("--database", metavar="URL", help="A PostgreSQL store. Also HEADWAY_DATABASE_URL.")


def store_options(command: Callable[..., None]) -> Callable[..., None]:
    return config_file(state_dir(database(command)))


@contextmanager
def existing_store(
    config_file: Path | None, state_dir: Path | None, database: str | None, for_agents: bool = False
) -> Iterator[tuple["Installation", "Store"]]:
    """For commands that only look, and so need none of the config's variables."""
    from headway.app.installation import Installation

    if not for_agents:
        refuse_agents()
    installation = Installation.find(config_file, state_dir, database, needs_config=False)
    with closing(installation.open_existing_store()) as store:
        yield installation, store


def refuse_agents() -> None:
    """For a command that would show or copy every conversation of a store."""
    if is_an_agent_s_shell():
        raise HeadwayError(
            "This reaches every conversation, so it does not run inside a Claude Code session. "
            "Run it in a terminal of your own."
        )
