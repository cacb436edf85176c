"""`headway mcp`."""

import os
from pathlib import Path

import click


@click.command()
def mcp() -> None:
    """Serve the agent's tools. Claude Code runs this."""
    import asyncio

    from headway.commands.tool_server import current_session, local_tools, serve
    from headway.context.locating import UNDER_GATEWAY

    folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".").resolve()
    asyncio.run(serve([] if UNDER_GATEWAY in os.environ else local_tools(folder, current_session)))
