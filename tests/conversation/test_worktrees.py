"""A worktree for each conversation."""

import asyncio
import json
import os
import shutil
import signal
import threading
from pathlib import Path

from headway.demo.model import Step
from headway.status.workspace import Workspace
from tests.support.people import OnDiscord, OnSlack
from tests.support.shell import git, headway_async
from tests.support.steps import bash, wait_for_file
from tests.support.waiting import until

TEAM = {"isolation": "worktree", "allowed_tools": ["Bash"], "instances": {"max_concurrent": 3}}
COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -qam Work"


def own(world, channel="C1"):
    return world.stored(f"coder:slack:{channel}")[0].worktree


async def test_each_conversation_has_its_own_files_and_the_checkout_stays_as_it_is(world):
    for name, text in {
        ".gitignore": ".env\nbuilt\nother\n",
        ".worktreeinclude": ".env\n",
        ".env": "A=1",
        "other": "",
    }.items():
        (world.repo / name).write_text(text)
    git(world.repo, "add", ".")
    git(world.repo, "commit", "-qm", "Ignore")
    before = git(world.repo, "status", "--porcelain", "--ignored")
    first = await world.start(**TEAM, worktree={"setup": "echo once >> built; echo broken; exit 3"})
    second = OnSlack(world.slack, "C2")
    await first.ask("!checkpoint", "has no worktree now")
    world.model.plan(bash(f"echo one > app.py && {COMMIT} && echo more >> app.py"))
    await first.ask("Fix the login, please!")
    assert "status 3" in first.text and "broken" in first.text and "status 3" in world.sent()
    world.model.plan(bash("echo two > app.py"))
    await second.ask("Fix the login, please!")
    one, two = Path(own(world).path), Path(own(world, "C2").path)
    assert [(each / "app.py").read_text() for each in (one, two)] == ["one\nmore\n", "two\n"]
    assert own(world).branch.startswith("headway/fix-the-login-please-")
    assert "login" not in str(one) + str(list((world.repo / ".git/worktrees").iterdir()))
    assert (one / ".env").exists() and not (one / "other").exists()
    diff = await first.ask("!diff", "1 commit since main")
    assert "+one" in diff and "+more" in diff
    await world.restart()
    await first.ask("!handoff", "Handed off")
    assert "1 commit ahead of `main`" in await first.status() and (one / "built").read_text() == "once\n"
    await second.ask("!undo", "Undoing")
    await second.ask("!confirm", "Undid")
    assert (two / "app.py").read_text() == "print('hello')\n"
    listed = json.loads((await headway_async("worktrees", "--json", cwd=world.root)).stdout)
    assert {each["path"] for each in listed if each["bytes"]} == {str(one), str(two)}

    await second.ask("!done", "is deleted")
    (one / "other").write_text("the only copy")
    assert "ignored files are kept: `other`" in await first.ask("!done", "is kept")
    assert not one.exists() and not two.exists()
    diff = await first.ask("!diff", "The worktree is removed. This is what it held")
    assert "+one" in diff and "+more" in diff and "+two" in await second.ask("!diff", "now undone")
    assert f"{one}.kept" in (await headway_async("worktrees", cwd=world.root)).stdout
    assert git(world.repo, "branch", "--format=%(refname:short)").split() == [own(world).branch, "main"]
    await first.ask("Go on")
    assert [(one / each).read_text() for each in ("app.py", "other", "built")] == [
        "one\nmore\n",
        "the only copy",
        "once\n",
    ]
    await first.ask("!undo", "Undoing the turn “Fix the login")
    assert git(world.repo, "status", "--porcelain", "--ignored") == before


async def test_a_worktree_that_comes_back_reverts_nobody_and_never_deletes_their_branch(world):
    person = await world.start(**TEAM)
    world.model.plan(bash("echo mine > app.py; echo draft > draft.txt"))
    await person.ask("Start")
    await person.ask("!done", "is kept")
    await person.ask("!fork", "has no worktree now")
    assert "is removed" in await person.status()
    git(world.repo, "branch", "-d", own(world).branch)
    for name in ("app.py", "lib.py"):
        (world.repo / name).write_text("theirs")
    git(world.repo, "add", ".")
    git(world.repo, "commit", "-qm", "Theirs")
    await person.ask("Go on")
    assert "Newer commits have changed app.py." in person.text
    path = Path(own(world).path)
    assert git(path, "status", "--short").strip() == "?? draft.txt"
    (path / "draft.txt").unlink()
    git(world.repo, "switch", "-qc", "feature")
    git(path, "switch", "-q", "main")
    for _ in range(2):
        await person.ask("!done", "`main` is kept")
        await person.ask("Again")


