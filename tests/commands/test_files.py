"""Each command for files, through its function. `conversation/test_undo.py` and others have the fronts."""

import subprocess

import pytest

from headway.commands import checkpoints, diff, file_arguments, restore
from headway.commands.caller import Caller, Front, confirm
from headway.context.locating import folder_name
from headway.errors import HeadwayError
from headway.memory.access import Viewer, in_plain_session, remembered_by
from headway.project import Project
from headway.project.checkpoints.catalog import Catalog
from headway.project.folder import timestamp
from headway.project.git import patches
from headway.project.git.branches import base_of
from headway.project.state import pin_file
from headway.project.workflow import Workflow
from headway.replies.text import render
from headway.store.records import Address, Conversation
from tests.project.test_undo import texts, turn
from tests.project.test_worktrees import made
from tests.support.shell import HEADWAY, git, headway
from tests.support.transcripts import prompt, write

KEY = "ghp_" + "a1B2" * 9


def in_chat(repo, channel, thread="1"):
    place = f"coder:slack:{channel}"
    record = Conversation(
        id=f"{place}:{thread}", address=Address(agent="coder", platform="slack", channel=channel)
    )
    return Caller(Front.CHAT, Viewer(repo, remembered_by(record), [place]), record.id, place)


def in_shell(repo):
    return Caller(Front.SHELL, Viewer(repo))


def asked(home, repo, session, request):
    row = prompt(request, sessionId=session, cwd=str(repo), timestamp=timestamp())
    write(home / ".claude/projects" / folder_name(repo) / f"{session}.jsonl", row)


def said(found):
    reply = getattr(found, "reply", found)
    return render(reply) + (reply.file.text if reply.file else "")


def test_the_shell_names_a_turn_by_its_request_and_chooses_among_sessions(repo, home):
    for session in ("aaaa1111-0000", "aaaa2222-0000"):
        asked(home, repo, session, f"Do it, {session[4]}")
        with turn(repo, session):
            (repo / session[4]).write_text("text\n")
    caller, project = in_shell(repo), Project(repo)
    shown = said(restore.undo(caller, project))
    assert "Undoing the turn “Do it, 2” (2), of session aaaa2222" in shown
    assert "--session ID chooses one of them:\n  the turn “Do it, 1” (1), of session aaaa1111" in shown
    assert not any(b"Do it" in each.read_bytes() for each in repo.glob(".git/headway/**/*.json"))
    for start, problem in (("aaaa", "Several sessions"), ("b", "aaaa1111-0000")):
        with pytest.raises(HeadwayError, match=problem):
            restore.undo(caller, project, session=start)
    assert "+++ b/2\n" in said(diff.of_turn(caller, project))
    assert "+++ b/1\n" in said(diff.of_turn(caller, project, session="aaaa1"))
    assert "of session aaaa1111" in said(restore.undo(caller, project, session="aaaa1").carry_out())
    with pytest.raises(HeadwayError, match="no turn of this session"):
        restore.undo(caller, project, session="aaaa1")
    with pytest.raises(HeadwayError, match="no undo of this session"):
        restore.redo(caller, project, session="aaaa2")
    assert set(texts(repo)) == {"app.py", "2"}
    plugin = Caller(Front.PLUGIN, in_plain_session(repo, "aaaa1111-0000"), "aaaa1111-0000")
    assert "Redid the turn “Do it, 1” (1), of this session" in said(restore.redo(plugin, project).carry_out())


def test_all_confirms_the_previewed_turn_even_after_an_undo_that_left_files(repo):
    caller, project = in_chat(repo, "C1"), Project(repo)
    for number in "12":
        with turn(repo, caller.owner, command=f"touch own{number}"):
            for name in ("own", "other"):
                (repo / f"{name}{number}").touch()
    done = restore.undo(caller, project).carry_out()
    assert (
        "may be yours: other2" in said(done)
        and [each.label for each in done.buttons][1] == "Undo the others too"
    )
    shown = restore.undo(caller, project)
    turn_name, only, everything, *_ = file_arguments.for_turn(shown.options["all"].arguments)
    confirm(lambda: restore.undo(caller, project, turn_name, only, everything), shown.fingerprint)
    assert set(texts(repo)) == {"app.py", "other2"}
    turn_name, only, everything, *_ = file_arguments.for_turn(done.buttons[1].command.removeprefix("!undo"))
    restore.undo(caller, project, turn_name, only, everything).carry_out()
    assert set(texts(repo)) == {"app.py"}


