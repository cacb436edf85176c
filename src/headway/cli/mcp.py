"""`headway mcp`."""

import os
from pathlib import Path

import click


@click.command()
def mcp() -> None:
    """Serve the agent's tools. Claude Code runs this."""
    import asyncio

    from headway.recall.server import current_session, local_tools, serve

    folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".").resolve()
    asyncio.run(serve(local_tools(folder, lambda: [current_session()])))
