"""Text is found only by those who could already read it."""

import json
import sys

import pytest

from headway.demo.model import Step
from tests.peers.slack import BOT
from tests.support.people import OnDiscord, OnSlack, OnWeb
from tests.support.shell import headway_async
from tests.support.steps import write

CHAT = {
    "slack": {"channels": [{"id": "C1"}, {"id": "C2"}], "scope": "thread", "dm": {"allowlist": ["U1"]}},
    "discord": {
        "guilds": [{"id": "20", "channels": [{"id": "30"}, {"id": "31"}]}],
        "scope": "thread",
        "dm": {"allowlist": [1]},
    },
}
LINE = "def limit_logins(tries_a_minute=5, locks_the_account=False):\n"


def tool(name, **given):
    return f"mcp__headway__{name}", given


def recall(query, scope="all"):
    return tool("recall", query=query, scope=scope)


def result(world):
    """All that the latest turn's tools gave the model."""
    return world.sent().rpartition("Look it up")[2]


@pytest.mark.parametrize(
    ("platform", "database"),
    [("slack", "sqlite"), ("discord", "sqlite"), ("slack", "postgres"), ("discord", "postgres")],
)
async def test_a_channel_reaches_its_other_threads_and_never_a_dm_or_another_channel(
    world, request, platform, database
):
    if database == "postgres":
        world.env["HEADWAY_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    await world.start(platform, chat={platform: CHAT[platform]}, allowed_tools=["Bash"])
    places = {"slack": ("C1", "C2", "D1"), "discord": ("30", "31", "901")}[platform]

    async def tell(place, text, *steps):
        """Each time in a new thread."""
        world.model.plan(*steps)
        if platform == "slack":
            return await OnSlack(world.slack, place).ask(f"<@{BOT}> {text}")
        root = world.discord.write("A topic", place)["id"]
        thread = place if place == places[2] else await world.discord.open_thread(place, root)
        return await OnDiscord(world.discord, thread).ask(f"<@10> {text}")

    await tell(places[2], "The mascot is a heron", write(world.repo / "limits.py", LINE))
    await tell(places[1], "The mascot is a badger")
    await tell(places[0], "The mascot is a walrus")
    found = await headway_async("recall", "mascot", "--json", cwd=world.repo, env=world.env)
    ids = {hit["text"].split()[-1]: hit["id"] for hit in json.loads(found.stdout)}
    assert ids.keys() >= {"heron", "badger", "walrus"}

    reads = [tool("recall_read", id=ids[animal]) for animal in ("heron", "badger")]
    in_its_shell = ("Bash", {"command": f"{sys.executable} -m headway recall mascot"})
    looks = [recall("mascot"), *reads, tool("why", location="limits.py:1"), in_its_shell]
    await tell(places[0], "Look it up", Step(tools=looks))
    assert "walrus" in result(world)
    assert not any(animal in json.dumps(world.model.calls[-1].body) for animal in ("heron", "badger"))

    await tell(places[2], "Look it up", Step(tools=[recall("mascot"), tool("why", location="limits.py:1")]))
    assert result(world).count("heron") >= 2 and "walrus" not in result(world)


async def test_a_private_thread_is_not_found_or_listed_from_its_channel(world):
    channel = await world.start("discord")
    private = OnDiscord(world.discord, await world.discord.open_thread("30", is_private=True))
    await private.ask("The mascot is a heron")
    await channel.ask("The mascot is a walrus")
    await channel.ask("!recall mascot", "Recall")
    await channel.ask("!threads", "Conversations")
    await channel.ask("!forget heron", "No message in this channel")
    assert "heron" not in channel.text
    assert "walrus" in await private.ask("!recall mascot", "Recall")
    await channel.ask("!pin channel: One mascot is enough", "Pinned")
    found = await channel.ask("!recall mascot heron", "Recall")
    assert "One mascot is enough" in found and "Nothing that was searched has “heron”" in found


async def test_the_agent_looks_past_a_reset_and_the_config_can_keep_it_home(world):
    person = await world.start("slack", "web")
    world.model.plan(write(world.repo / "limits.py", LINE), Step("Five tries, and nobody is locked out."))
    await person.ask("Limit the logins of the walrus", "Five tries")
    await person.ask("!reset", "Session reset")
    world.model.plan(Step(tools=[tool("recall", query="logins", scope="conversation")]))
    await person.ask("Look it up")
    assert "walrus" not in result(world)
    world.model.plan(Step(tools=[recall("logins")]))
    await person.ask("Look it up")
    assert "walrus" in result(world)
    why = await person.ask("!why limits.py:1", "Why")
    assert "Limit the logins of the walrus" in why and "nobody is locked out" in why and "archives/C1" in why

    page, other_chat = await OnWeb(world).listen(), OnWeb(world, "coder:web:other")
    await other_chat.say("The narwhal's logins are free")
    await page.sees("Okay.")
    found = await page.ask("!recall logins", "Recall")
    assert "narwhal" in found and "walrus" not in found

    await world.stop()
    await world.start("slack", "web", recall={"scope": "conversation"})
    page = await OnWeb(world).listen()
    await page.ask("!recall narwhal", "Nothing in this conversation")