def test_a_restore_takes_some_files_and_a_pin_does_not_outdate_it(repo):
    caller, project = in_chat(repo, "C1"), Project(repo)
    checkpoints.checkpoint(caller, project, "it's early")
    for name in ("app.py", "my notes"):
        (repo / name).write_text("later")
    name, only, *_ = file_arguments.for_checkpoint("it's early --only “my notes”")
    shown = restore.restore(caller, project, name, only)
    pin_file.pin(project.folder, "A rule")
    done = confirm(lambda: restore.restore(caller, project, name, only), shown.fingerprint)
    assert texts(repo) == {"app.py": "later"} and "Deleted: my notes" in said(done)
    restore.restore(caller, project, done.buttons[0].command.removeprefix("!restore ")).carry_out()
    assert (repo / "my notes").exists()


def test_a_restore_in_a_worktree_leaves_the_shared_state_unless_asked(repo):
    (shared := Project(repo)).init("shop")
    caller, project = in_chat(repo, "C1"), Project(made(repo).path)
    checkpoints.checkpoint(caller, project, "early")
    pin_file.pin(shared.folder, "For all threads")
    shared.update({"nextStep": "Ship"})
    (project.root / "app.py").write_text("changed")
    shown = restore.restore(caller, project, "early")
    assert (
        "--state" in said(shown)
        and "would change" in said(shown)
        and "Wrote: app.py" in said(shown.carry_out())
    )
    assert pin_file.project_pins(shared.folder) and shared.read()["nextStep"] == "Ship"
    given = file_arguments.for_checkpoint("early --state")
    shown = restore.restore(caller, project, given.name, state=given.state)
    assert "Will unpin" in said(shown) and "Restored" in said(shown.carry_out())
    assert not pin_file.project_pins(shared.folder) and shared.read().get("nextStep") != "Ship"


def test_a_dm_s_checkpoints_are_its_own(repo, tmp_path):
    dm, channel, project = in_chat(repo, "D1"), in_chat(repo, "C1"), Project(repo)
    project.init("shop")
    git(repo, "worktree", "add", "-q", str(side := tmp_path / "side"))
    (side / "egret").write_text("egret")
    hidden = [Project(side).auto_checkpoint("compaction").name]
    with turn(repo, dm.owner, place=dm.place):
        (repo / "heron").write_text("heron")
    hidden.append(project.turns()[0].name)
    hidden.append(checkpoints.checkpoint(dm, project, "the ibis").data["name"])
    hidden.append(restore.undo(in_shell(repo), project).carry_out().data["undo"])
    checkpoints.checkpoint(in_chat(repo, "C1", thread="2"), project, "of a neighbour")
    checkpoints.checkpoint(in_shell(repo), project, "of the project")

    assert [each["label"] for each in checkpoints.checkpoints(channel, project).data] == [
        "of the project",
        "of a neighbour",
    ]
    assert "the ibis" in said(checkpoints.checkpoints(dm, project))
    assert "+heron" in said(diff.of_checkpoint(dm, project, hidden[1]))
    for command in (
        diff.of_checkpoint,
        diff.since,
        diff.of_turn,
        restore.restore,
        restore.undo,
        restore.redo,
    ):
        for name in (*hidden, "x", "the", "compaction", "before-undo", "turn"):
            with pytest.raises(HeadwayError) as refusal:
                command(channel, project, name)
            assert not any(
                each in str(refusal.value).replace(name, "", 1) for each in ("heron", "ibis", *hidden)
            )
    with pytest.raises(HeadwayError, match="no undo to reverse"):
        restore.redo(channel, project)
    assert not any(b"ibis" in each.read_bytes() for each in repo.glob(".epct/**/*.json"))


