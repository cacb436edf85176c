"""An undo takes back what a turn wrote, and neither what git brought nor what the turn only moved."""

import os
import subprocess

import pytest

from headway.project import Project
from tests.project.test_undo import texts, turn
from tests.support.shell import git, headway

LINES = "".join(f"line {number}\n" for number in range(20))


def shell(folder, command):
    identity = 'git() { command git -c user.name=T -c user.email=t@example.invalid "$@"; }; '
    return subprocess.run(["sh", "-c", identity + command], cwd=folder, capture_output=True, text=True)


def in_a_turn(repo, command):
    """As a script, so that Headway cannot tell from its words what it moves or deletes."""
    with turn(repo) as recorder:
        shell(repo, command)
        return recorder.finish()


@pytest.fixture
def side(repo):
    """On the branch `side`, which lacks a teammate's commit on `main`."""
    (repo / "both").write_text(LINES)
    shell(repo, "git add .; git commit -m Both; git branch side")
    shell(repo, "echo theirs > theirs; echo theirs >> both; git rm app.py; git add .; git commit -m Theirs")
    shell(repo, "git switch side; echo side > side; git add .; git commit -m Side")
    return repo


@pytest.mark.parametrize("autocrlf", ["false", "true"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("git merge --no-edit main", "merge"),
        ("git pull --no-rebase --no-edit . main", "pull"),
        ("git rebase main", "rebase"),
        ("git switch main", "switch"),
        ("git reset --hard main", "reset"),
    ],
)
def test_what_a_move_of_the_head_brought_stays_and_the_named_command_takes_it_back(
    side, command, name, autocrlf
):
    git(side, "config", "core.autocrlf", autocrlf)
    shell(side, "rm *; git checkout .")
    start = git(side, "rev-parse", "HEAD")
    change = in_a_turn(side, f"{command}; echo mine > mine")
    assert (change.changed, change.added, change.deleted) == (0, 1, 0) and change.by_git >= 3
    done = Project(side).undo()
    assert (done.written, done.deleted, done.kept) == ([], ["mine"], {}) and (side / "theirs").exists()
    [warning] = done.warnings
    assert warning.startswith(f"`git {name}` changed app.py, both")
    shell(side, warning.split("`")[3])
    assert git(side, "rev-parse", "HEAD") == start and git(side, "status", "--porcelain") == ""


def test_a_turn_that_only_merged_is_not_passed_over_for_the_one_before(side):
    in_a_turn(side, "echo earlier > earlier")
    assert str(in_a_turn(side, "git merge --no-edit main")).endswith("0 deleted, and 3 more by git")
    said = headway("undo", "--yes", cwd=side).stdout
    assert "git reset --keep" in said and "Nothing was changed" in said and (side / "earlier").exists()
    assert Project(side).undo().deleted == ["earlier"]


@pytest.mark.parametrize(
    "command",
    [
        "git merge --no-edit main; echo mine >> both",
        "sed -i.old 1d both; rm both.old; git commit -am Mine; git merge --no-edit main",
        "sed -i.old 1d both; rm both.old; git commit -am Mine; git rebase main",
    ],
)
def test_a_file_that_both_git_and_the_turn_changed_is_left_alone(side, command):
    in_a_turn(side, command)
    done = Project(side).undo()
    assert list(done.kept) == ["both"] and "changed it too" in done.kept["both"] and not done.changes_anything


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_a_conflict_is_left_to_git(side, operation):
    shell(side, "echo ours >> both; git commit -am Ours")
    in_a_turn(side, f"git {operation} main")
    done = Project(side).undo()
    assert not done.changes_anything and done.warnings[0].endswith(f"`git {operation} --abort`")


@pytest.mark.parametrize(
    "command",
    [
        "git commit -am Mine",
        "git commit -am Mine; git reset --soft HEAD~",
        "git switch -c new; git commit -am Mine; git switch side; git merge new",
        "git stash; git switch main; git switch side; git stash pop",
    ],
)
def test_the_turn_s_own_commits_are_its_edits(side, command):
    in_a_turn(side, f"echo mine >> both; {command}")
    assert Project(side).undo().written == ["both"] and (side / "both").read_text() == LINES


