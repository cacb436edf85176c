"""A platform is one folder, and what the gateway can ask of each."""

import asyncio
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from headway.app.installation import Installation
from headway.app.services import gateway_of
from headway.connectors.platforms import Poster, chat_connectors
from headway.connectors.terminal.interactive import InteractiveChat
from headway.replies.reply import Reply
from headway.store import outbox
from headway.store.records import Address, Outgoing
from headway.store.signals import Progress
from tests.support.people import OnDiscord, OnSlack
from tests.support.steps import question
from tests.support.waiting import until

both = pytest.mark.parametrize("platform", ["slack", "discord"])

SETTINGS = """
from headway.config.chat import Channel, PlatformSettings

class Pigeon(PlatformSettings):
    bot_token_env: str = "PIGEON_TOKEN"
    lofts: list[Channel] = []
    listed_channels = property(lambda self: self.lofts)

SETTINGS = Pigeon
"""
CONNECTOR = """
from headway.connectors.chat import ChatConnector, Finding
from headway.gateway.connector import Incoming
from headway.gateway.routing import route

class CONNECTOR(ChatConnector):
    platform = "pigeon"
    start = render = post = edit = upload = delete_upload = None

    async def stop(self):
        pass

    async def check(self):
        heard = [route("pigeon", self.agents, Incoming("1", at, "me", "!help")) for at in ("north", "south")]
        yield Finding("ok", "Pigeon", f"{self._token} {[each and each.conversation for each in heard]}")
"""
WITH_FOLDER = """
import sys, headway.cli, headway.connectors
headway.connectors.__path__.append(sys.argv.pop())
headway.cli.main()
"""


async def test_a_new_folder_brings_its_settings_secrets_routing_and_checks(world):
    (folder := world.root / "more/pigeon").mkdir(parents=True)
    (folder / "settings.py").write_text(SETTINGS)
    (folder / "connector.py").write_text(CONNECTOR)
    world.configure("pigeon", allowed_users=None, chat={"pigeon": {"lofts": [{"id": "north"}]}})
    command = [sys.executable, "-c", WITH_FOLDER, "doctor", folder.parent]
    env = world.env | {"PIGEON_TOKEN": "the-pigeon-token"}
    done = subprocess.run(command, cwd=world.root, env=env, capture_output=True, text=True)
    assert "Pigeon: [hidden] ['coder:pigeon:north', None]" in done.stdout, done.stderr
    assert "nor `approvers` on Pigeon" in done.stdout


def place(platform):
    return Address(agent="coder", platform=platform, channel="C1" if platform == "slack" else "30")


async def send(gateway, store, address, text, key="answer", **more):
    reply = Reply(markdown=text).to_json()
    await store.run(outbox.add, Outgoing(key=key, conversation="c", address=address, reply=reply, **more))
    gateway.changed("c", has_replies=True)
    return await until(lambda: store.run_here(outbox.get, key)[1])


@both
async def test_a_mention_is_a_new_post_that_notifies_one_person(world, platform, quick_drafts):
    person = await world.start(platform)
    draft = Progress(
        key="answer", conversation="c", address=place(platform), begun_at=0, text="Half", activity=None
    )
    world.gateway.progress(draft)
    await person.sees("Writing…", in_draft=True)
    [posted_first] = person.server.posts()
    await send(world.gateway, world.store, place(platform), "Done, <@2>", mention="1")
    [post] = person.server.posts()
    assert post is not posted_first
    if platform == "slack":
        assert post["text"] == "<@1>\n\nDone, &lt;@2&gt;"
    else:
        assert post["content"].startswith("<@1>") and post["allowed_mentions"] == {"parse": [], "users": [1]}


@both
async def test_an_agent_without_chat_can_post_and_open_a_thread(world, platform):
    del world.env["SLACK_APP_TOKEN"]
    world.configure("none")
    os.environ.update(world.env)
    found = Installation.find(world.config, None)
    [connector] = chat_connectors(
        found.config, found.secrets, [Poster(found.config.agent("coder"), platform)]
    )
    async with gateway_of(found, lambda _: [connector]) as (gateway, store):
        root = await send(gateway, store, place(platform), "The report")
        thread = await connector.open_thread(place(platform), root, "Nightly")
        assert await connector.open_thread(place(platform), root, "Again") == thread
        await send(gateway, store, thread, "More", key="second")
        assert not world.slack.sockets and not world.discord.sessions
    if platform == "slack":
        assert OnSlack(world.slack).thread(root) == "The report\nMore"
    else:
        assert (OnDiscord(world.discord, root).text, world.discord.threads[root]["name"]) == (
            "More",
            "Nightly",
        )


async def test_in_the_terminal_a_line_that_was_begun_before_a_question_is_not_its_answer(world, capsys):
    person = await world.start_terminal(capsys)
    world.model.plan(replace(question("Red", "Blue"), hold=(hold := asyncio.Event())))
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        chat = asyncio.create_task(InteractiveChat(person.terminal, world.store).converse())
        keys.send_text("Paint it\rAlso the")
        await until(lambda: world.model.calls)
        hold.set()
        await until(lambda: world.stored(person.terminal.conversation)[0].open_request)
        await until(lambda: not world.store.run_here(outbox.conversations_pending))
        keys.send_text(" door\r2\r")
        await until(lambda: len(world.model.calls) == 2)
        keys.send_text("\x04")
        await chat
    assert '"Which colour?"="Blue"' in world.sent() and "Also the door" in world.sent()
