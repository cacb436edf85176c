"""What a70c5a0 stored opens, whole. The archive was written by that release, with `write_a70c5a0.py`."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.shell import git, headway


@pytest.fixture
def released(world):
    shutil.rmtree(world.repo)
    with tarfile.open(Path(__file__).with_name("a70c5a0.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        archive.extractall(world.root)
    for path in world.root.rglob("*"):
        shutil.chown(path, world.root.stat().st_uid)
    return world


async def test_its_checkpoints_move_out_of_the_working_tree_whole(released):
    assert released.labels() == ["error-001", "packed", "loose"]
    assert not (released.repo / ".epct/local/snapshots").exists()
    released.project.prune()
    git(released.repo, "clean", "-fdx")
    for label in ("packed", "loose"):
        released.project.restore(label, files=True)
        assert (released.repo / "work.txt").read_text() == label
    assert released.project.read()["project"]["name"] == "shop"
    assert "The walrus" in headway("error", "list", cwd=released.repo).stdout
    assert "A project pin" in headway("pin", cwd=released.repo).stdout


async def test_its_config_starts_once_its_schedule_is_corrected_and_its_conversation_goes_on(released):
    assert "`schedules.nightly`" in headway("config", "check", cwd=released.root, status=1).stderr
    released.config.write_text(released.config.read_text().replace("not a cron line", "0 0 29 2 *"))
    person = await released.start()
    pins = await person.ask("!pins", "for this conversation")
    assert "A chat pin" in pins and "A project pin" in pins
    await person.ask("Go on")
    assert "The request" in released.sent()


async def test_its_hooks_still_run_and_are_brought_up_to_date(released):
    (skills := released.home / ".claude/skills").mkdir(parents=True)
    hooks = (released.root / "plugin").rename(skills / "headway") / "hooks/hooks.json"
    command = json.loads(hooks.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    event = {
        "hook_event_name": "SessionStart",
        "session_id": "s",
        "cwd": str(released.repo),
        "source": "startup",
    }
    done = subprocess.run(
        command.replace("PYTHON", sys.executable),
        shell=True,
        input=json.dumps(event),
        env=released.env,
        capture_output=True,
        text=True,
    )
    assert "A project pin" in done.stdout and "PreToolUse" in hooks.read_text()
    assert (skills / "headway/commands/undo.md").exists()
