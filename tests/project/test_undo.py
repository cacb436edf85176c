"""What a turn changed, and taking it back."""

import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from headway.demo import sandbox
from headway.project import Project, ProjectError
from headway.project.checkpoints import restore_log, undone_log
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.checkpoints.undoing import TurnChoice
from headway.project.folder import Folder
from headway.project.git.process import GitError
from headway.project.git.process import git as run_git
from headway.project.summary import summarise
from tests.support.shell import git, headway


@contextmanager
def turn(root, owner="one", edits=None, command="./format .", place="local"):
    """By default it runs a command that names the whole folder."""
    recorder = TurnRecorder(Folder(root), owner, place)
    tool = ("Edit", {"file_path": str(root / edits)}) if edits else ("Bash", {"command": command})
    recorder.at_risk = recorder.before_tool(*tool)
    yield recorder
    recorder.finish()


def texts(root):
    return {each.name: each.read_text() for each in root.iterdir() if each.is_file()}


def test_undo_goes_back_turn_by_turn_and_redo_comes_forward(repo):
    start = texts(repo)
    with turn(repo):
        (repo / "app.py").unlink()
        (repo / "a").write_text("1")
    with turn(repo):
        pass
    with turn(repo):
        (repo / "a").write_text("2")
    assert "Will write:\n    a" in headway("undo", cwd=repo, input="y\n").stdout
    assert texts(repo) == {"a": "1"}
    headway("undo", "--yes", cwd=repo)
    assert texts(repo) == start and not (repo / ".epct").exists()
    assert "no turn left" in headway("undo", cwd=repo, status=1).stderr
    for expected in "12":
        headway("redo", "--yes", cwd=repo)
        assert texts(repo) == {"a": expected}


def test_a_turn_on_another_branch_is_not_used_up(repo):
    git(repo, "switch", "-qc", "feature")
    with turn(repo):
        (repo / "new.py").write_text("new")
    git(repo, "add", "new.py")
    git(repo, "commit", "-qm", "New")
    git(repo, "switch", "-q", "main")
    with pytest.raises(ProjectError, match="ran on feature"):
        Project(repo).undo()
    git(repo, "switch", "-q", "feature")
    assert Project(repo).undo().deleted == ["new.py"]


def test_what_others_changed_stays(repo):
    with turn(repo):
        for name in ("both", "own"):
            (repo / name).write_text("agent")
    for name in ("both", "app.py"):
        (repo / name).write_text("person")
    assert list(Project(repo).undo().kept) == ["both"]
    assert texts(repo) == {"both": "person", "app.py": "person"}


def test_turns_at_the_same_time_and_a_person_in_a_pause(repo):
    with turn(repo, "one", edits="a"), turn(repo, "two", command="touch b") as second:
        (repo / "a").write_text("one")
        (repo / "b").write_text("two")
        second.pause()
        (repo / "c").write_text("person")
    assert Project(repo).undo(TurnChoice(owners=["two"])).deleted == ["b"]
    assert Project(repo).undo(TurnChoice(owners=["one"])).deleted == ["a"]


def test_a_change_of_the_ignore_rules_adds_and_deletes_nothing(repo):
    (repo / ".gitignore").write_text(".env\n")
    for name in (".env", "log"):
        (repo / name).write_text("kept")
    with turn(repo):
        (repo / ".gitignore").write_text("log\n")
    done = Project(repo).undo()
    assert (done.written, done.deleted) == ([".gitignore"], [])


def test_a_turn_that_was_killed_can_be_undone_with_the_project_it_removed(repo):
    Project(repo).init("shop")
    TurnRecorder(Folder(repo), "one").before_tool("Bash", {"command": "make clean"})
    shutil.rmtree(repo / ".epct")
    (repo / "app.py").unlink()
    assert Project(repo).undo().written == ["app.py"]
    assert (repo / "app.py").exists() and Project(repo).read()["project"]["name"] == "shop"


def test_only_some_files_and_then_the_rest(repo):
    start = texts(repo)
    (repo / "src").mkdir()
    with turn(repo):
        for name in ("app.py", "a", "src/b"):
            (repo / name).write_text("first")
    with turn(repo):
        (repo / "later").write_text("second")
    assert "No turn has a change at typo" in headway("undo", "--only", "typo", cwd=repo, status=1).stderr
    headway("undo", "--only", ".", "--only", "../a", "--yes", cwd=repo / "src")
    assert texts(repo) == {"app.py": "first", "later": "second"} and not (repo / "src").exists()
    assert undone_log.read(Folder(repo)) == []  # Its exchange still stands in part.
    assert [Project(repo).undo().written for _ in range(2)] == [[], ["app.py"]] and texts(repo) == start
    assert [each.is_undone for each in undone_log.read(Folder(repo))] == [True, True]
    assert Project(repo).undo(redo=True).written == ["a", "app.py", "src/b"]


