"""The demo's world: a temporary home, a small git repository, a config, and the scripted model."""

import asyncio
import os
import re
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from headway.app import logs
from headway.app.claude_checks import claude_program
from headway.app.installation import Installation
from headway.context.locating import transcripts
from headway.demo import sandbox
from headway.demo.model import ModelCall, ScriptedModel, Step
from headway.project.project import Project
from headway.project.workflow import Workflow

NOTICE = (
    "This runs the real gateway and the real Claude Code, in a temporary git repository. The model is a\n"
    "script on loopback, so its words and token counts are made up. Your login and settings are not used."
)
CONFIG = """
fleet: {{name: Demo, description: the model is scripted}}
web: {{port: {port}}}
gateway: {{shutdown_grace_seconds: 0}}
defaults: {{model: claude-sonnet-4-6, instances: {{max_concurrent: 4}}}}
agents:
  - {{name: coder, description: Builds the shop, working_directory: shop}}
  - {{name: writer, description: Keeps the manual, working_directory: manual}}
"""
LOGIN = "def log_in(user, password):\n    return user.check(password)\n"


@asynccontextmanager
async def staged(web_port: int = 0) -> AsyncIterator[tuple[Installation, ScriptedModel]]:
    with TemporaryDirectory(prefix="headway-demo-", ignore_cleanup_errors=True) as temporary:
        async with ScriptedModel(_improvise) as model:
            root = Path(temporary).resolve()
            (root / "home").mkdir()
            clean = sandbox.environment(root / "home", model.url)
            os.environ.clear()
            os.environ.update(clean)
            files = {"login.py": LOGIN, ".gitignore": ".epct/\n"}
            shop = Project(sandbox.repository(root / "shop", "feature/login", files))
            shop.init("shop", "webapp", ["python"])
            Workflow(shop).start_chunk("rate-limit-logins")
            sandbox.repository(root / "manual", "main", {"README.md": "# The shop's manual\n"})
            (root / "headway.yaml").write_text(CONFIG.format(port=web_port))
            installation = Installation.find(root / "headway.yaml", None)
            logs.set_up(installation.secrets.scrub, "error")
            yield installation, model


async def earlier_session(folder: Path, prompt: str, days_ago: int) -> None:
    """A real session of plain Claude Code, whose transcript is then dated back."""
    options = ("--model=claude-sonnet-4-6", "--permission-mode=acceptEdits", "--print", prompt)
    quiet = subprocess.DEVNULL
    run = partial(
        subprocess.run, [claude_program(), *options], cwd=folder, stdin=quiet, stdout=quiet, check=True
    )
    await asyncio.to_thread(run)
    then = datetime.now(UTC) - timedelta(days=days_ago)
    path = Path(transcripts(folder)[0])
    path.write_bytes(re.sub(rb'(?<="timestamp":")[\d-]{10}', f"{then:%F}".encode(), path.read_bytes()))


def _improvise(call: ModelCall) -> Step:
    text = "I am a **scripted** model, so this is all I can say. The commands are real: try `!status`."
    return Step(
        text, tokens=min(call.previous_tokens + 6000, 166_000) if call.previous_tokens else None, pace=0.02
    )
