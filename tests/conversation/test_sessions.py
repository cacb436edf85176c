import asyncio
import os
import re
import time

import pytest

from headway.demo.model import Step
from headway.errors import HeadwayError
from headway.history.tables import passages
from headway.store import outbox, tables
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.waiting import until


async def test_a_session_and_its_cost_survive_a_restart(world):
    person = await world.start()
    world.model.plan(Step("Okay.", tokens=100_000, times=2))
    await person.ask("Remember the walrus")
    await world.restart()
    assert "100,000 / 200,000" in await person.status()
    await person.ask("And now?")
    assert "walrus" in world.sent() and len(world.transcripts()) == 1
    assert "Cost: $0.10\nInput: 6 tokens\nCache: 189,994 tokens read" in await person.ask("!usage", "Usage")


async def test_the_state_is_private_and_has_one_gateway(world):
    await world.start()
    state = world.root / ".headway"
    assert (state.stat().st_mode & 0o777, (state / "headway.db").stat().st_mode & 0o777) == (0o700, 0o600)
    assert (state / ".gitignore").read_text() == "*\n"
    assert "already running" in (await headway_async("start", cwd=world.root, env=world.env, status=1)).stderr


async def test_a_store_in_the_agent_s_reach_is_moved_unless_its_place_was_chosen(world):
    person = await world.start()
    await person.ask("!pin Before", "Pinned")
    await person.ask("About walruses")
    await world.stop()
    old = (world.root / ".headway").rename(world.repo / ".headway")
    world.config = world.repo / "headway.yaml"
    world.configure(working_directory=".")
    await (await world.spawn("start", "--config", world.config, "--state-dir", old)).stop()
    assert (old / "headway.db").exists()
    await world.spawn("start", "--config", world.config, ready=f"The store has moved from {old} to ")
    assert not old.exists()
    await person.ask("!pins", "Before")
    found = await headway_async("recall", "walruses", cwd=world.repo, env=world.env)
    assert "About «walruses»" in found.stdout


async def test_history_and_transcripts_stay_until_history_days_is_set(world):
    def age(db):
        db.execute(tables.sessions.update().values(updated_at=long_ago))
        db.execute(passages.update().values(at=long_ago))
        db.execute(tables.outbox.update().values(created_at=long_ago))

    async def has_no_replies():
        return not await world.store.run(outbox.latest, "coder:slack:C1", 1)

    person, long_ago = await world.start(), time.time() - 400 * 86400
    await person.ask("About walruses")
    await person.ask("!reset", "Session reset")
    await person.ask("About otters")
    await world.store.run(age)
    await world.stop()
    (of_another_gateway := world.home / ".claude/projects/headway-other").mkdir()
    (of_another_gateway / "other.jsonl").touch()
    for transcript in world.transcripts():
        os.utime(transcript, (long_ago, long_ago))
    await world.start()
    await until(has_no_replies)
    await person.ask("!recall walruses", "About")
    assert len(world.transcripts()) == 3

    await world.stop()
    await world.start(fleet={"gateway": {"history_days": 365}})
    await until(lambda: {each.stem for each in world.transcripts()} == {"other", world.stored()[1].id})
    await person.ask("!recall walruses", "Nothing")


async def test_an_expired_session_is_replaced_with_a_notice_and_the_brief(world):
    person = await world.start(chat={"slack": {"session_expiry_hours": 0.0001}})
    await person.ask("The first request")
    await until(lambda: (loaded := world.stored())[0].has_expired(loaded[1]))
    assert "No active session" in await person.status()
    await person.ask("The second")
    assert "expired" in person.text and "answered]\nThe first request" in world.sent()


async def test_a_lost_transcript_is_told_and_the_message_is_answered(world):
    person = await world.start()
    await person.ask("The first request")
    await world.stop()
    world.transcripts()[0].unlink()
    await world.start()
    await person.ask("The second")
    assert "transcript is gone" in person.text and world.sent().count("<headway-brief>") == 1


async def test_a_reset_holds_mid_turn_and_leaves_the_pins_only(world):
    person = await world.start()
    await person.ask("!pin Keep this", "Pinned")
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await person.ask("The old request", "Working", in_draft=True)
    await person.ask("!reset", "Session reset")
    assert "No active session" in await person.status()
    await person.ask("The new request")
    assert "Keep this" in world.sent()
    assert "old request" not in world.sent() and "<headway-brief>" not in world.sent()


async def test_turns_run_one_at_a_time_in_order(world):
    world.model.improvise = lambda call: Step(f"re: {call.prompt.splitlines()[-1]}")
    person = await world.start(mid_turn="queue")
    for number in range(8):
        await person.say(f"m{number}")
    await person.sees("re: m7")
    assert re.findall(r"re: m(\d)", person.text) == list("01234567")


async def test_max_concurrent_holds_other_channels_back(world):
    first, second = await world.start(), OnSlack(world.slack, "C2")
    world.model.plan(Step("Busy", hold=(hold := asyncio.Event())))
    await first.ask("Go", "Busy", in_draft=True)
    await second.ask("Me too", "Queued behind the agent's other work")
    assert len(world.model.calls) == 1
    hold.set()
    await second.sees("Okay.")


