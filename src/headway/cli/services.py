"""`headway chat`, `headway start` and `headway worker`."""

import asyncio
from dataclasses import replace
from pathlib import Path

import click

from headway.cli import locating
from headway.errors import HeadwayError

log_json = click.option("--log-json", is_flag=True, help="Log one JSON object a line.")
log_level = click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)


@click.command()
@click.option("--agent", metavar="NAME", help="Needed where the config has several.")
@locating.config_file
@locating.state_dir
def chat(agent: str | None, config_file: Path | None, state_dir: Path | None) -> None:
    """Talk to an agent in this terminal.

    With no config it runs in the current folder, on your own Claude Code login or API key. Piped input
    is one message a line.
    """
    from headway.app import chat, logs
    from headway.app.installation import Installation

    # A terminal's agent runs where the terminal is, so it has no use for the workers' database.
    installation = replace(Installation.find(config_file, state_dir), database=None)
    logs.set_up(installation.secrets.scrub, "warning")
    asyncio.run(chat.run(installation, installation.config.agent(agent)))


@click.command()
@locating.config_file
@locating.state_dir
@click.option(
    "--web-port", type=click.IntRange(0, 65535), metavar="PORT", help="By default 3232. 0 picks a free one."
)
@click.option("--no-web", is_flag=True, help="Serve no web page.")
@click.option("--new-token", is_flag=True, help="Replace the web page's token, which locks open pages out.")
@locating.database
@click.option("--no-agents", is_flag=True, help="Leave the turns to workers. Needs --database.")
@click.option("--no-schedules", is_flag=True, help="Run no schedules, and take no webhooks.")
@log_level
@log_json
def start(
    config_file: Path | None,
    state_dir: Path | None,
    web_port: int | None,
    no_web: bool,
    new_token: bool,
    database: str | None,
    no_agents: bool,
    no_schedules: bool,
    log_level: str,
    log_json: bool,
) -> None:
    """Connect to Slack and Discord, and serve the web page.

    With no config it serves one agent in the current folder.
    """
    from headway.app import logs, start
    from headway.app.installation import Installation
    from headway.config.secrets import WEB_TOKEN
    from headway.store.state_dir import GATEWAY

    installation = Installation.find(config_file, state_dir, database)
    logs.set_up(installation.secrets.scrub, log_level, log_json)
    if no_agents and not installation.database:
        raise HeadwayError("--no-agents needs --database: workers find their work in PostgreSQL.")
    if new_token:
        if installation.secrets.get(WEB_TOKEN):
            raise HeadwayError(f"{WEB_TOKEN} sets the token. Change it there.")
        installation.settle()
        with installation.state.claim(GATEWAY, "headway start"):
            installation.state.web_token(renew=True)
    config = installation.config
    port = config.web.port if web_port is None else web_port
    web = config.web.model_copy(
        update={"port": port, "enabled": (config.web.enabled or web_port is not None) and not no_web}
    )
    asyncio.run(
        start.run(
            replace(installation, config=replace(config, web=web)), not no_agents, log_json, not no_schedules
        )
    )


@click.command()
@locating.database
@locating.config_file
@locating.state_dir
@click.option(
    "--agent", "names", multiple=True, metavar="NAME", help="By default, all whose folders are here."
)
@log_level
@log_json
def worker(
    database: str | None,
    config_file: Path | None,
    state_dir: Path | None,
    names: tuple[str, ...],
    log_level: str,
    log_json: bool,
) -> None:
    """Run agents for a gateway on another machine."""
    from headway.app import logs, worker
    from headway.app.installation import Installation

    installation = Installation.find(config_file, state_dir, database)
    logs.set_up(installation.secrets.scrub, log_level, log_json)
    asyncio.run(worker.run(installation, names))


@click.command()
@locating.config_file
@locating.state_dir
def reload(config_file: Path | None, state_dir: Path | None) -> None:
    """Apply a changed config to the running gateway.

    No turn is cut. If the config has a mistake, the old one stays in use.
    """
    from headway.app.reloading import ask_for_reload
    from headway.config.finding import find_config
    from headway.store import state_place
    from headway.store.state_dir import StateDir

    file = config_file or find_config(Path.cwd())
    folder = file.resolve().parent if file else Path.cwd()
    click.echo(ask_for_reload(StateDir(state_dir or state_place.find(folder))))
