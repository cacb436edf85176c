"""The web page on the scripted model, with a few conversations under way."""

import asyncio
import os
import subprocess
import sys
import uuid

import click

from headway.app.services import until_stopped
from headway.app.start import serving
from headway.connectors.terminal.piped import settled
from headway.demo.model import Step
from headway.demo.stage import NOTICE, staged
from headway.demo.tour import LIMITED, RULE
from headway.gateway.connector import Incoming
from headway.replies.words import short_tag
from headway.store.records import conversation_id

REVIEW = """Two paths skip the limiter:

| Path | Risk | Fix |
|---|---|---|
| `reset_password` | high | share the limiter |
| `refresh_token` | low | none needed |

I would start with the **password reset**:

```python
def reset_password(user):
    limiter.admit(user)
```"""


async def run(port: int) -> None:
    click.echo(NOTICE + "\n\nStarting a few conversations…")
    own_environment = dict(os.environ)
    async with staged(port) as (installation, model), serving(installation) as (gateway, store, link):
        page = gateway.connectors[0]
        shop = installation.config.agent("coder").folder
        login = str(shop / "login.py")

        async def say(agent: str, chat: str, text: str, *steps: Step) -> None:
            model.plan(*steps)
            await gateway.receive(
                page, Incoming(uuid.uuid4().hex, chat, "web", text, agent_tag=short_tag(agent))
            )
            await settled(store, conversation_id(agent, page.platform, chat))

        async def play() -> None:
            edit = [("Read", {"file_path": login}), ("Write", {"file_path": login, "content": LIMITED})]
            steps = [
                Step(tools=[tool], tokens=size) for tool, size in zip(edit, (24_410, 48_950), strict=True)
            ]
            await say(
                "coder", "login", "Add a rate limit to the login.", *steps, Step("It is in.", tokens=71_200)
            )
            await say("coder", "login", f"!pin {RULE}")
            await say(
                "coder", "login", "Check every caller.", Step("All 14 handle a refusal.", tokens=118_500)
            )
            await say("coder", "login", "Run the whole suite.", Step("All green.", tokens=166_990))
            await say("coder", "login", "Write tests for it.", Step("Six tests cover it.", tokens=31_300))
            counter = ("Write", {"file_path": str(shop / "metrics.py"), "content": "refused_logins = 0\n"})
            steps = [Step(tools=[counter], tokens=62_700), Step("Refusals are counted now.", tokens=84_900)]
            await say("coder", "login", "Add a metric.", *steps)
            await say("coder", "login", "What skips the limiter?", Step(REVIEW, tokens=131_200))
            await say(
                "coder",
                "checkout",
                "Trace the slow checkout.",
                Step("The tax lookup runs once a line.", tokens=96_000),
            )
            await say("coder", "checkout", "Batch it.", Step("It is one query now.", tokens=153_700))
            await say(
                "writer", "manual", "Outline the manual.", Step("Setup, orders, refunds.", tokens=22_600)
            )
            tag = ("Bash", {"command": "git tag --annotate v1.0 --message 'First edition'"})
            await say("writer", "release", "Tag the first edition.", Step(tools=[tag], tokens=41_800))
            click.echo(f"Open {link}\nCtrl-C ends the demo.")
            await asyncio.to_thread(_open_browser, str(link), own_environment)
            await asyncio.Future()

        await until_stopped(play)


def _open_browser(link: str, environment: dict[str, str]) -> None:
    """In the user's own environment, and only where there is a screen to open it on."""
    if sys.stdout.isatty() and (
        sys.platform == "darwin" or environment.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    ):
        subprocess.Popen(
            [sys.executable, "-m", "webbrowser", link], env=environment, stdout=subprocess.DEVNULL
        )