def test_uncommitted_work_that_a_reset_overwrote_comes_back(side):
    (side / "both").write_text("precious")
    in_a_turn(side, "git reset --hard main")
    assert Project(side).undo().written == ["both"] and (side / "both").read_text() == "precious"


@pytest.fixture
def ignoring(repo):
    (repo / ".gitignore").write_text(".env\ndata/\n")
    (repo / "data").mkdir()
    for name in (".env", "data/rows", "../outside"):
        (repo / name).write_text(f"the only {name}")
        (repo / name).chmod(0o600)
    return repo


@pytest.mark.parametrize("target", ["env.bak", "app.py"])
def test_an_ignored_file_is_moved_back(ignoring, target):
    before = texts(ignoring)
    in_a_turn(ignoring, f"mv .env {target}")
    after = texts(ignoring)
    Project(ignoring).undo()
    assert texts(ignoring) == before and (ignoring / ".env").stat().st_mode & 0o777 == 0o600
    Project(ignoring).undo(redo=True)
    assert texts(ignoring) == after


@pytest.mark.parametrize(
    ("command", "afterwards", "copy"),
    [
        ("mv .env copy; echo new > .env", "", "copy"),
        ("mv .env copy", "echo new > .env", "copy"),
        ("mv .env copy; echo more >> copy", "", "copy"),
        ("cp .env copy; rm .env", "", "copy"),
        ("mv data/rows copy", "", "copy"),
        ("mv data copy", "", "copy/rows"),
        ("mv ../outside copy", "", "copy"),
        ("mv app.py copy", "echo new > app.py", "copy"),
    ],
)
def test_an_only_copy_that_cannot_go_back_is_left_with_the_reason(ignoring, command, afterwards, copy):
    in_a_turn(ignoring, f"echo made by the turn > made; {command}")
    shell(ignoring, afterwards)
    done = Project(ignoring).undo(everything=True)
    assert done.deleted == ["made"] and "only copy" in done.kept[copy] and (ignoring / copy).exists()


def test_copies_and_renames_of_saved_files_are_undone(repo):
    before = texts(repo)
    in_a_turn(repo, "cp -p app.py copy.py; mv app.py main.py")
    assert "only copy" in Project(repo).preview_undo(only=["main.py", "copy.py"]).kept["main.py"]
    Project(repo).undo()
    assert texts(repo) == before


@pytest.fixture
def ignoring_case(repo, monkeypatch):
    """For Headway's own calls, any spelling finds a file at the top of the repository."""

    def finding(call):
        def find(path, *arguments, **options):
            if not isinstance(path, int):
                folder, name = os.path.split(os.path.join(repo, path) if options.get("dir_fd") else path)
                if folder == str(repo) and name.lower() == "readme.md":
                    path = next((each for each in repo.iterdir() if each.name.lower() == name.lower()), path)
            return call(path, *arguments, **options)

        return find

    for name in ("stat", "lstat", "unlink"):
        monkeypatch.setattr(os, name, finding(getattr(os, name)))
    return repo


def test_a_rename_of_case_alone_on_a_disk_that_ignores_case(ignoring_case):
    def readmes():
        return {name: text for name, text in texts(ignoring_case).items() if name != "app.py"}

    shell(ignoring_case, "echo words > Readme.md; git add .; git commit -m Readme")
    (project := Project(ignoring_case)).checkpoint("before")
    in_a_turn(ignoring_case, "git mv Readme.md README.md")
    project.undo()
    assert readmes() == {"Readme.md": "words\n"}
    project.undo(redo=True)
    assert readmes() == {"README.md": "words\n"}
    project.restore("before", files=True)
    assert readmes() == {"Readme.md": "words\n"}
