"""An undo takes back what the turn did and not a person's work, and tells of what it cannot bring back."""

import os
import time
from pathlib import Path

import pytest

from headway.project import Project, ProjectError, rebuildable
from headway.project.checkpoints import authorship, unsaved_files
from headway.project.checkpoints.snapshots import MAX_FILE_BYTES
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.folder import OWN_FOLDERS, Folder
from tests.project.test_origins import shell
from tests.project.test_undo import texts, turn
from tests.support.shell import git

KEY = "ghp_" + "a1B2" * 9


def run(repo, command, person=""):
    """A turn with one real command, during which a person does something too."""
    with turn(repo, command=command) as recorder:
        done = shell(repo, f"{command}\n{person}")
        assert done.returncode == 0, done.stderr
        return recorder.at_risk, recorder.finish()


def later():
    """The kernel's clock for files ticks only every few milliseconds."""
    time.sleep(0.03)


@pytest.mark.parametrize(
    ("command", "targets", "named"),
    [
        ("rm -rf dev.db data/", "dev.db data", ""),
        ("cd src && rm -f -- -x 'a b' \"c\"; cd ..; rm d\\ e", "src/-x src/a_b src/c d_e", ""),
        ("(cd src; rm a); rm b", "src/a b", ""),
        ("rm *.py {a,b}.db", "*.py app.py a.db b.db", ""),
        ("A=1 sudo /bin/rm a # rm b", "a", ""),
        ("echo 'rm a > b' > c 2>d 2>&1 >> e < f", "c d", "e"),
        ("mv app.py src", "src/app.py app.py", "src"),
        ("cp -t src app.py", "src/app.py", "src app.py"),
        ("cp -r other/. src", "src", "other"),
        ("sed -i.bak 1d app.py; sed 1d other", "1d app.py", ""),
        ("ls | tee log", "log", ""),
        ("cat > a <<'END'\nrm b\nEND\nrm c", "a c", ""),
        ("git clean -fdx", ".", ""),
        ("git mv app.py main.py; git add .; git commit -m src", "main.py app.py", ""),
        ("git reset --hard", "", "."),
        ("rm ../outside /etc/passwd", "", ""),
        ("prettier --write 'src/**/*.js' docs", "", "src/**/*.js docs"),
        ("npm test; make docs; uv run pytest src; python -m pytest src; grep -r a .; cargo test src", "", ""),
        ("uv run python -m pytest src; ruff check .; black --check .; find . -name '*.py' | wc", "", ""),
        ("eslint --fix test; touch lint", "", "test lint"),
        ("timeout -s INT 5 rm a; make >& b; echo >> app.py; cp -rT other src", "a b app.py src", "other"),
        ("cp other a?p.py; rm [^b]pp.py", "a?p.py app.py [^b]pp.py", "other"),
        ("echo 'unclosed", "", ""),
    ],
)
def test_the_paths_of_a_command(repo, command, targets, named):
    (repo / "src").mkdir()
    call = TurnRecorder(Folder(repo), "one").describe("Bash", {"command": command})
    assert [each.replace(" ", "_") for each in call.targets] == targets.split()
    assert {each for each in call.named if each not in call.targets} == set(named.split()) - set(call.targets)


def test_a_file_saved_while_the_tests_run_is_listed_and_left_until_all_is_asked_for(repo):
    (repo / "test").mkdir()
    with turn(repo, edits="app.py") as recorder:
        (repo / "app.py").write_text("agent")
        recorder.before_tool("Bash", {"command": f"cd {repo} && npm test"})
        (repo / "test/notes").write_text("saved in an editor")
    preview = Project(repo).preview_undo()
    assert preview.fingerprint == Project(repo).preview_undo(everything=True).fingerprint
    assert Project(repo).preview_undo(only=["test"]).left == ["test/notes"]
    assert Project(repo).preview_undo(only=["test/notes"]).deleted == ["test/notes"]
    done = Project(repo).undo()
    assert (done.written, done.deleted, done.left) == (["app.py"], [], ["test/notes"])
    with pytest.raises(ProjectError, match="no turn left"):
        Project(repo).undo()
    assert Project(repo).undo(everything=True).deleted == ["test/notes"]
    assert Project(repo).undo(redo=True).written == ["app.py", "test/notes"]


