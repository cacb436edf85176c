import asyncio
import json
import re

import pytest
from yarl import URL

from headway.connectors.slack.api import is_under
from headway.connectors.slack.connector import SlackConnector
from headway.demo.model import Step
from headway.errors import HeadwayError
from headway.store import inbox
from tests.peers.slack import BOT, BOT_TOKEN, reactions_of
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.waiting import until


def slack(**settings):
    return {"chat": {"slack": settings}}


MENTION = slack(channels=[{"id": "C1"}])


async def test_the_status_has_its_documented_shape(world):
    person = await world.start(mcp_servers={"search": {"command": "false"}})
    (world.repo / "new.txt").touch()
    world.model.plan(Step("Okay.", tokens=110_003), Step("Okay.", tokens=122_003))
    await person.ask("One")
    await person.ask("Two")
    shown = re.sub(r"<!date\^\d+\^\{date_short_pretty\} \{time\}\|[^>]+>", "TIME", await person.status())
    assert re.sub(r"\b\d+s$", "SECONDS", shown, flags=re.MULTILINE) == (
        "📊 *coder Status*\n\n"
        "*Connection*\n🟢 connected\nBot: coder-bot\nUptime: SECONDS\n\n"
        f"*Session*\nID: `{world.transcripts()[0].stem}`\n"
        "Started: TIME\nDuration: SECONDS\nLast activity: TIME\n"
        "Messages: 2 (2 prompts)\nCost: $0.11\n\n"
        "*Context Window*\n▰▰▰▰▰▰▱▱▱▱ 122,003 / 200,000 tokens\n39% remaining\n"
        "Auto-compact at 167,000 (about 4 turns at this pace)\nLast updated: TIME\n\n"
        f"*Workspace*\nBranch: `main`\nUncommitted changes: 1\nPath: {world.repo}\n\n"
        "*Configuration*\nModel: claude-sonnet-4-6\nPermissions: acceptEdits\nMCP Servers: search (failed)"
    )


