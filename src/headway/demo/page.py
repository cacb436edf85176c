"""The web page on the scripted model, with some earlier sessions and a few conversations under way."""

import asyncio
import os
import subprocess
import sys
import uuid
from pathlib import Path

import click

from headway.app.services import until_stopped
from headway.app.start import serving
from headway.connectors.terminal.piped import settled
from headway.demo.model import ScriptedModel, Step
from headway.demo.stage import NOTICE, earlier_session, staged
from headway.demo.tour import LIMITED, RULE
from headway.gateway.connector import Incoming
from headway.project.git.process import git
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
IN_REDIS = """def load_basket(customer):
    stored = redis.get(f"basket:{customer.id}")
    items = json.loads(stored) if stored else []
    return Basket(customer, items)
"""
IN_THE_DATABASE = """def basket_of(customer):
    rows = database.select("basket_items", owner=customer.id)
    rows.sort(key=lambda row: row.added_at)
    return Basket.from_rows(customer, rows)
"""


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
            await _earlier_sessions(shop, model)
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


async def _earlier_sessions(shop: Path, model: ScriptedModel) -> None:
    """Two attempts at one thing. The first is thrown away, and the second is committed."""
    basket = shop / "basket.py"

    async def attempt(request: str, content: str, answer: str) -> None:
        basket.unlink(missing_ok=True)
        model.plan(Step(tools=[("Write", {"file_path": str(basket), "content": content})]), Step(answer))
        await earlier_session(shop, request, days_ago=12)

    await attempt("Keep each customer's basket in Redis.", IN_REDIS, "Done! Baskets are kept in Redis now.")
    await attempt(
        "Keep baskets in the database. Redis lost them at each restart.",
        IN_THE_DATABASE,
        "A basket is now read from the database, so it survives a restart.",
    )
    git(shop, "add", basket.name)
    git(shop, "-c", "user.name=Headway", "-c", "user.email=", "commit", "--quiet", "--message=Store baskets")


def _open_browser(link: str, environment: dict[str, str]) -> None:
    """In the user's own environment, and only where there is a screen to open it on."""
    if sys.stdout.isatty() and (
        sys.platform == "darwin" or environment.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    ):
        subprocess.Popen(
            [sys.executable, "-m", "webbrowser", link], env=environment, stdout=subprocess.DEVNULL
        )