@pytest.mark.parametrize(
    ("command", "made"),
    [
        ("mkdir out; touch out/a", "out/a"),
        ("cd src; echo 1 >> a", "src/a"),
        ("cp -r src copy", "copy/old"),
        ("sh -c 'touch src/a' src", "src/a"),
        ("sh -c 'touch src/$0x.js' a 'src/*.js'", "src/ax.js"),
        ("sh <<END\ntouch made.txt\nEND", "made.txt"),
    ],
)
def test_what_a_command_named_goes_and_so_does_a_deletion(repo, command, made):
    shell(repo, "mkdir src; touch src/old")
    run(repo, command, person=f"cd {repo}; echo mine > notes; rm app.py")
    done = Project(repo).undo()
    assert (done.written, done.deleted, done.left) == (["app.py"], [made], ["notes"])


def test_a_folder_that_was_moved_goes_back(repo):
    shell(repo, "mkdir src; echo 1 > src/a")
    later()
    run(repo, "mv src lib")
    done = Project(repo).undo()
    assert (done.written, done.deleted) == (["src/a"], ["lib/a"])


@pytest.mark.parametrize("is_end_seen", [True, False])
def test_a_folder_counts_as_named_only_while_that_command_runs(repo, is_end_seen):
    with turn(repo, command="ruff format .") as recorder:
        (repo / "app.py").write_text("formatted")
        if is_end_seen:
            recorder.after_tool("Bash")
        recorder.before_tool("Bash", {"command": "pytest"})
        later()
        (repo / "notes").write_text("mine")
    assert Project(repo).undo().left == ["notes"] and "hello" in (repo / "app.py").read_text()


def test_two_turns_with_commands_at_once_each_keep_their_own(repo):
    with turn(repo, "one", command="touch a"), turn(repo, "two", command="touch b"):
        shell(repo, "touch a b")
    assert [(done.deleted, done.left) for done in (Project(repo).undo() for _ in range(2))] == [
        (["b"], []),
        (["a"], []),
    ]


def test_a_turn_that_was_cut_ends_with_its_last_tool(repo):
    recorder = TurnRecorder(Folder(repo), "one")
    for name in ("edited", "both"):
        recorder.before_tool("Write", {"file_path": name})
        (repo / name).write_text("agent")
    recorder.before_tool("Bash", {"command": "./format ."})
    recorder.after_tool("Bash")
    ended_at = time.time()
    later()
    shell(repo, "echo mine > both; echo mine > notes; rm app.py")
    done = Project(repo).undo()
    assert (done.written, done.deleted, done.left, list(done.kept)) == ([], ["edited"], ["app.py"], ["both"])
    assert texts(repo) == {"both": "mine\n", "notes": "mine\n"} and done.checkpoint.turn.ended_at <= ended_at


def test_after_a_cut_in_the_middle_of_a_tool_later_changes_are_never_taken_by_default(repo, monkeypatch):
    monkeypatch.setattr(authorship, "GRACE", 0)
    for tool, given, left in (
        ("Bash", {"command": "./format ."}, ["app.py"]),
        ("Edit", {"file_path": "app.py"}, None),
    ):
        (recorder := TurnRecorder(Folder(repo), "one")).before_tool(tool, given)
        later()
        (repo / "app.py").write_text(f"mine, after {tool}")
        assert (recorder.finish(was_cut=True) and Project(repo).undo().left) == left
        assert (repo / "app.py").read_text() == f"mine, after {tool}"


def test_an_open_turn_holds_no_secret_of_its_commands(repo):
    with turn(repo, command=f"./deploy {KEY} DB_PASSWORD=hunter22"):
        stored = b"".join(each.read_bytes() for each in (repo / ".git/headway/top/turns").iterdir())
    assert b"DB_PASSWORD" in stored and KEY.encode() not in stored and b"hunter22" not in stored


@pytest.fixture
def ignoring(repo):
    (repo / ".gitignore").write_text(".env\n*.db\ndata/\nnode_modules/\n*.swp\n")
    shell(repo, "mkdir -p data/deep node_modules/a; git add .; git commit -m Ignore")
    for name in (".env", "dev.db", "data/deep/rows", "node_modules/a/index.js", ".a.swp"):
        (repo / name).write_text(f"the only {name}")
        (repo / name).chmod(0o600)
    return repo


