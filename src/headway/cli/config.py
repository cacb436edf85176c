"""`headway config`."""

from io import StringIO
from pathlib import Path

import click

from headway.cli import locating
from headway.cli.options import print_json
from headway.project.state_file import warn_on_stderr


@click.group()
def config() -> None:
    """Check the config, or print its JSON Schema."""


@config.command()
@locating.config_file
def check(config_file: Path | None) -> None:
    """Validate the config, and print the resolved agents. Needs no network and no tokens."""
    from ruamel.yaml import YAML

    from headway.app.review import warnings
    from headway.config.loader import FILE_NAMES, load_config
    from headway.config.secrets import Secrets, redacted

    loaded = load_config(config_file)
    if loaded.file is None:
        raise click.ClickException(f"There is no {FILE_NAMES[0]} here or above. `headway init` writes one.")
    scrub = Secrets(loaded).scrub
    yaml = YAML()
    yaml.width = 10**6  # A secret that was folded over two lines would escape the scrub.
    yaml.dump({"agents": [redacted(loaded, agent) for agent in loaded.agents.values()]}, text := StringIO())
    click.echo(scrub(text.getvalue()), nl=False)
    for warning in warnings(loaded):
        warn_on_stderr(scrub(warning))
    click.echo(f"{loaded.file} is valid.", err=True)


@config.command()
@click.option("--agent", is_flag=True, help="For an agent's own file.")
def schema(agent: bool) -> None:
    """Print the JSON Schema of headway.yaml, for editors."""
    from headway.config.schema import json_schema

    print_json(json_schema(agent))
