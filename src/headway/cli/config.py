"""`headway config`."""

from io import StringIO
from pathlib import Path

import click

from headway.cli import locating
from headway.cli.options import print_json
from headway.project.state.state_file import warn_on_stderr


@click.group()
def config() -> None:
    """Check the config, or print its JSON Schema or Slack manifest."""


@config.command()
@locating.config_file
def check(config_file: Path | None) -> None:
    """Validate the config, and print the resolved agents. Needs no network and no tokens."""
    from ruamel.yaml import YAML

    from headway.app.review import require_repositories, warnings
    from headway.config.finding import FILE_NAMES
    from headway.config.loader import load_config
    from headway.config.secrets import Secrets, redacted

    loaded = load_config(config_file)
    if loaded.file is None:
        raise click.ClickException(f"There is no {FILE_NAMES[0]} here or above. `headway init` writes one.")
    require_repositories(loaded)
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


@config.command()
@locating.config_file
@click.option("--agent", "name", help="Whose app, if there are several agents.")
def manifest(config_file: Path | None, name: str | None) -> None:
    """Print the manifest of an agent's Slack app, with the slash commands of all who share it."""
    from headway.config.loader import load_config
    from headway.connectors.slack.manifest import manifest
    from headway.connectors.slack.settings import Slack

    loaded = load_config(config_file)
    agent = loaded.agent(name)
    own = agent.platforms.get("slack") or Slack()
    sections = [*(each.platforms.get("slack") for each in loaded.agents.values()), own]
    sharing = [
        each for each in sections if isinstance(each, Slack) and each.bot_token_env == own.bot_token_env
    ]
    print_json(manifest(agent.name, dict.fromkeys(each.slash_command for each in sharing)))
