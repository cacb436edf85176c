"""`headway sync` between several homes and one bare repository."""

import json
import os
import pty
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from headway.context.entries import ERASED
from tests.support.shell import HEADWAY, git
from tests.sync.team import objects_in

KEY = "ghp_" + "a1B2" * 9
LIMITER = """def limit_logins(tries_a_minute=5, locks_the_account=False):
    allowed_so_far = count_recent_attempts(tries_a_minute)
    return allowed_so_far < tries_a_minute and not locks_the_account
"""


def test_a_newcomer_finds_a_colleague_s_decision_and_its_line_and_nothing_private_is_sent(team):
    ada, ben = team.join("Ada"), team.join("Ben")
    session = ada.session().ask(f"Limit logins in {ada.repo}/limits.py, never lock accounts. Use {KEY}")
    session.use("Bash", {"command": "cat notes-of-the-ibex"}, "output-of-the-heron")
    session.answer("I count attempts, because a lock would let anyone shut a user out.")
    session.write("limits.py", LIMITER).write(".env", "WALRUS_NAME_OF_THE_DATABASE=1\n").write(
        "../outside.txt", LIMITER
    )
    session.answer(f"Done. My notes are in {ada.home}/notes.md and {session.path}.")
    session.ask("Try the narwhal way").answer("Tried.").rewind_to(-3).ask("And now the docs \x1b[2J\x9b")
    session.use("Bash", {"command": "sleep 9"}).ask("[Request interrupted by user]")
    session.ask("One more thing").answer("Let me look.").use("Bash", {"command": "ls"})
    session.add({"type": "ai-title", "aiTitle": "Login limits"})
    private = ada.session("The pelican's salary")
    git(ada.repo, "add", "limits.py")
    git(ada.repo, "commit", "--message=Limit logins")
    git(ada.repo, "push", "--quiet")
    objects = git(ada.repo, "count-objects", "-v"), git(ada.repo, "for-each-ref")

    assert "No remote is set" in ada.sync(status=1)
    assert "no remote named “tema”" in ada.sync("--to", "tema", status=1)
    dry = ada.run("sync", "--to", "origin", "--exclude", private.id[:8], "--dry-run")
    assert "No remote is set" in ada.sync(status=1)
    asked = ada.run("sync", "--to", "origin", "--exclude", private.id[:8], input="y\n", status=1)
    assert f"origin ({team.remote})" in asked and "Anyone who can read that remote" in asked
    assert "Login limits" in asked and "1 secret was hidden" in asked and "pelican" not in asked
    ada.run("sync", "--fetch-only", "--yes")
    assert team.refs() == [] and "1 session is not sent yet" in ada.run("log")
    assert "Sent 1 session" in ada.sync()
    assert "not sent yet" not in ada.run("log") and "nothing new to send" in ada.sync()

    [ref] = team.refs()
    assert [each for each in team.files_of(ref).values() if each.decode() not in dry] == []
    sent = team.ever_sent()
    planted = (KEY, "ibex", "heron", "narwhal", "pelican", "WALRUS", "outside.txt", team.root.parent.name)
    assert [each for each in planted if each in sent] == []
    assert "Limit logins in limits.py" in sent and "~/notes.md" in sent
    assert (git(ada.repo, "count-objects", "-v"), git(ada.repo, "for-each-ref")) == objects

    git(ben.repo, "pull", "--quiet")
    assert "Fetched 1 session: 1 from Ada." in ben.sync("--to", "origin")
    hit = ben.json("recall", "lock accounts")[0]
    assert (hit["speaker"], hit["code"]["state"], hit["branch"]) == ("Ada", "present", "main")
    why = ben.run("why", "limits.py:2")
    assert "Ada (a colleague's history)" in why and "because a lock would let anyone" in why
    ours, theirs = (each.json("log", session.id)["exchanges"] for each in (ada, ben))
    assert [each["outcome"] for each in ours] == ["answered", "rewound", "interrupted", "open"]
    assert [(each["id"], each["outcome"]) for each in theirs] == [
        (each["id"], each["outcome"]) for each in ours if each["outcome"] != "rewound"
    ]
    read = ben.run("log", session.id)
    assert "# Login limits" in read and "cut short: A person stopped it" in read
    assert not {"\x1b", "\x9b"} & set(read + dry)


