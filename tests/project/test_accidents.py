"""Whatever git or a shell does to the working tree, the checkpoints stay."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from headway.project import Project, ProjectError
from headway.project.checkpoints.previews import OutdatedPreview
from headway.project.checkpoints.snapshots import MAX_FILE_BYTES
from headway.project.folder import Folder
from headway.project.state import pin_file
from headway.project.workflow import Workflow
from tests.support.shell import git, headway


def size_of(folder):
    return sum(each.stat().st_size for each in Path(folder).rglob("*") if each.is_file())


@pytest.mark.parametrize("accident", ["clean -fd", "clean -fdx", "clean -ffdx", "stash -u", "stash -a"])
def test_files_state_and_pins_come_back(repo, accident):
    headway("state", "init", "--name", "shop", cwd=repo)
    headway("pin", "Use tabs", cwd=repo)
    headway("error", "add", "The walrus", cwd=repo)
    (repo / "new.py").write_text("precious")
    headway("checkpoint", "create", "safe", cwd=repo)
    git(repo, *accident.split())
    for command, status in ((["state", "read"], 1), (["pin"], 0), (["resume", "--show"], 0), (["status"], 0)):
        done = headway(*command, cwd=repo, status=status)
        assert "headway checkpoint restore" in done.stdout + done.stderr
    headway("checkpoint", "restore", "safe", "--files", "--yes", cwd=repo)
    assert (repo / "new.py").read_text() == "precious" and Project(repo).read()["project"]["name"] == "shop"
    assert (done := headway("pin", cwd=repo)).stdout == "1. Use tabs\n" and not done.stderr
    assert "The walrus" in headway("error", "list", cwd=repo).stdout


def test_a_checkpoint_that_is_committed_on_another_branch_is_not_pruned(repo):
    (project := Project(repo)).init("shop")
    git(repo, "switch", "-qc", "side")
    (repo / "work.txt").write_text("only here")
    project.checkpoint("mine")
    (repo / "work.txt").unlink()
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "State")
    git(repo, "switch", "-q", "main")
    project.prune(keep=0)
    preview = project.preview_restore("mine", files=True)
    assert "saved on branch side" in preview.warnings[0]
    project.restore("mine", files=True)
    assert (repo / "work.txt").read_text() == "only here"


@pytest.mark.parametrize("where", ["ignored", "ignored under a project", "no repository"])
def test_folders_that_git_does_not_cover(repo, tmp_path, where):
    (repo / ".gitignore").write_text("scratch/\n")
    if where.endswith("project"):
        Project(repo).init("shop")
    (folder := tmp_path / "plain" if where == "no repository" else repo / "scratch").mkdir()
    (folder / "notes.txt").write_text("kept")
    options = ["--path", folder] * where.endswith("project")
    headway("checkpoint", "create", "safe", *options, cwd=folder)
    (folder / "notes.txt").unlink()
    if where == "no repository":
        git(folder, "init", "-q")
    headway("checkpoint", "restore", "safe", "--files", "--yes", cwd=folder)
    assert (folder / "notes.txt").read_text() == "kept"


def test_a_home_folder_is_never_saved(home):
    (home / "secret").touch()
    saved = Project(home).checkpoint()
    assert saved.tree is None and "home folder" in saved.left_out["all files"]


def test_worktrees_share_the_project_and_its_checkpoints(repo, tmp_path):
    Project(repo).init("shop")
    pin_file.pin(Folder(repo), "Everywhere")
    git(repo, "worktree", "add", "-q", str(side := tmp_path / "side"))
    (side / "side.txt").write_text("side")
    assert "Everywhere" in headway("pin", cwd=side).stdout
    headway("checkpoint", "create", "there", cwd=side)
    assert not (side / ".epct").exists()
    git(repo, "worktree", "remove", "--force", str(side))
    Project(repo).prune()
    assert Project(repo).restore("there", only=["side.txt"]).written == ["side.txt"]


def test_a_restore_does_what_its_preview_said_or_nothing(repo):
    (project := Project(repo)).checkpoint("one")
    (repo / "app.py").write_text("changed")
    preview = project.preview_restore("one", files=True)
    (repo / "new.py").write_text("made since")
    with pytest.raises(OutdatedPreview):
        project.restore("one", files=True, expected=preview.fingerprint)
    assert (repo / "new.py").exists() and (repo / "app.py").read_text() == "changed"
    preview = project.preview_restore("one", files=True)
    assert preview.groups() == {"Will write": ["app.py"], "Will delete": ["new.py"]}
    done = project.restore("one", files=True, expected=preview.fingerprint)
    assert done.undo.title() == "before restoring one" and not (repo / "new.py").exists()


def test_a_preview_names_what_it_cannot_compare_and_the_errors_it_resolves(repo):
    (project := Project(repo)).init("shop")
    (repo / "big").write_bytes(b"x" * (MAX_FILE_BYTES + 1))
    project.checkpoint("one")
    (repo / "big").unlink()
    Workflow(project).add_error("The walrus", "major", False)
    said = headway("checkpoint", "restore", "one", "--files", cwd=repo, input="n\n", status=1).stdout
    assert "big (over 10 MiB, so it was not saved, and it is gone now)" in said and "001: The walrus" in said


def test_a_second_restore_spares_what_the_first_one_exposed(repo):
    (project := Project(repo)).checkpoint("one")
    (repo / ".gitignore").write_text(".env\n")
    for name in (".env", "private"):
        (repo / name).touch(0o600)
    undo = project.restore("one", files=True).undo
    assert list(project.restore("one", files=True).kept) == [".env"]
    project.restore(undo.name, files=True)
    assert [(repo / name).stat().st_mode & 0o777 for name in (".env", "private")] == [0o600] * 2


def test_only_latest_and_delete(repo):
    (repo / "src").mkdir()
    (repo / "src/a.py").write_text("old")
    headway("checkpoint", "create", cwd=repo)
    for name in ("src/a.py", "src/new.py", "app.py"):
        (repo / name).write_text("new")
    assert (
        "nothing at"
        in headway("checkpoint", "restore", "latest", "--only", "typo", cwd=repo, status=1).stderr
    )
    headway("checkpoint", "restore", "latest", "--only", ".", "--yes", cwd=repo / "src")
    assert [each.read_text() for each in (repo / "app.py", *(repo / "src").iterdir())] == ["new", "old"]
    headway("checkpoint", "delete", "latest", "--yes", cwd=repo)
    assert len(json.loads(headway("checkpoint", "list", "--json", cwd=repo).stdout)) == 1


def test_a_kill_in_the_middle_is_reported_and_can_be_finished_or_undone(repo):
    names = [f"{number}.txt" for number in range(6)]

    def contents():
        return "".join((repo / name).read_text() for name in names)

    def fill(text):
        for name in names:
            (repo / name).write_text(text)

    fill("a")
    Project(repo).checkpoint("one")
    # The process kills itself as it is about to put the fourth file in place.
    script = (
        "import os, sys; from headway.project import Project\n"
        "sys.addaudithook(lambda event, given: event == 'os.rename' and str(given[1]).endswith('3.txt') "
        "and os.kill(os.getpid(), 9)); Project('.').restore('one', files=True)"
    )
    for choice, expected in ((1, "aaaaaa"), (3, "bbbbbb")):
        fill("b")
        assert subprocess.run([sys.executable, "-c", script], cwd=repo).returncode == -signal.SIGKILL
        assert contents() == "aaabbb"
        offered = headway("checkpoint", "list", cwd=repo).stderr.split("`")[choice]
        headway(*offered.split()[1:], "--yes", cwd=repo)
        assert contents() == expected and not headway("checkpoint", "list", cwd=repo).stderr
        assert not (repo / ".headway-restore").exists()


def test_a_lock_that_a_crash_left_stops_nothing(repo):
    Project(repo).checkpoint()
    for index in Path(Folder(repo).store.path()).rglob("*.index"):
        Path(f"{index}.lock").touch()
    (repo / "app.py").write_text("changed")
    assert Project(repo).checkpoint().tree


def test_on_a_full_disk_a_restore_changes_nothing_and_pruning_works(repo, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        project, file = Project(shutil.copytree(repo, disk / "repo")), disk / "repo/data"
        for label in ("compaction", "compaction", "handoff"):
            file.write_bytes(os.urandom(1 << 20))
            project.auto_checkpoint(label)
        file.write_bytes(b"present")
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 300_000))
        with pytest.raises(ProjectError, match=r"No file was changed\. The disk is full"):
            project.restore("compaction", files=True)
        assert file.read_bytes() == b"present"
        (disk / "more").write_bytes(bytes(shutil.disk_usage(disk).free))
        assert len(project.prune(keep=0)) == 2 and shutil.disk_usage(disk).free > 2_000_000
    finally:
        subprocess.run(["umount", disk], check=True)


def test_the_store_stays_under_twice_what_is_kept(repo):
    project, size = Project(repo), 100_000
    for _ in range(60):
        (repo / "data").write_bytes(os.urandom(size))
        project.auto_checkpoint("compaction")
        assert size_of(project.folder.store.path()) < 2 * 20 * size


def test_with_no_repository_checkpoints_follow_a_renamed_folder_but_not_a_copy(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "a").write_text("kept")
    Project(folder).checkpoint("safe")
    with pytest.raises(ProjectError, match="not here"):
        Project(shutil.copytree(folder, tmp_path / "copy")).restore("safe", files=True)
    (renamed := folder.rename(tmp_path / "renamed")).joinpath("a").unlink()
    assert Project(renamed).restore("safe", files=True).written == ["a"]