async def test_a_dm_s_branch_has_none_of_its_words_and_its_first_turn_blocks_no_restore_elsewhere(world):
    await world.start(**TEAM, chat={"slack": {"dm": {"allowlist": ["U1"]}}})
    world.project.checkpoint("early")
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await OnSlack(world.slack, "D1").ask("About the heron", "Working", in_draft=True)
    assert own(world, "D1").branch.startswith("headway/work-") and "heron" not in git(world.repo, "branch")
    restoring = ("checkpoint", "restore", "early", "--files", "--yes")
    await headway_async(*restoring, cwd=world.repo)
    assert (
        "for coder:slack:D1" in (await headway_async(*restoring, cwd=own(world, "D1").path, status=1)).stderr
    )


async def test_what_a_run_changed_can_be_read_after_done_with_no_model_call(world):
    nightly = {"type": "interval", "interval": "1d", "prompt": "Tidy up", "post_to": "C1"}
    world.model.plan(bash(f"echo tidy > app.py && {COMMIT} && echo draft > notes"))
    person = await world.start(**TEAM, schedules={"nightly": nightly})
    await person.sees("Files:")
    post = next(each for each in world.slack.posts("C1") if "Files:" in each["text"])
    thread, calls = post.get("thread_ts", post["ts"]), len(world.model.calls)
    await person.ask("!done", "is kept", thread_ts=thread)
    shown = await person.ask("!diff", "This is what it held", thread_ts=thread)
    assert "+tidy" in shown and "+draft" in shown and "with 1 uncommitted change" in shown
    assert "+draft" in await person.ask("!diff turn", "The changes of the turn “Tidy up”")  # In the channel.
    assert len(world.model.calls) == calls


async def test_a_workspace_with_nothing_to_do_keeps_no_thread(repo):
    before, workspace = set(threading.enumerate()), Workspace(repo)
    for _ in range(2):
        assert await workspace.write(lambda project: project.root) == repo
        assert (await workspace.snapshot(None)).branch == "main"
        await until(lambda: set(threading.enumerate()) <= before)


async def test_an_idle_worktree_goes_unless_that_would_lose_a_file(world):
    person, other = await world.start(**TEAM, worktree={"idle_days": 3 / 86400}), OnSlack(world.slack, "C2")
    world.model.plan(bash("head -c 11000000 /dev/zero > large"))
    await person.ask("Large")
    await other.ask("Small")
    await person.sees("no checkpoint can hold large")
    await other.sees("idle days")
    await other.ask("Again")
    for _ in range(35):  # Somebody works in it for over two idle periods.
        Path(own(world, "C2").path, "app.py").touch()
        await asyncio.sleep(0.2)
    assert other.text.count("idle days") == 1
    await other.sees("idle days", 2)
    assert Path(own(world).path, "large").exists() and not Path(own(world, "C2").path).exists()


async def test_a_fork_has_the_history_and_its_own_copy_of_the_files(world):
    person = await world.start("slack", "discord", **TEAM)
    world.model.plan(bash(f"echo one > app.py && {COMMIT} && echo draft > new.py"))
    await person.ask("Use walruses")
    world.model.plan(bash("cat app.py new.py; echo other > new.py"), Step("Tried."))
    await person.ask("!fork Try penguins", "Tried.")
    assert all(each in world.sent() for each in ("Use walruses", "Try penguins", "one\ndraft", "is a fork"))
    assert Path(own(world).path, "new.py").read_text() == "draft\n"
    thread = next(each["thread_ts"] for each in world.slack.posts("C1") if "Tried." in each["text"])
    await person.sees(f"thread_ts={thread}&cid=C1|thread “Try penguins”>")
    assert person.text.count("The new ") == 1
    assert "Use walruses" in await person.ask("!recap", "Recap", thread_ts=thread)
    await person.ask("In the fork", thread_ts=thread)
    assert "Try penguins" in world.sent()
    await person.ask("In the original")
    assert "Tried." not in world.sent()
    listed = await person.ask("!threads", "Conversations")
    assert "headway/try-penguins" in listed and f"thread_ts={thread}&cid=C1|Try penguins>" in listed

    elsewhere = OnDiscord(world.discord)
    await elsewhere.ask("Use otters")
    await elsewhere.ask("!fork", "forked from")
    root = next(each for each in world.discord.posts("30") if "forked from" in each["content"])
    await elsewhere.sees(f"(<https://discord.com/channels/20/{root['id']}>")
    await OnDiscord(world.discord, root["id"]).sees("headway/fork-of")