def test_a_session_can_be_held_to_its_own_turns_while_another_s_goes_on(repo):
    with turn(repo, "one"):
        (repo / "a").write_text("one")
    name = Project(repo).preview_undo(TurnChoice(owners=["two"])).checkpoint.name
    for wanted in (None, name):
        with pytest.raises(ProjectError, match="of this session"):
            Project(repo).undo(TurnChoice(wanted, ["two"], own_only=True))
    with turn(repo, "two"):
        (repo / "b").write_text("two")
        assert Project(repo).undo(TurnChoice(None, ["one"], own_only=True)).deleted == ["a"]
        (repo / "c").write_text("two")
    second = Project(repo).undo(TurnChoice(None, ["two"], own_only=True))
    assert (second.written, second.deleted) == ([], ["b", "c"])


def test_checkpoints_are_named_by_their_request_and_their_files(repo):
    with turn(repo):
        for name in "abcde":
            (repo / name).write_text(name)
    done = Project(repo).undo()
    request_at = {("one", done.checkpoint.created_at): "Do\nit"}.get
    assert (
        done.checkpoint.to_json(lambda *key: request_at(key))["title"]
        == "the turn “Do it” (a, b, c and 2 more)"
    )
    assert (
        done.undo.title(lambda *key: request_at(key))
        == "before undoing the turn “Do it” (a, b, c and 2 more)"
    )
    assert done.undo.title() == "before undoing the turn that changed a, b, c and 2 more"
    assert summarise(Folder(repo), print) is None  # Its only checkpoints are a session's.
    [news] = restore_log.since(Folder(repo), 0)
    assert (news.headline(), news.paths) == ("The changes of a turn were undone", "Deleted: a, b, c, d, e.")
    (catalog := Catalog(Folder(repo))).remove(done.checkpoint)
    assert catalog.load(done.undo.name).title() == "before undoing a, b, c and 2 more"


def test_an_automatic_label_is_said_in_words_and_a_person_s_label_as_it_was_typed(repo):
    assert Project(repo).auto_checkpoint("handoff").title() == "before a handoff"
    assert Project(repo).checkpoint("handoff").title() == "handoff"


PATHS = st.sampled_from(["a", "b", "d/a", "d/b", "d", "é ü", "app.py"])
GIT = [
    "add -A",
    "commit -qam x",
    "stash -u",
    "stash pop",
    "clean -fdx",
    "reset --hard",
    "switch -C side",
    "gc -q",
]


class Accidents(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.root = sandbox.repository(Path(self.temporary.name, "repo"), "main", {"app.py": ""})
        self.project, self.saved = Project(self.root), {}

    def files(self):
        paths = (each for each in self.root.rglob("*") if {".git", ".epct"}.isdisjoint(each.parts))
        return {
            each.relative_to(self.root): os.readlink(each)
            if each.is_symlink()
            else (each.read_bytes(), each.stat().st_mode & 0o100)
            for each in paths
            if each.is_symlink() or each.is_file()
        }

    @rule(
        name=PATHS, content=st.none() | st.binary(max_size=3), mode=st.sampled_from([0o644, 0o600, 0o755, 0])
    )
    def edit(self, name, content, mode):
        path = self.root / name
        if path.parent.is_symlink() or path.parent.is_file():
            path.parent.unlink()
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(exist_ok=True)
            if mode:
                path.write_bytes(content)
                path.chmod(mode)
            else:
                path.symlink_to("nowhere")

    @rule(command=st.sampled_from(GIT))
    def git(self, command):
        with suppress(GitError):
            run_git(self.root, "-c", "user.name=Test", "-c", "user.email=", *command.split())

    @rule(is_manual=st.booleans())
    def checkpoint(self, is_manual):
        if saved := self.project.checkpoint() if is_manual else self.project.auto_checkpoint("compaction"):
            self.saved[saved.name] = self.files()

    @rule(keep=st.integers(0, 2))
    def prune(self, keep):
        for removed in self.project.prune(keep):
            assert removed.automatic
            self.saved.pop(removed.name, None)

    @rule(name=PATHS, content=st.none() | st.binary(min_size=4, max_size=6), stays=st.booleans())
    def turn_undo_and_redo(self, name, content, stays):
        before = self.files()
        with turn(self.root):
            self.edit(name, content, 0o644)
        if (after := self.files()) != before:
            self.project.undo()
            assert self.files() == before
            if stays:
                self.project.undo(redo=True)
                assert self.files() == after

    @precondition(lambda self: self.saved)
    @rule(data=st.data(), is_undone=st.booleans())
    def restore(self, data, is_undone):
        self.check_restore(list(self.saved)[data.draw(st.integers(0, len(self.saved) - 1))], is_undone)

    def check_restore(self, name, is_undone):
        before = self.files()
        modes = {path: (self.root / path).lstat().st_mode for path in before}
        done = self.project.restore(name, files=True)
        assert self.files() == self.saved[name]
        if is_undone:
            self.project.restore(done.undo.name, files=True)
            assert self.files() == before and modes == {
                path: (self.root / path).lstat().st_mode for path in before
            }

    def teardown(self):
        for name in self.saved:
            self.check_restore(name, is_undone=False)
        self.temporary.cleanup()


TestAccidents = Accidents.TestCase
TestAccidents.settings = settings(max_examples=20, stateful_step_count=20)