def test_what_is_forgotten_excluded_or_rewound_leaves_everywhere_and_nothing_else_does(team):
    ada, ben = team.join("Ada"), team.join("Ben")
    kept = ada.session("Keep the otter", "The door code is quokka", "Try the narwhal way")
    private, hidden = ada.session("The pelican's salary"), ada.session("Feed the lemur")
    fork = ada.session()
    for row in private.rows:
        fork.add(dict(row))
    fork.ask("Go on with the tapir").answer("Going.")
    ada.sync("--to", "origin")
    ben.sync("--to", "origin")
    assert all(each in ben.on_disk() for each in ("quokka", "narwhal", "pelican"))
    assert "hidden on this machine" in ben.run("forget", "lemur", "--yes")

    reply = ada.run("forget", "quokka", "--yes")
    assert "next `headway sync`" in reply and "unreferenced objects" in reply and "quoted the text" in reply
    kept.rewind_to(3).ask("Try the gannet way")
    hidden.ask("And the egret")
    reply = ada.sync("--exclude", private.id)
    assert "Withdrew 1 session" in reply and "unreferenced objects" in reply
    assert "Removed 1 session" in ben.sync()
    for place in (team.in_refs(), ben.on_disk(), objects_in(next(ada.data.glob("history/*/sync.git")))):
        assert [each for each in ("quokka", "narwhal", "pelican") if each in place] == []
    requests = [each["request"] for each in ben.json("log", kept.id)["exchanges"]]
    assert requests == ["Keep the otter", ERASED, "Try the gannet way"]
    assert ben.json("recall", "lemur") == [] and ben.json("recall", "egret") and "lemur" in team.in_refs()

    before = team.refs(), team.in_refs()
    shutil.rmtree(ada.data)
    kept.path.unlink()
    assert "nothing new to send" in ada.sync()
    assert (team.refs(), team.in_refs()) == before
    assert len(ada.json("recall", "egret")) == 1 and ada.json("recall", "otter")
    ada.run("forget", "otter", "--yes")
    ada.sync()
    assert "otter" not in team.in_refs() and "gannet" in team.in_refs()


def test_expiry_withdraws_nothing_and_older_sessions_stay_back(team):
    ada, ben = team.join("Ada"), team.join("Ben")
    old, new = ada.session("The old ibex"), ada.session("The newer otter")
    ada.sync("--to", "origin", "--after", new.rows[0]["timestamp"])
    old.ask("More of the ibex")
    assert "nothing new to send" in ada.sync() and "ibex" not in team.ever_sent()
    ben.sync("--to", "origin")
    for each in (ada, ben):
        (each.repo / ".epct").mkdir(exist_ok=True)
        (each.repo / ".epct/settings.json").write_text('{"history_days": 1}')
        assert each.sync() == "Nothing new has arrived.\nThere is nothing new to send.\n"
        assert each.titles() == []
    assert "otter" in team.in_refs() and "Expired sessions" in ada.run("forget", "otter")
    ada.sync("--exclude", new.id[:8])
    assert "otter" not in team.in_refs()


def test_two_people_sync_at_once_and_one_person_s_machines_agree(team):
    ada, ben = team.join("Ada"), team.join("Ben")
    ada.session("The otter", "The quokka")
    ben.session("The heron")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.sync("--to", "origin"), (ada, ada, ben)))
    assert len(team.refs()) == 2
    copy = ada.copy("laptop")
    ada.session("The ibex")
    copy.session("The tapir")
    for each in (ada, copy, ada, ben):
        each.sync()
    assert (
        ada.titles() == copy.titles() == ben.titles() == ["The heron", "The ibex", "The otter", "The tapir"]
    )
    assert len(team.refs()) == 3
    assert [len(each.json("recall", "otter")) for each in (ada, copy, ben)] == [1, 1, 1]
    copy.run("forget", "quokka", "--yes")
    for each in (copy, ada):
        each.sync()
    assert "quokka" not in team.in_refs()


def test_a_push_that_another_comes_before_is_planned_again_and_overwrites_nothing(team):
    ada = team.join("Ada")
    session = ada.session("The otter")
    ada.sync("--to", "origin")
    [ref] = team.refs()
    files = team.files_of(ref)
    other = files[f"sessions/{session.id}.jsonl"].replace(b"otter", b"heron")
    team.plant("twin", files | {"sessions/of-a-twin.jsonl": other})
    first = f"git -C {team.remote} update-ref {ref} refs/headway/twin; git receive-pack"
    git(ada.repo, "config", "remote.origin.receivepack", first)
    ada.session("The ibex")
    assert "begins again" in ada.sync()
    assert len(team.files_of(ref)) == 4


def test_a_push_leaves_out_the_sessions_that_have_not_changed(team):
    ada = team.join("Ada")
    ada.session(os.urandom(20_000).hex())
    ada.sync("--to", "origin")
    git(team.remote, "config", "receive.maxInputSize", "10000")
    ada.session("The otter")
    assert "Sent 1 session" in ada.sync()


