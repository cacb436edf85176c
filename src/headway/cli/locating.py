"""The options that say which config and which store a command works on."""

from pathlib import Path

import click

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
    help="By default .headway beside the config.",
)
database = click.option("--database", metavar="URL", help="A PostgreSQL store. Also HEADWAY_DATABASE_URL.")