async def test_a_folder_without_a_commit_is_refused_and_init_knows(world):
    (empty := world.root / "empty").mkdir()
    world.configure(**TEAM, working_directory="empty")
    assert "no git repository" in (await headway_async("config", "check", cwd=world.root, status=1)).stderr
    git(empty, "init", "-q")
    assert "no commit" in (await headway_async("config", "check", cwd=world.root, status=1)).stderr
    for folder, isolates in ((empty, False), (world.repo, True)):
        await headway_async("init", cwd=folder)
        assert (
            "isolation: worktree" in (await headway_async("config", "check", cwd=folder)).stdout
        ) == isolates


async def test_threads_channel_pins_and_titles(world):
    person = await world.start(scope="thread")
    await person.ask("!pin channel: Use tabs", "whole channel")
    await person.ask("!pin Use spaces", "has its own pins")
    for text in ("Fix the login", "Write the manual"):
        await person.ask(text)
        assert "Use tabs" in world.sent()
    listed = await person.ask("!status", "Conversations")
    assert "|Fix the login>" in listed and listed.count("of the context left") == 2
    assert "“Write the manual”" in (await headway_async("status", cwd=world.root)).stdout
    await person.ask("!run ship", "no command or skill named ship")


async def test_a_branch_starts_from_the_remote_and_is_followed_to_its_squash_merge(world):
    git(world.root, "clone", "-q", "--bare", "repo", "origin")
    git(world.root, "clone", "-q", "origin", "teammate")
    git(world.repo, "remote", "add", "origin", str(world.root / "origin"))

    def push(name):
        (world.root / "teammate" / name).write_text(name)
        for command in (["add", "."], ["commit", "-qm", name], ["push", "-q"]):
            git(world.root / "teammate", *command)

    push("fresh")
    person = await world.start(**TEAM, worktree={"base": "origin/main"})
    world.model.plan(bash(f"cat fresh > app.py && {COMMIT} && echo more >> app.py && {COMMIT}"))
    await person.ask("Go")
    path, branch = Path(own(world).path), own(world).branch
    assert (path / "app.py").read_text() == "freshmore\n" and "(not pushed)" in await person.status()
    git(path, "push", "-q", "origin", branch)
    push("later")
    await OnSlack(world.slack, "C2").ask("Another thread fetches")
    assert "(pushed, 1 behind origin/main)" in await person.ask("!threads", "Conversations")
    listed = await headway_async("status", "--json", "--config", world.config, cwd=world.root)
    assert all(
        {"standing", "standing_text", "unfinished", "conflicts"} <= each["workspace"].keys()
        for each in json.loads(listed.stdout)["conversations"]
    )
    git(world.root / "teammate", "pull", "-q", "--squash", "--no-rebase", "origin", branch)
    push("squashed")
    await person.ask("!done", "merged by a squash or a rebase, and is deleted")
    assert branch not in git(world.repo, "branch")
    (world.root / "origin").rename(world.root / "away")
    await person.ask("Again")
    assert "origin/main could not be fetched" in person.text and "s old" in person.text
    assert (path / "squashed").exists()


async def test_a_conflict_is_shown_and_keeps_the_worktree_from_a_fork_and_from_removal(world):
    person = await world.start(**TEAM)
    world.model.plan(bash(f"echo mine > app.py && {COMMIT}"))
    await person.ask("Go")
    (world.repo / "app.py").write_text("theirs\n")
    git(world.repo, "commit", "-qam", "Theirs")
    world.model.plan(bash("git -c user.name=T -c user.email=t@example.invalid merge main"))
    await person.ask("Merge")
    assert "(in a conflicted merge)" in await person.status()
    assert "app.py" in await person.ask("!fork", "A fork cannot take that along")
    await person.ask("!done", "`git merge` is unfinished")
    await person.ask("!undo", "git merge --abort")


