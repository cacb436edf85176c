"""What is forgotten stays forgotten."""

import json
from pathlib import Path

from headway.context.entries import ERASED
from headway.demo.model import Step
from tests.conversation.test_walls import tool
from tests.peers.slack import BOT
from tests.support.shell import git, headway_async
from tests.support.steps import write

THREADS = {"slack": {"channels": [{"id": "C1"}], "scope": "thread"}}


def holders(world, word):
    """Each file or name that holds the word, except for Claude Code's own."""
    claude_s_own = [world.home / each for each in (".claude/projects", ".claude/tasks", ".claude/debug")]
    return [
        str(path)
        for path in world.root.rglob("*")
        if word in str(path.relative_to(world.root))
        or (
            path.is_file()
            and not any(map(path.is_relative_to, claude_s_own))
            and word.encode() in path.read_bytes()
        )
    ]


async def test_no_file_no_name_and_no_later_model_call_holds_it(world):
    person = await world.start(chat=THREADS, isolation="worktree")
    # A plain word, so that nothing takes it for a secret and the branch is named after it.
    task = ("TaskCreate", {"subject": "Call quokka", "description": "Soon"})
    later = tool("wake_up", prompt="Ask about quokka", delay_seconds=3600)
    proposal = tool("propose_pin", text="Trust quokka")
    world.model.plan(Step(tools=[task, later, proposal, tool("note", goal="Please quokka")]))
    await person.ask(f"<@{BOT}> The client quokka wants a shop")
    root = world.slack.posts("C1")[0]["thread_ts"]
    conversation, thread = f"coder:slack:C1:{root}", {"thread_ts": root}
    worktree = world.stored(conversation)[0].worktree
    assert "quokka" in worktree.branch
    world.model.plan(write(Path(worktree.path, "shop.py"), "pass\n"))
    await person.ask("Build it for quokka", files=[("a.txt", b"quokka", "text/plain")], **thread)
    for scope in ("", "channel: ", "project: "):
        await person.ask(f"!pin {scope}Never name quokka", "Pinned", **thread)
    await person.ask("Go on", **thread)
    await person.ask("!checkpoint for quokka", "saved", **thread)
    await person.ask("!undo --yes", "Undid", **thread)
    await person.ask("!brief", "<headway-brief>", **thread)
    assert "quokka" in (await headway_async("recall", "client", cwd=world.repo, env=world.env)).stdout

    preview = await person.ask("!forget QUOKKA", "would erase", **thread)
    assert all(
        each in preview for each in ("pin: Never name", "wake-up", "pin of the project", "branch", "1-a.txt")
    )
    done = await person.ask("!confirm", "Erased", **thread)
    assert "The chat itself" in done and "Claude Code's own transcript" in done
    await person.ask("!reset", "Session reset", **thread)
    # A thread's first message is quoted to each new session, and the chat still has it.
    world.model.plan(Step(tools=[tool("read_thread"), tool("recall", query="client", scope="all")]))
    await person.ask("What now?", **thread)
    assert ERASED in world.sent() and "quokka" not in json.dumps(world.model.calls[-1].body).lower()
    assert (
        git(worktree.path, "branch", "--show-current").strip()
        == world.stored(conversation)[0].worktree.branch
    )
    await world.stop()
    assert holders(world, "quokka") == []


async def test_a_pushed_branch_keeps_its_name_and_the_reply_says_so(world):
    person = await world.start(isolation="worktree")
    await person.ask("The client quokka wants a shop")
    worktree = world.stored()[0].worktree
    git(world.repo, "update-ref", f"refs/remotes/origin/{worktree.branch}", "HEAD")
    await person.ask("!forget quokka", "would erase")
    assert f"{worktree.branch}, which is pushed" in await person.ask("!confirm", "Erased")


async def test_a_secret_never_names_a_branch_and_the_shell_forgets_it_under_a_running_gateway(world):
    person = await world.start(isolation="worktree")
    world.model.plan(Step(tools=[("TaskCreate", {"subject": "Rotate zebra7quokka9", "description": "Soon"})]))
    await person.ask("The db password is zebra7quokka9")
    assert "zebra" not in git(world.repo, "branch", "--all")
    forget = ("forget", "zebra7quokka9", "--conversation", "coder:slack:C1", "--yes")
    await headway_async(*forget, cwd=world.root, env=world.env)
    assert "zebra" not in await person.ask("!brief", "<headway-brief>")
    assert "zebra" not in await person.ask("!threads", "Conversations")
    await world.stop()
    assert holders(world, "zebra7quokka9") == []


async def test_claude_code_s_own_memory_is_off_unless_it_is_asked_for(world):
    person = await world.start()
    await person.ask("Hello")
    assert "MEMORY.md" not in json.dumps(world.model.calls[-1].body)
    await world.stop()
    await world.start(auto_memory=True)
    await person.ask("!reset", "Session reset")
    await person.ask("Hello")
    assert "MEMORY.md" in json.dumps(world.model.calls[-1].body)