@pytest.mark.parametrize("variable", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
@pytest.mark.parametrize("value", ["xoxb-wrong", ""])
async def test_a_bad_token_stops_the_start_and_is_named(world, variable, value):
    world.env[variable] = value
    with pytest.raises(HeadwayError, match=variable):
        await world.start()


async def test_a_mention_runs_once_however_often_it_is_delivered(world):
    person = await world.start(**MENTION)
    await person.say("Not for the bot")
    message = await person.say(f"<@{BOT}> see <http://a.invalid|a.invalid> &amp; <#C9|dev>")
    assert await world.slack.event(message)
    await world.slack.event({**message, "ts": "1.1", "subtype": "message_changed"})
    await world.slack.event({**message, "ts": "1.2", "bot_id": "B9"})
    await person.sees("Okay.")
    assert "Messages: 1 (1 prompt)" in await person.ask(f"<@{BOT}> !status", " Status")
    assert world.model.calls[0].prompt == "[name-of-U1 (U1) writes]\nsee a.invalid & #dev"
    assert (len(world.slack.posts()), reactions_of(message)) == (2, ["eyes"])


async def test_an_answer_that_comes_before_a_draft_is_due_is_a_single_post(world, monkeypatch):
    monkeypatch.setattr(SlackConnector, "draft_delay", 60)
    person = await world.start()
    world.model.plan(Step("One two three.", pace=0.2))
    await person.ask("Go", "three.")
    assert not world.slack.called("chat.update")


async def test_answers_go_where_the_message_was_written(world):
    person = await world.start(**MENTION)
    parent = world.slack.write("A thread")
    await person.ask(f"<@{BOT}> in the channel")
    await person.ask(f"<@{BOT}> in the thread", thread_ts=parent["ts"])
    await person.ask("and no mention is needed now", thread_ts=parent["ts"])
    assert [each.get("thread_ts") for each in world.slack.posts()] == [None, parent["ts"], parent["ts"]]
    assert len(world.transcripts()) == 1


async def test_thread_scope_gives_each_thread_a_session(world):
    person = await world.start(
        **slack(scope="thread", channels=[{"id": "C1", "mode": "auto", "context_messages": 0}])
    )
    await person.ask("First topic")
    await person.ask("Second topic")
    await person.ask("!pin For which?", "Send that in the thread")
    await person.ask("More", thread_ts=world.slack.posts()[0]["thread_ts"])
    assert "First topic" in world.sent() and "Second topic" not in world.sent()


async def test_agents_on_one_token_share_a_connection(world):
    other = {"name": "writer", **slack(channels=[{"id": "C3", "mode": "auto"}, {"id": "C1"}])}
    person = await world.start(others=[other])
    assert "writer Status" in await OnSlack(world.slack, "C3").status()
    assert "coder Status" in await person.status()
    await person.ask("writer: !status", "writer Status")
    assert len(world.slack.sockets) == 1


@pytest.mark.parametrize(
    ("settings", "channel", "user", "is_heard"),
    [
        ({}, "C9", "U1", False),
        ({"allowed_users": ["U2"]}, "C1", "U1", False),
        ({"allowed_users": ["U2"]}, "C1", "U2", True),
        ({"allowed_users": []}, "C1", "U1", False),
        (slack(allowed_users=["U2"]), "C1", "U1", False),
        ({}, "D1", "U1", False),
        (slack(dm={"enabled": True, "allowlist": []}), "D1", "U1", False),
        (slack(dm={"allowlist": ["U1"]}), "D1", "U1", True),
        (slack(dm={"allow_everyone": True}), "D1", "U1", True),
        (slack(dm={"allow_everyone": True, "blocklist": ["U1"]}), "D1", "U1", False),
    ],
)
async def test_who_is_heard(world, settings, channel, user, is_heard):
    await world.start("slack", **settings)
    await world.slack.say("!help", channel, user)  # It returns once the message is stored, or dropped.
    assert (world.stored(f"coder:slack:{channel}") is not None) == is_heard
    assert ("payload" not in await world.slack.slash("status", channel, user)) == is_heard


async def test_buttons_outlive_a_restart_and_pass_the_access_check(world):
    person = await world.start(allowed_users=["U1"])
    await person.ask("Hello")
    await world.slack.slash("status")
    await person.sees("coder Status")
    await world.restart()
    await OnSlack(world.slack, user="U2").press("Checkpoint")
    await person.press("Checkpoint")
    await person.sees("saved")
    assert world.labels().count(None) == 1


async def test_history_is_from_permitted_users_and_never_from_before_a_reset(world):
    world.slack.write("from a colleague", user="U2")
    world.slack.write("from a stranger", user="U3")
    person = await world.start(allowed_users=["U1", "U2"], **MENTION)
    await person.ask(f"<@{BOT}> first")
    assert re.search(r'from="name-of-U2".*>\nfrom a colleague', world.sent())
    assert "stranger" not in world.sent()
    await person.ask("!reset", "reset")
    await person.say("after the reset")
    await person.ask(f"<@{BOT}> second")
    assert "after the reset" in world.sent() and "colleague" not in world.sent()


async def test_the_token_goes_only_to_slack_s_file_host(world):
    person = await world.start(**slack(attachments={"max_file_size_mb": 0.001}))
    elsewhere = {"name": "a", "url_private_download": f"http://{world.discord.host}/cdn/1"}
    understated = {**world.slack.attachment("b", b"x" * 2000), "size": 1}
    await world.slack.say("Look", files=[elsewhere, understated], subtype="file_share")
    await person.sees("Okay.")
    assert "not on Slack's own file host" in person.text and "the limit is" in person.text
    assert (world.discord.downloads, world.slack.downloads) == ([], [f"Bearer {BOT_TOKEN}"])


async def test_concurrent_drafts_share_the_edit_budget(world):
    await world.start(instances={"max_concurrent": 2})
    world.model.plan(Step("word " * 80 + "end", pace=0.05, times=2))
    people = [OnSlack(world.slack, channel) for channel in ("C1", "C2")]
    await asyncio.gather(*(each.ask("Go", "word end") for each in people))
    assert [len(each.messages) for each in people] == [1, 1]
    assert world.slack.called("chat.update") and world.slack.edit_limit.refusals == 0


@pytest.mark.parametrize("word", ["слово ", "言葉です。"])
async def test_a_long_draft_in_another_script_becomes_the_answer(world, word, quick_drafts):
    person = await world.start()
    world.model.plan(Step(word * 590, hold=(hold := asyncio.Event())))
    await person.ask("Go", "Writing…", in_draft=True)
    hold.set()
    await until(lambda: "Writing…" not in person.text and person.text.count(word.strip()) >= 589)


async def test_a_mention_that_arrives_first_and_without_its_file_is_one_turn_with_it(world):
    person = await world.start(**MENTION)
    world.slack.mention_comes_first = True
    await person.ask(f"<@{BOT}> read this", files=[("a.txt", b"a")])
    assert "a.txt" in world.sent() and len(world.model.calls) == 1


async def test_shared_unready_and_moved_files_are_fetched(world):
    person, server = await world.start(), world.slack
    shared, unready = server.attachment("a.txt", b"a"), server.attachment("b.txt", b"b", unready=1)
    moved = server.attachment("c.txt", b"", moved_to=server.attachment("", b"c")["url_private_download"])
    away = server.attachment("d.txt", b"", moved_to=world.discord.attachment("", b"d")["url"])
    bare = [{"id": each["id"], "file_access": "check_file_info"} for each in (shared, unready)]
    await server.say("Look", files=[*bare, moved, away], subtype="file_share")
    await person.sees("Okay.")
    saved = {path.name: path.read_bytes() for path in world.repo.glob(".headway-attachments/*/*")}
    assert saved == {"1-a.txt": b"a", "2-b.txt": b"b", "3-c.txt": b"c"}
    assert "d.txt` did not reach the agent" in person.text and not world.discord.downloads
    server.scopes.remove("files:read")
    assert "e.txt" in await person.ask("Again", "files:read", files=[("e.txt", b"e")])


async def test_a_group_dm_is_heard_under_the_dm_rules(world):
    await world.start(**slack(dm={"allowlist": ["U1"]}))
    group = OnSlack(world.slack, "G1")
    await world.slack.say(f"<@{BOT}> let me in", "G1", "U2")
    await group.ask("Hello")
    await world.stop()
    await group.say("Meanwhile")
    await world.start()
    await group.sees("Okay.", times=2)
    await world.slack.slash("status", "G1")
    assert "Messages: 2 (2 prompts)" in await group.sees("coder Status") and "let me in" not in world.sent()


async def test_a_slash_command_is_answered_where_the_bot_has_not_joined(world):
    world.slack.not_joined.add("C1")
    await world.start()
    await world.slack.slash("status")
    [answer] = await until(lambda: world.slack.responses)
    assert "No active session" in answer["text"] and "/invite @coder-bot" in str(answer["blocks"])
    assert (answer["response_type"], answer["authorization"]) == ("ephemeral", None)


async def test_the_slash_command_has_the_configured_name_and_picks_its_agent(world):
    person = await world.start(others=[{"name": "writer", **slack(slash_command="/writer")}])
    await world.slack.slash("status", command="/writer")
    await person.sees("writer Status")
    printed = await headway_async("config", "manifest", "--agent", "writer", cwd=world.root, env=world.env)
    features = json.loads(printed.stdout)["features"]
    assert features["agent_view"]["agent_description"]
    commands = features["slash_commands"]
    assert [each["command"] for each in commands] == ["/headway", "/writer"]


@pytest.mark.parametrize(
    ("refused", "shown"), [(set(), ["header", "section", "table", "section"]), ({"table"}, [])]
)
async def test_headings_and_tables_are_real_unless_slack_refuses_them(world, refused, shown):
    world.slack.refused_blocks = refused
    person = await world.start()
    world.model.plan(Step("# Plan\n\nFirst.\n\n| a | b |\n|---|---|\n| <!here> | |\n\nOkay."))
    assert "*Plan*" in await person.ask("Go")
    assert [block["type"] for block in world.slack.posts()[0]["blocks"]] == shown


@pytest.mark.parametrize("ending", ["answer", "stop", "kill"])
async def test_the_thread_s_status_line_shows_while_the_agent_works(world, ending, quick_drafts):
    world.configure(**slack(scope="thread"))
    gateway = await (world.spawn("start") if ending == "kill" else world.start())
    world.model.plan(Step("Okay.", hold=(hold := asyncio.Event())))
    thread = (await world.slack.say("Go"))["ts"]
    await until(lambda: world.slack.sessions.get(thread) == "processing")
    if ending == "kill":
        await gateway.kill()
        await world.start()
    elif ending == "stop":
        await world.stop()
    hold.set()
    await until(lambda: world.slack.sessions[thread] == "active")


async def test_a_status_is_set_once_and_its_end_is_sent_until_slack_takes_it(world, quick_drafts):
    person = await world.start(**slack(scope="thread"))
    world.model.plan(Step("one two three four five six", pace=0.2, hold=(hold := asyncio.Event())))
    thread = (await person.say("Go"))["ts"]
    await person.sees("six", in_draft=True)
    world.slack.faults["agents.sessions.setStatus"] += ["429", "500"]
    hold.set()
    await until(lambda: world.slack.sessions[thread] == "active")
    sent = [each["status"] for each in world.slack.called("agents.sessions.setStatus")]
    assert sent == ["processing", "active", "active", "active"]


async def test_slack_s_stop_button_stops_the_agent_that_works_in_the_thread(world, quick_drafts):
    settings = {"allowed_users": ["U1"], **slack(scope="thread")}
    person = await world.start(others=[{"name": "writer", **settings}], **settings)
    world.model.plan(Step("Endless", hold=asyncio.Event()))
    thread = (await person.say("writer: Go"))["ts"]
    await until(lambda: world.model.calls and world.slack.sessions.get(thread) == "processing")
    await world.slack.press_stop(thread, user="U2")
    assert len(await world.store.run(inbox.latest, f"writer:slack:C1:{thread}", 9)) == 1
    await world.slack.press_stop(thread)
    await until(lambda: "Stopped" in person.thread(thread) and world.slack.sessions[thread] == "active")
    world.slack.sessions[left_on := world.slack.write("Old")["ts"]] = "processing"
    await world.slack.press_stop(left_on)
    await person.sees("Nothing is running")
    assert world.slack.sessions[left_on] == "active"


async def test_a_pasted_table_reaches_the_agent_as_text(world):
    def rich(text):
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
        return {"type": "rich_text", "elements": [section]}

    rows = [
        [rich("Name"), rich("Count")],
        [{"type": "raw_text", "text": "a|b &amp;\nc"}, {"type": "raw_number", "value": 0}],
        [None, {"type": "raw_number", "value": 1200, "text": "1,200"}],
    ]
    pasted = [{"id": 1, "fallback": "[no preview available]", "blocks": [{"type": "table", "rows": rows}]}]
    person = await world.start(**MENTION)
    world.slack.write("", user="U2", attachments=pasted)
    await person.ask(f"<@{BOT}> Sum it", attachments=pasted)
    table = "| Name | Count |\n| --- | --- |\n| a\\|b &amp; c | 0 |\n|  | 1,200 |"
    assert world.model.calls[0].prompt.endswith(f"Sum it\n\n{table}")
    assert world.sent().count("|  | 1,200 |") == 2 and "no preview" not in world.sent()


async def test_an_app_that_is_no_agent_gets_the_older_status_line(world, quick_drafts):
    world.slack.scopes.remove("assistant:write")
    person = await world.start(**slack(scope="thread"))
    world.model.plan(Step("Okay.", hold=(hold := asyncio.Event())))
    thread = (await person.say("Go"))["ts"]
    await person.sees("Writing…", in_draft=True)
    await until(lambda: world.slack.statuses.get(thread) == "is working…")  # The draft's post cleared it.
    hold.set()
    await until(lambda: world.slack.statuses[thread] == "")


async def test_an_app_without_the_optional_scopes_works_and_the_doctor_names_them(world):
    world.slack.scopes -= {"mpim:history", "mpim:read", "assistant:write"}
    person = await world.start(allowed_users=["U1"], **slack(dm={"allowlist": ["U1"]}))
    await world.slack.say(f"<@{BOT}> anyone?", "G1")
    await person.ask("Hello")
    found = (await headway_async("doctor", cwd=world.root, env=world.env)).stdout
    assert re.search(r"! Slack: .*mpim:history, mpim:read.*group DM", found)
    assert re.search(r"! Slack: .*not declared an agent.*headway config manifest", found)


@pytest.mark.parametrize(
    ("address", "is_slack_s"),
    [
        ("https://files.slack.com/x", True),
        ("https://files-origin.slack.com/x", True),
        ("http://files.slack.com/x", False),
        ("https://files.slack.com:8443/x", False),
        ("https://notslack.com/x", False),
        ("https://files.slack.com.example.invalid/x", False),
    ],
)
def test_which_hosts_are_slack_s_own(address, is_slack_s):
    assert is_under(URL(address), URL("https://slack.com/api/")) == is_slack_s