def everything_in(repo):
    paths = (each for each in repo.rglob("*") if {".git", "node_modules"}.isdisjoint(each.parts))
    return {each: (each.read_bytes(), each.stat().st_mode) for each in sorted(paths) if each.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf dev.db data node_modules",
        "cd data && rm -r *",
        "echo new > .env",
        "cp app.py dev.db",
        "mv .env dev.db",
        "mv .env copy; echo new > .env",
        "sed -i s/only/last/ .env",
        "git clean -fdx",
        "echo more >> .env",
        "echo PASSWORD=hunter22>.env",
    ],
)
def test_ignored_files_that_a_command_destroys_come_back(ignoring, command):
    before = everything_in(ignoring)
    at_risk, change = run(ignoring, command)
    after = everything_in(ignoring)
    assert not at_risk and not change.lost and after != before
    Project(ignoring).prune()
    Project(ignoring).undo()
    assert everything_in(ignoring) == before
    Project(ignoring).undo(redo=True)
    assert [each[0] for each in everything_in(ignoring).values()] == [each[0] for each in after.values()]


def test_a_write_over_an_ignored_file_is_undone_and_no_diff_shows_its_text(ignoring):
    with turn(ignoring, edits=".env"):
        (ignoring / ".env").write_text("a new secret")
    project = Project(ignoring)
    [shown] = project.patches_of_turn(project.turns()[0])
    done = project.undo()
    assert (ignoring / ".env").read_text() == "the only .env" and "is not shown" in shown.text
    assert "secret" not in shown.text + project.diff(done.undo.name) and "only" not in shown.text


def test_a_file_in_a_nested_repository_comes_back_but_the_repository_is_at_risk(repo):
    shell(repo, "git init lib; echo one > lib/a; echo two > lib/b")
    run(repo, "rm lib/a; echo new > lib/b")
    assert Project(repo).undo().written == ["lib/a", "lib/b"] and (repo / "lib/a").read_text() == "one\n"
    at_risk, change = run(repo, "rm -rf lib")
    assert at_risk == {"lib": "a git repository"} and change.lost == ["lib"]


@pytest.mark.parametrize(
    ("command", "is_foreseen", "lost"),
    [
        ("rm large", True, ["large"]),
        ("echo > large", True, ["large"]),
        ("rm -r data", True, ["data/large.db"]),
        ("mv large data/moved", True, []),
        ("sh -c 'rm -r large data dev.db node_modules .a.swp'", False, ["data/", "dev.db", "large"]),
        ("sh -c 'mv dev.db other.db; mv large huge; mv data rows'", False, []),
        ("find data -name rows -delete", False, ["data/deep/rows"]),
        ("ls data/deep/* | xargs rm", False, ["data/deep/rows"]),
        ("sh -c 'echo > dev.db'", False, ["dev.db"]),
        ("sh -c 'mv data/deep/rows data/moved; echo >> dev.db; touch $(echo .en)v'", False, []),
    ],
)
def test_what_cannot_be_saved_is_foreseen_and_named_and_no_undo_passes_over_it(
    ignoring, command, is_foreseen, lost
):
    for name in ("large", "data/large.db"):
        (ignoring / name).touch()
        os.truncate(ignoring / name, MAX_FILE_BYTES + 1)
    run(ignoring, "echo good > good")
    at_risk, change = run(ignoring, command)
    assert bool(at_risk) == is_foreseen and (change.lost if change else []) == lost
    if lost:
        assert str(change).endswith(f"Gone for good: {', '.join(lost)}")
        git(ignoring, "switch", "-qc", "another")
        assert list(Project(ignoring).undo().lost) == lost and (ignoring / "good").exists()


def test_a_large_file_is_at_risk_again_after_a_refusal_or_a_move_but_not_one_that_the_turn_made(repo):
    shell(repo, f"head -c {MAX_FILE_BYTES + 1} /dev/zero > large")
    with turn(repo, command="mv large moved") as recorder:
        assert recorder.before_tool("Bash", {"command": "mv large moved"}) == {"large": "over 10 MiB"}
        shell(repo, "mv large moved; cp moved own")
        assert list(recorder.before_tool("Bash", {"command": "rm moved own"})) == ["moved"]


def test_too_many_files_are_not_saved(ignoring, monkeypatch):
    monkeypatch.setattr(unsaved_files, "MOST_FILES", 5)
    shell(ignoring, "cd data; touch a b c d e f")
    at_risk, change = run(ignoring, "rm -r data .env")
    assert list(at_risk) == change.lost == ["data"] and Project(ignoring).undo().written == [".env"]


def test_the_docs_list_what_can_be_made_again():
    docs = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text()
    names = {*rebuildable.FOLDERS, *rebuildable.ENDINGS, *rebuildable.MARKS} - {
        *OWN_FOLDERS,
        ".headway-attachments",
    }
    assert [each for each in names if f"{each}`" not in docs] == []
