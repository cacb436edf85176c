"""The checkpoints and the worktrees that f16a03f stored open, whole. `write_f16a03f.py` wrote the archive."""

import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from headway.memory.local.upgrading import old_index_of
from headway.project.checkpoints import restore_log, undone_log
from tests.support.people import OnSlack
from tests.support.shell import git, headway

WRITTEN_IN = "/tmp/headway-released"
STORE = ".git/headway/top"
KEY = "ghp_" + "a1B2" * 9


@pytest.fixture
def released(world):
    return unpack(world)


def unpack(world):
    """As if it had been written in this folder."""
    shutil.rmtree(world.repo)
    with tarfile.open(Path(__file__).with_name("f16a03f.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        archive.extractall(world.root)
    for path in world.root.rglob("*"):
        shutil.chown(path, world.root.stat().st_uid)
        if path.is_file() and (path.suffix == ".json" or path.name in (".git", "gitdir")):
            path.write_text(path.read_text().replace(WRITTEN_IN, str(world.root)))
    with closing(sqlite3.connect(world.root / ".headway/headway.db")) as db, db:
        for table in ("conversations", "sessions"):
            db.execute(f"UPDATE {table} SET body = replace(body, ?, ?)", (WRITTEN_IN, str(world.root)))
    os.environ.update(world.env)
    (index,) = world.home.glob(".local/share/headway/recall/*.db")
    index.rename(old_index_of(str(world.repo)))
    return world


def test_its_checkpoints_open_with_no_request_and_no_key_in_them(released):
    repo, project = released.repo, released.project
    recovery = json.loads((file := repo / ".epct/session/recovery.json").read_text())
    file.write_text(json.dumps(recovery | {"lastAction": f"Bash: GH_TOKEN={KEY} make release"}))
    labels = ["turn", "turn", "turn", "before-undo", "by hand", "handoff", "turn", "the egret"]
    assert released.labels() == labels
    stored = "".join(each.read_text() for each in repo.rglob("*.json"))
    assert not any(each in stored for each in ("ghp_", "narwhal", "pelican")) and "make release" in stored
    assert [each.is_undone for each in undone_log.read(project.folder)] == [True]
    [news] = restore_log.since(project.folder, 0)
    assert (news.headline(), news.paths) == ("The changes of a turn were undone", "Deleted: undone.txt.")
    project.prune()
    headway("redo", "--yes", cwd=repo)
    assert (repo / "undone.txt").read_text() == "A mistake"
    assert [project.undo().deleted for _ in range(3)] == [["undone.txt"], ["settings.py"], ["limits.py"]]
    shutil.rmtree(repo / ".epct")
    assert project.restore("by hand", files=True).written[-2:] == ["limits.py", "settings.py"]
    assert project.read()["project"]["name"] == "shop" and "A project pin" in headway("pin", cwd=repo).stdout


def test_a_turn_that_it_left_open_can_be_undone(released):
    """The archive has no such turn, so this writes the record that f16a03f kept of one."""
    name = sorted(os.listdir(details := released.repo / STORE / "details"))[1]
    old = json.loads((details / name).read_text())
    (details / name).write_text(
        json.dumps({key: old[key] for key in list(old)[: list(old).index("created") + 1]})
    )
    record = {key: old[key] for key in ("worktree", "owner", "tree", "leftOut", "usualMode", "modes")}
    record |= {"checkpoint": name, "named": ["settings.py"], "ranCommands": False, "claimed": []}
    (released.repo / STORE / "turns").mkdir(exist_ok=True)
    (released.repo / STORE / "turns/turn-0.json").write_text(
        json.dumps(record | {"head": None, "ignored": {}})
    )
    assert released.project.undo().deleted == ["settings.py"]


async def test_its_worktrees_go_on_and_its_dm_s_branch_and_checkpoint_become_private(released):
    person, private = await released.start(), OnSlack(released.slack, "D1")
    branch = released.stored("coder:slack:D1")[0].worktree.branch
    assert branch.startswith("headway/work-") and branch in (branches := git(released.repo, "branch"))
    assert "heron" not in branches and "feed-the-walrus" in branches
    assert "by hand" in await person.ask("!checkpoints", "Latest") and "egret" not in person.text
    await private.ask("!restore the egret", "Nothing differs")
    await private.ask("!done", "is deleted")
    await private.ask("!checkpoints", "the egret")
    path = Path(released.stored()[0].worktree.path)
    await person.ask("!undo", "Undoing the turn “Write it down” (walrus.txt)")
    shutil.rmtree(path)
    await person.ask("Go on")
    assert (path / "walrus.txt").read_text() == "Not committed"