def test_an_unreachable_remote_a_refused_push_and_a_kill_lose_nothing(team):
    ada, ben = team.join("Ada"), team.join("Ben")
    ada.session("The otter")
    team.remote.rename(away := team.root / "away")
    assert "Cannot reach origin" in ada.sync("--to", "origin", status=1)
    away.rename(team.remote)
    (team.remote / "hooks").mkdir(exist_ok=True)
    (hook := team.remote / "hooks/pre-receive").write_text("#!/bin/sh\necho Only branches here >&2; exit 1")
    hook.chmod(0o755)
    assert "Only branches here" in ada.sync(status=1) and "1 session is not sent" in ada.run("log")
    pid = team.root / "pid"
    for stage, word in (("pre-receive", "heron"), ("post-receive", "ibex")):
        ada.session(f"The {word}")
        hook = hook.rename(hook.with_name(stage))
        hook.write_text(f"#!/bin/sh\nkill -9 $(cat {pid}); exit 1")
        command = ["sh", "-c", f'echo $$ > {pid}; exec "$@"', "sh", *HEADWAY, "sync", "--yes"]
        assert subprocess.run(command, cwd=ada.repo, env=ada.env, capture_output=True).returncode == -9
    hook.unlink()
    ada.session("The tapir")
    [mirror] = ada.data.glob("history/*/sync.git")
    (mirror / "shallow.lock").touch()
    assert "Sent 1 session" in ada.sync() and len(team.refs()) == 1
    ben.sync("--to", "origin")
    for path in ben.data.glob("history/*/sync.git/objects/??/*"):
        path.unlink()
        path.touch()
    next(ben.data.glob("history/*/history.db")).write_bytes(b"damaged" * 1000)
    ben.sync()
    assert ben.titles() == ["The heron", "The ibex", "The otter", "The tapir"]


def test_forks_and_shallow_clones_share_and_bad_data_is_refused_by_name(team):
    ada = team.join("Ada")
    git(ada.repo, "commit", "--allow-empty", "--message=Second")
    git(ada.repo, "push", "--quiet")
    git(team.root, "clone", "--quiet", "--bare", team.remote, "fork.git")
    ben = team.join("Ben", "--depth=1", source=(team.root / "fork.git").as_uri())
    stranger = team.join("Eve")
    shutil.rmtree(stranger.repo / ".git")
    git(stranger.repo, "init")
    git(stranger.repo, "commit", "--allow-empty", "--message=Another project")
    git(stranger.repo, "remote", "add", "origin", team.remote)
    session = ada.session("The otter")
    ada.sync("--to", "origin")
    files = team.files_of(team.refs()[0])
    for machine, word in ((ben, "heron"), (stranger, "ibex")):
        machine.session(f"The {word}")
        machine.sync("--to", "../../shop.git")
    assert ben.titles() == ["The heron", "The otter"] and stranger.titles() == ["The ibex"]

    def line(key, **fields):
        usual = {"at": "2026-03-02T10:00:00Z", "kind": "prompt", "speaker": "Eve", "id": key, "exchange": key}
        return json.dumps(usual | {"text": f"The {key}"} | fields).encode() + b"\n"

    own = session.rows[0]["uuid"]
    team.plant("newer", {"manifest.json": b'{"format": 2}'})
    team.plant("empty", {})
    mixed = {
        "whole": line("tapir"),
        "torn": line("lemur")[:-9],
        "huge": line("egret") + b" " * 16_000_000,
        session.id: line(own, text="The forged gannet")
        + line("x", kind="agent", exchange=own, text="A gannet"),
    }
    team.plant("mixed", files | {f"sessions/{name}.jsonl": each for name, each in mixed.items()})
    reply = ada.sync()
    reasons = ("newer: manifest.json: a newer Headway", "empty: manifest.json: it is missing", "unrelated")
    assert all(each in reply for each in (*reasons, "session torn", "in line 1", "session huge", "too large"))
    assert ada.titles() == ["The heron", "The otter", "The tapir"] and ada.json("recall", "gannet") == []
    team.plant("mixed", {"manifest.json": b"{"})
    assert "Refused refs/headway/mixed" in ada.sync() and "The tapir" in ada.titles()


def test_the_checkout_s_own_rewrites_apply_and_no_other_remote_is_ever_used(team):
    ada = team.join("Ada")
    ada.session("The otter")
    git(team.root, "init", "--quiet", "--bare", "private.git")
    (ada.home / "work").write_text(f'[url "{team.root}/"]\ninsteadOf = work:\n')
    (ada.home / ".gitconfig").write_text(f'[includeIf "gitdir:{ada.repo}/"]\npath = work\n')
    git(ada.repo, "remote", "add", "memory", "work:private.git")
    assert f"memory ({team.root}/private.git)" in ada.sync("--to", "memory")
    assert "otter" in objects_in(team.root / "private.git")
    ada.session("The heron")
    git(ada.repo, "remote", "set-url", "--push", "memory", team.remote)
    assert "different places" in ada.sync(status=1)
    git(ada.repo, "remote", "remove", "memory")
    assert "no remote named memory" in ada.sync(status=1)
    assert team.refs() == []


@pytest.mark.parametrize(("answer", "refs"), [("n", 0), ("y", 1)])
def test_on_a_terminal_it_asks(team, answer, refs):
    (ada := team.join("Ada")).session("The otter")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [*HEADWAY, "sync", "--to", "origin"]
    done = subprocess.run(command, cwd=ada.repo, env=ada.env, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert "Send that?" in done.stdout and len(team.refs()) == refs
