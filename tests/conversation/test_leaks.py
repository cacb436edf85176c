"""Nothing of a DM reaches a channel, through any command or any tool. New ones join this by themselves."""

import os
import re
from collections import deque

import pytest

from headway.chat.table import COMMANDS
from headway.demo.model import Step
from headway.store import inbox, outbox
from tests.memory.support import code_of
from tests.support.people import OnSlack
from tests.support.shell import git, headway_async
from tests.support.steps import bash, write
from tests.support.waiting import until

CHAT = {"slack": {"channels": [{"id": "C1", "mode": "auto"}], "dm": {"allowlist": ["U1"]}}}
WORDS = {"message": "heron", "file": "egret", "label": "stork", "pin": "ibis", "command": "crane"}
PLANTED = re.compile("|".join(WORDS.values()), re.IGNORECASE)
SHARED = "marsh"  # It stands beside each of them, so that a search or a prefix would find them.
OWN_TOOL = "mcp__headway__"
ONCE = (
    "reset",
    "done",
    "fork",
    "handoff",
    "compact",
    "later",
    "steer",
    "run",
    "retry",
)  # Each starts or ends work.


@pytest.mark.parametrize("isolation", ["worktree", "shared"])
async def test_no_command_and_no_tool_shows_a_channel_what_a_dm_holds(world, isolation):
    world.slack.post_limit.per_second = 10**6
    world.env["ENABLE_TOOL_SEARCH"] = os.environ["ENABLE_TOOL_SEARCH"] = (
        "false"  # Else no call lists the tools.
    )
    await world.start(chat=CHAT, isolation=isolation, allowed_tools=["Bash(echo *)"], approvers=["U1", "U2"])
    owner, other = OnSlack(world.slack, "D1"), OnSlack(world.slack, "C1", "U2")
    await owner.ask(f"The {SHARED} has a {WORDS['message']}")
    record, session = world.stored("coder:slack:D1")
    folder = world.repo if isolation == "shared" else record.worktree.path
    world.model.plan(
        write(f"{folder}/{SHARED}.py", code_of(f"{SHARED}_{WORDS['file']}")),
        bash(f"echo {SHARED} {WORDS['command']}"),
    )
    await owner.ask("Write it down")
    await owner.ask(f"!pin {SHARED} {WORDS['pin']}", "Pinned")
    await owner.ask(f"!checkpoint {SHARED} {WORDS['label']}", "saved")
    if isolation == "shared":  # There the file itself is everybody's. Its checkpoints are not.
        world.model.plan(bash(f"rm {SHARED}.py"))
        await owner.ask("Remove it")
    entry = re.search(
        r"id (\S+)", (await headway_async("recall", WORDS["message"], cwd=world.repo, env=world.env)).stdout
    )[1]
    names = [each.name for each in world.project.checkpoints()]
    guesses = [
        "",
        SHARED,
        "x",
        f"{SHARED}.py",
        "latest",
        session.id,
        record.id,
        f"--read {entry}",
        f"--read {session.id}",
        *names,
    ]
    world.model.calls = deque()
    await other.ask("Hello")

    async def is_quiet():
        return not await world.store.run(
            lambda db: inbox.open_messages(db, "coder:slack:C1") or outbox.next_pending(db, "coder:slack:C1")
        )

    values = [SHARED, f"{SHARED}.py", entry, session.id, "--uncommitted"]
    tools = [each for each in world.model.calls[-1].body["tools"] if each["name"].startswith(OWN_TOOL)]
    assert f"{OWN_TOOL}recall" in [each["name"] for each in tools]
    for tool in tools:
        schema = tool["input_schema"]
        texts = [name for name in schema.get("required", []) or ["query"] if name in schema["properties"]]
        world.model.plan(Step(tools=[(tool["name"], dict.fromkeys(texts, each)) for each in (*values, "")]))
        await other.ask(f"Use {tool['name']}")
    for command in sorted({each.name for each in COMMANDS.values()}, key=ONCE.__contains__):
        for guess in guesses[:2] if command in ONCE else guesses:
            await other.say(f"!{command} {guess}")
            await until(is_quiet)
        if command in ONCE:
            await other.ask(f"After {command}")

    seen = [
        other.text,
        *(each.decode() for each in (await other.files()).values()),
        git(world.repo, "branch", "--all"),
    ]
    seen += ["\n".join(each.texts) for each in world.model.calls]
    assert PLANTED.findall("\n".join(seen)) == [] and "session " in other.text
    assert set(PLANTED.findall(await owner.ask(f"!recall {SHARED} --limit 30", "Recall"))) >= {
        "heron",
        "crane",
        "ibis",
    }


@pytest.mark.parametrize(
    "variables",
    [{"CLAUDE_CODE_SESSION_ID": "plain"}, {"CLAUDE_CODE_SESSION_ID": "other", "HEADWAY_RUN": "x"}],
)
async def test_an_agent_s_shell_has_the_reach_of_its_own_session(world, variables):
    await world.start(chat=CHAT)
    await OnSlack(world.slack, "D1").ask(f"The {SHARED} has a heron")
    _, session = world.stored("coder:slack:D1")

    async def printed(*arguments, **more):
        done = await headway_async(*arguments, cwd=world.repo, env=world.env | variables | more, status=None)
        return done.stdout + done.stderr

    config = ("--config", str(world.config))
    for arguments in (
        ("recall", SHARED, *config),
        ("recall", SHARED, "--conversation", "coder:slack:D1", *config),
        ("log", *config),
        ("log", session.id),
        ("forget", SHARED, *config),
        ("brief", "--session", session.id),
        ("status", *config),
        ("status", "--session", session.id),
        ("worktrees", *config),
    ):
        assert "heron" not in await printed(*arguments), arguments
    assert "does not run inside" in await printed("backup", *config)
    assert "heron" in await printed("recall", SHARED, CLAUDE_CODE_SESSION_ID=session.id, HEADWAY_RUN="x")