async def test_processes_stay_warm_within_a_cap(world):
    person = await world.start(fleet={"gateway": {"max_warm_agents": 1}})
    await person.ask("One")
    warm = world.agent_processes("claude")
    await person.ask("Two")
    assert world.agent_processes("claude") == warm
    await OnSlack(world.slack, "C2").ask("Three")
    assert len(now := world.agent_processes("claude")) == 1 and now != warm


async def test_an_idle_process_ends_and_its_session_resumes(world):
    person = await world.start(fleet={"gateway": {"idle_timeout_minutes": 0.001}})
    await person.ask("About walruses")
    await until(lambda: not world.agent_processes())
    await person.ask("Go on")
    assert "About walruses" in world.sent()


async def test_sessions_can_be_listed_and_resumed_but_only_one_s_own(world):
    person, neighbour = await world.start(), OnSlack(world.slack, "C2")
    world.model.plan(Step("Okay.", tokens=50_000))
    await person.ask("About walruses")
    first = world.stored()[1].id
    await person.ask("!reset", "reset")
    await person.ask("About otters")
    listing = await person.ask("!sessions", "Sessions")
    assert first[:8] in listing and "50,000" in listing and "claude --resume" in listing
    assert "50,000 / 200,000" in await person.ask(f"!status {first[:8]}", " Status")
    for command in ("status", "resume"):
        await neighbour.ask(f"!{command} {first}", "No session of this conversation")
    await person.ask(f"!resume {first[:8]}", "Resumed")
    await person.ask("Go on")
    assert "walruses" in world.sent() and "otters" not in world.sent()


async def test_model_footer_and_context(world):
    person = await world.start()
    await person.ask("!footer always", "every answer")
    await person.ask("!model claude-haiku-4-5", "next message")
    await world.restart()
    world.model.plan(Step("Okay.", tokens=50_000))
    assert "75% remaining" in await person.ask("Go")
    assert world.model.calls[-1].body["model"] == "claude-haiku-4-5"
    table = await person.ask("!context", "System prompt")
    assert sum(int(each.replace(",", "")) for each in re.findall(r" ([\d,]+) +\d+%\n", table)) == 200_000


@pytest.mark.parametrize("text", ["/clear", "see @secret.txt"])
async def test_a_message_is_never_a_claude_code_command(world, text):
    (world.repo / "secret.txt").write_text("never asked for")
    person = await world.start("web")
    await person.ask(text)
    assert text in world.sent() and "never asked for" not in str(world.model.calls[-1].body)


async def test_a_missing_working_directory_stops_the_start(world):
    with pytest.raises(HeadwayError, match="working_directory"):
        await world.start(working_directory="nowhere")


async def test_a_confirmed_reset_comes_before_the_queue_and_leaves_nothing_to_retry(world):
    person = await world.start()
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await person.ask("The old request", "Working", in_draft=True)
    await person.ask("!later The queued one", "Queued")
    await person.ask("!reset ask", "A reset ends")
    await person.ask("!confirm")
    assert len(world.transcripts()) == 2 and "old request" not in world.sent()
    assert person.text.count("Queued") == 1
    await person.ask("!retry", "nothing to retry")


@pytest.mark.parametrize("goes_on", [True, False])
async def test_a_transcript_that_a_full_disk_tore_is_mended_and_that_is_told(world, goes_on):
    person = await world.start()
    for animal in ("walrus", "otter", "heron"):
        world.model.plan(Step(f"Noted the {animal}."))
        await person.ask(f"Remember a {animal}", "Noted")
    if goes_on:
        await person.ask("Remember a newt")
    await world.stop()
    # What a full disk leaves: the start of one row, and then whatever came once there was room again.
    [path] = world.transcripts()
    lines = path.read_bytes().splitlines(keepends=True)
    torn = next(number for number, line in enumerate(lines) if b"Noted the heron" in line)
    path.write_bytes(b"".join([*lines[:torn], lines[torn][:90], *lines[torn + 1 :] * goes_on]))
    for _ in range(2):
        await world.start()
        await person.ask("Which were they?")
        assert all(f"Remember a {each}" in world.sent() for each in ("walrus", "otter", "heron"))
        await world.stop()
    assert person.text.count("never written") == 1 and world.sent().count("<headway-brief>") == 1


async def test_a_command_with_text_that_it_does_not_take_asks_first(world):
    person = await world.start()
    await person.ask("One")
    await person.ask("!reset the password field", "nothing was done")
    assert "No active session" not in await person.status()
    await person.ask("!confirm", "Session reset")
    await person.ask("!pin See the log", "did not get `log.txt`", files=[("log.txt", b"text")])


async def test_a_failed_turn_fails_a_piped_chat(world):
    world.configure("terminal")
    world.model.plan(Step(error=(400, "Credit balance is too low")))
    done = await headway_async("chat", cwd=world.root, env=world.env, input="One\nTwo\n", status=1)
    assert "Okay." in done.stdout and "1 turn failed" in done.stderr


async def test_compacting_a_lost_transcript_says_so(world):
    person = await world.start()
    await person.ask("One")
    await world.restart()
    world.transcripts()[0].unlink()
    await person.ask("!compact", "transcript is gone")
