import asyncio

import pytest

from headway.chat.table import COMMANDS
from headway.demo.model import Step
from headway.errors import HeadwayError
from headway.store import inbox, schedules
from tests.peers.discord import FORUM, SECOND_TOKEN
from tests.support.people import OnDiscord
from tests.support.waiting import until

PRIVATE = 64


def discord(*channels, **settings):
    return {"chat": {"discord": {"guilds": [{"id": 20, "channels": list(channels)}], **settings}}}


async def test_every_command_is_a_slash_command_and_the_status_is_a_private_embed(world):
    person = await world.start("discord")
    assert (
        {each["name"] for each in world.discord.commands}
        == COMMANDS.keys()
        >= {"new", "cancel", "session", "config"}
    )
    world.model.plan(Step("Okay. @everyone", tokens=160_000))
    await person.ask("Hello", "CRITICAL")
    assert (await world.discord.slash("status"))["data"]["flags"] == PRIVATE
    assert "<t:" in await person.sees("coder Status")
    status = world.discord.posts()[-1]
    assert (status["flags"], status["embeds"][0]["color"]) == (PRIVATE, 0xD93636)
    await world.discord.slash("status", text="short", public=True)
    assert "\n" not in await person.sees("📊 coder · ")
    assert not world.discord.posts()[-1].get("flags")
    await world.discord.slash("new")
    await person.sees("Session reset")
    assert all(each["allowed_mentions"] == {"parse": []} for each in world.discord.posts())


async def test_a_thread_inherits_its_parent_and_thread_scope_opens_one(world):
    await world.start("discord", **discord({"id": 30}, {"id": 31, "mode": "auto", "scope": "thread"}))
    in_thread = OnDiscord(world.discord, await world.discord.open_thread("30"))
    await in_thread.say("Not for the bot")
    await in_thread.ask("<@10> Hello")
    assert "Messages: 1 (1 prompt)" in await OnDiscord(world.discord).status()
    opener = await world.discord.say("A new topic", "31")
    await OnDiscord(world.discord, opener["id"]).sees("Okay.")
    assert world.discord.threads[opener["id"]]["name"] == "A new topic"


async def test_a_private_thread_is_its_own_conversation_and_all_that_comes_of_it_stays_private(
    world, quick_drafts
):
    channel = await world.start("discord")
    private = OnDiscord(world.discord, await world.discord.open_thread("30", is_private=True))
    later = ("mcp__headway__wake_up", {"prompt": "Look again", "delay_seconds": 3600})
    world.model.plan(Step(tools=[later]), Step("Working", hold=asyncio.Event()))
    await private.ask("The password is quokka", "Working", in_draft=True)
    await private.ask("!stop", "Stopped")
    await private.ask("!retry")
    await private.ask("!fork", "cannot be forked")
    await world.discord.slash("status", private.channel)
    await private.sees("coder Status")
    await channel.ask("Hello")
    assert "quokka" not in world.sent() and len(channel.messages) == 1
    own = f"coder:discord:30:{private.channel}"
    messages = await world.store.run(inbox.latest, own, 10)
    [waiting] = await world.store.run(schedules.wake_ups)
    assert [each.place for each in (*messages, waiting.wake_up)] == [own] * 7
    [public] = await world.store.run(inbox.latest, "coder:discord:30", 10)
    assert not public.is_in_private_thread


async def test_dms_and_commands_pass_the_same_access_rules(world):
    await world.start("discord", allowed_users=[1, 2], **discord({"id": 30}, dm={"allowlist": [1]}))
    await world.discord.say("Let me in", "902", "2")
    await OnDiscord(world.discord, "901").ask("Hello")
    assert world.stored("coder:discord:902") is None
    assert "No agent listens" in (await world.discord.slash("reset", author="3"))["data"]["content"]


async def test_two_bots_share_a_channel(world):
    world.env["WRITER_TOKEN"] = SECOND_TOKEN
    writer = {"name": "writer", **discord({"id": 30}, bot_token_env="WRITER_TOKEN")}
    person = await world.start("discord", others=[writer], **discord({"id": 30}))
    await person.ask("<@11> Hello")
    await person.ask("<@10> Hello")
    assert [each["author"]["id"] for each in world.discord.posts()] == ["11", "10"]


async def test_buttons_outlive_a_restart_and_files_get_no_token(world):
    person = await world.start("discord")
    await person.ask("Hello", files=[("отчёт 2.txt", b"a", "text/plain")])
    assert [each.name for each in world.repo.glob(".headway-attachments/*/*")] == ["1-отчёт_2.txt"]
    await person.status()
    await world.restart()
    assert await person.press("Checkpoint")
    await person.sees("saved")
    assert world.discord.downloads == [None]


async def test_a_bad_token_is_explained(world):
    world.env["DISCORD_BOT_TOKEN"] = "wrong-token"
    with pytest.raises(HeadwayError, match=r"DISCORD_BOT_TOKEN.*Reset Token"):
        await world.start("discord")


async def test_a_missing_intent_is_explained(world):
    world.discord.has_intent = False
    with pytest.raises(HeadwayError, match=r"Message Content.*Privileged Gateway Intents"):
        await world.start("discord")


async def test_a_missing_permission_is_explained(world, caplog):
    world.discord.permissions, world.discord.forbidden = 1024, {"30"}
    person = await world.start("discord")
    assert "the bot lacks Send Messages" in caplog.text
    await person.say("!help")
    await until(lambda: "Missing Permissions. Under Edit Channel" in caplog.text)


async def test_a_guild_that_arrives_late_is_found(world, caplog):
    world.discord.guild_delay = 0.3
    await world.start("discord")
    assert "cannot see" not in caplog.text


async def test_the_opening_post_of_a_forum_thread_is_acknowledged(world):
    await world.start("discord", **discord({"id": FORUM, "mode": "auto", "scope": "thread"}))
    post = await world.discord.post_in_forum("A new topic")
    await OnDiscord(world.discord, post["id"]).sees("Okay.")
    await until(lambda: ("POST", ["channels", post["id"], "typing"], {}) in world.discord.calls)
    assert [each["emoji"]["name"] for each in post["reactions"]] == ["👀"]