async def test_a_deleted_folder_comes_back_as_the_last_turn_left_it(world):
    person = await world.start(**TEAM)
    world.model.plan(bash("echo first > draft"), Step("Okay."), bash("echo last > draft; rm app.py"))
    for text in ("One", "Two"):
        await person.ask(text)
    shutil.rmtree(path := Path(own(world).path))
    assert "was deleted" in (await headway_async("worktrees", cwd=world.root)).stdout
    await person.ask("Three")
    assert "as its last turn left it" in person.text
    assert (
        git(path, "status", "--short") == " D app.py\n?? draft\n" and (path / "draft").read_text() == "last\n"
    )
    await person.ask("!restore latest", "Nothing differs")
    await person.ask("!undo --yes", "Undid the turn “Two”")
    shutil.rmtree(path)
    await person.ask("!done", "has its uncommitted changes")
    await person.ask("Four")
    assert git(path, "status", "--short") == "?? draft\n" and (path / "draft").read_text() == "first\n"
    assert git(world.repo, "status", "--porcelain", "--ignored") == ""
    shutil.rmtree(world.repo / ".git/headway/top/last-seen")  # As db8d11e left it.
    await world.restart()
    shutil.rmtree(path)
    await person.ask("Six")
    assert (path / "draft").read_text() == "first\n"


async def test_a_ctrl_c_does_not_reach_git_and_a_kill_leaves_no_half_worktree(world):
    (world.repo / ".gitattributes").write_text("app.py filter=slow\n")
    git(world.repo, "add", ".")
    git(world.repo, "commit", "-qm", "Filter")
    waiting, go = world.root / "waiting", world.root / "go"
    git(
        world.repo,
        "config",
        "filter.slow.smudge",
        f"touch {waiting}; until [ -e {go} ]; do sleep 0.02; done; cat",
    )
    world.configure(**TEAM)
    for person, how in ((OnSlack(world.slack), signal.SIGINT), (OnSlack(world.slack, "C2"), signal.SIGKILL)):
        gateway = await world.spawn("start", prepare=os.setsid)
        await person.say("Go")
        await until(waiting.exists)
        os.killpg(gateway.child.pid, how)
        await asyncio.sleep(0.2)
        go.touch()
        await gateway.child.wait()
        if how == signal.SIGINT:
            assert git(own(world).path, "status", "--short") == ""
        waiting.unlink()
        go.unlink()
    go.touch()
    await world.start()
    assert git(world.repo, "worktree", "list").count("\n") == git(world.repo, "branch").count("\n") <= 2
    assert not Path(own(world, "C2").path).exists()
    for channel in ("C1", "C2"):
        await OnSlack(world.slack, channel).ask("Again")
        assert git(own(world, channel).path, "status", "--short") == ""


async def test_after_a_move_of_the_repository_nothing_runs_twice_and_the_worktrees_go_on(world):
    world.configure(
        **TEAM, working_directory=".", mid_turn="queue", fleet={"gateway": {"shutdown_grace_seconds": 20}}
    )
    world.config.rename(world.repo / "headway.yaml")
    gateway = await world.spawn("start", "--config", world.repo / "headway.yaml")
    person = OnSlack(world.slack)
    await person.ask("!pin Before", "Pinned")
    world.model.plan(wait_for_file("go"), Step("First done."))
    for text in ("First", "Second"):
        await person.say(text)
    [began] = await until(lambda: list(world.home.glob(".local/share/headway/worktrees/*/*/go.began")))
    await person.ask("!queue", "Second")
    moved = world.repo.rename(world.root / "moved")
    gateway.child.send_signal(signal.SIGTERM)
    await until(lambda: "Stopping" in gateway.output)
    began.with_suffix("").touch()
    assert await gateway.child.wait() == 0 and not world.repo.exists() and "Traceback" not in gateway.output
    listed = await headway_async("worktrees", cwd=moved, env=world.env)
    assert "link to the repository is broken" in listed.stdout
    await world.spawn("start", "--config", moved / "headway.yaml")
    await person.sees("Okay.")
    await person.ask("!pins", "Before")
    assert [call.prompt.split()[-1] for call in world.model.calls].count("Second") == 1
    assert person.text.count("First done.") == 1 and "go.began" in git(began.parent, "status", "--short")


async def test_on_the_page_a_fork_s_reply_links_to_it(world):
    person = await world.start("web", **TEAM)
    await person.ask("Go")
    await person.ask("!fork", "has this session's history")
    assert '"url": "#/c/coder%3Aweb%3Afork-' in json.dumps(person.replies)
