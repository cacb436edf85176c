"""A conversation in the terminal."""

import sys
from functools import partial

from headway.app.installation import Installation
from headway.app.services import gateway_of, until_stopped
from headway.app.unattended import scheduling
from headway.config.settings import Agent
from headway.connectors.terminal import piped
from headway.connectors.terminal.connector import TerminalConnector
from headway.store.state_dir import chat_role


async def run(installation: Installation, agent: Agent) -> None:
    installation.settle()
    terminal = TerminalConnector(agent, installation.state.path / "files")
    async with (
        gateway_of(installation, lambda _: [terminal], chat_role(agent.name), grace=0) as (gateway, store),
        scheduling(installation, store, gateway, runs_schedules=False, is_ours=lambda _: False),
    ):
        gateway.watchers.append(terminal)
        if sys.stdin.isatty() and sys.stdout.isatty():
            from headway.connectors.terminal.interactive import InteractiveChat

            await until_stopped(InteractiveChat(terminal, store).converse)
        else:
            print(f"Permissions: {agent.permissions_in_words}.", file=sys.stderr)
            await until_stopped(partial(piped.converse, terminal, store))