def test_a_label_can_be_erased_with_its_copy_and_pins_from_every_checkpoint(repo):
    (project := Project(repo)).init("shop")
    for text in ("Keep the heron", "Keep the ibis"):
        pin_file.pin(project.folder, text)
    project.checkpoint("the egret")
    project.restore("the egret")
    [labelled] = (catalog := Catalog(project.folder)).labelled()
    catalog.erase_label(labelled)
    catalog.erase_pins(lambda text: "heron" in text)
    assert not any(b"egret" in each.read_bytes() for each in repo.rglob("*.json"))
    assert [each.project.pins["pins"] for each in project.checkpoints()] == [["Keep the ibis"]] * 2


def test_the_project_s_files_and_labels_hold_no_secret_and_snapshots_stay_exact(repo):
    (project := Project(repo)).init(f"shop {KEY}")
    (repo / "app.py").write_text(KEY)
    project.update({"nextStep": f"Run GH_TOKEN={KEY} make release", "deploy": {"password": "hunter22"}})
    pin_file.pin(project.folder, f"Use {KEY}")
    (workflow := Workflow(project)).add_item(f"Rotate {KEY}")
    workflow.start_chunk(KEY)
    workflow.add_error(f"`{KEY}` failed", "major", False, output="DB_PASSWORD=hunter22")
    saved = checkpoints.checkpoint(in_shell(repo), project, f"with {KEY}").data
    stored = "".join(each.read_text() for each in repo.rglob("*.json"))
    assert KEY not in stored and "hunter22" not in stored and saved["label"] == "with [hidden]"
    (repo / "app.py").unlink()
    project.restore(saved["name"], files=True)
    assert (repo / "app.py").read_text() == KEY


@pytest.mark.parametrize("front", [Front.CHAT, Front.PLUGIN, Front.PAGE])
def test_a_long_file_crowds_no_other_out_of_a_diff(repo, front):
    with turn(repo):
        (repo / "a.lock").write_text("".join(f"package number {each:040}\n" for each in range(60_000)))
        (repo / "app.py").write_text("the small change\n")
    caller, project = Caller(front, in_plain_session(repo, "one"), "one"), Project(repo)
    reply = diff.of_turn(caller, project)
    if front is Front.PAGE:
        assert [(each["path"], each["added"], each["is_cut"]) for each in reply.data["files"]] == [
            ("a.lock", 60_000, True),
            ("app.py", 1, False),
        ]
        return
    assert "a.lock +60,000 −0" in render(reply) and "+the small change" in reply.code.text
    assert len(reply.code.text) < 8100 and (front is Front.PLUGIN or "+the small change" in reply.file.text)
    hint = next(line for line in render(reply).splitlines() if line.startswith("For one file"))
    name, only, *_ = file_arguments.for_checkpoint(hint.split(" ", 4)[4].replace("PATH", "app.py"))
    assert "package" not in said(diff.of_checkpoint(caller, project, name, only))


def test_a_patch_is_split_by_file_whatever_the_names(repo):
    names = ["a b", 'q"uote', "é", "line\nbreak", "x b/x"]
    for name in names:
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text("+++ one\ndiff --git a/z b/z\n")
    git(repo, "mv", "app.py", "moved.py")
    reply = diff.unmerged(Caller(Front.PAGE, Viewer(repo)), Project(repo), repo, base_of(repo))
    assert {each["path"]: each["added"] for each in reply.data["files"]} == dict.fromkeys(names, 2) | {
        "moved.py": 0
    }
    assert "one" not in said(diff.unmerged(in_chat(repo, "C1"), Project(repo), repo, None))
    assert patches.within([], 10) == []


def test_the_shell_s_diff_can_be_applied(repo):
    with turn(repo):
        (repo / "dos.txt").write_bytes(b"\x1b[1m\r\n")
    patch = subprocess.run([*HEADWAY, "diff"], cwd=repo, capture_output=True).stdout
    assert "Deleted:\n    dos.txt" in headway("undo", "--all", "--yes", cwd=repo).stdout
    subprocess.run(["git", "apply"], cwd=repo, input=patch, check=True)
    assert (repo / "dos.txt").read_bytes() == b"\x1b[1m\r\n"
