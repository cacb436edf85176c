"""`headway recall` and `headway forget`."""

import json
import os
import subprocess
from contextlib import closing
from datetime import UTC, datetime

from headway.context.messages import ERASED
from headway.project.forgotten import forgotten_ids
from headway.project.location import data_home
from headway.recall.local import refreshed
from headway.store import conversations, messages
from headway.store.messages import Scope
from headway.store.records import Address, Conversation
from headway.store.schema import open_store
from tests.recall.support import says, transcript_path
from tests.store.test_messages import add
from tests.support.shell import HEADWAY, git, headway
from tests.support.transcripts import SESSION, prompt, write


def recall(folder, *arguments):
    return json.loads(headway("recall", *arguments, "--json", cwd=folder).stdout)


def indexed(folder):
    with refreshed(folder) as index:
        return sorted(each.text for each in index.store.run_here(messages.in_order, Scope(), 10_000))


def test_it_needs_no_setup_and_keeps_its_index_private(repo, home):
    assert recall(repo, "anything") == []
    write(transcript_path(repo), asked := prompt("Never use --force \x1b]0;here"), says("Okay."))
    expected = {"id": asked["uuid"], "session": SESSION, "at": "2026-03-02T10:00:00.000Z", "speaker": "user"}
    assert recall(repo, "--force") == [expected | {"kind": "prompt", "text": asked["message"]["content"]}]
    assert headway("recall", "never", "use", cwd=repo).stdout == (
        "2026-03-02 10:00 UTC · user · prompt · session 619f808e\nNever use --force ]0;here\n"
    )
    headway("recall", cwd=repo, status=2)
    kept = home.joinpath(data_home())
    assert {each.stat().st_mode & 0o077 for each in (kept, *kept.rglob("*"))} == {0}
    assert git(repo, "status", "--porcelain", "--ignored") == ""


def test_it_covers_the_repository_and_no_folder_with_a_like_name(repo):
    git(repo, "worktree", "add", tree := repo.with_name("tree"))
    git(repo, "init", nested := repo / "vendor")
    (inside := repo / "src").mkdir()
    for name, folder in {
        "a": repo,
        "b": inside,
        "c": tree,
        "d": nested,
        "e": repo.with_name("repo-src"),
    }.items():
        write(transcript_path(folder, name), prompt(name, cwd=str(folder)))
    assert indexed(repo) == indexed(inside) == indexed(tree) == ["a", "b", "c"]
    assert indexed(nested) == ["d"]


def test_messages_outlive_their_transcript_for_90_days(repo):
    now = datetime.now(UTC).isoformat()
    write(transcript_path(repo, "kept"), prompt("Old, and still there", timestamp="2020-01-01T00:00:00Z"))
    rows = prompt("Old", timestamp="2020-01-01T00:00:00Z"), prompt("New", timestamp=now)
    cleaned_up = write(transcript_path(repo), *rows)
    assert len(indexed(repo)) == 3
    cleaned_up.unlink()
    assert indexed(repo) == ["New", "Old, and still there"]


def test_variables_that_look_secret_are_hidden(repo):
    os.environ.update(MY_API_KEY="swordfish", CACHE="redis://me:hunter22@host", GIT_AUTHOR_NAME="Lovelace")
    write(transcript_path(repo), prompt("swordfish hunter22 Lovelace"))
    assert indexed(repo) == ["[hidden] [hidden] Lovelace"]


def test_several_processes_may_index_at_once(repo):
    write(transcript_path(repo), *(prompt(f"Number {number}") for number in range(2500)))
    command = [*HEADWAY, "recall", "--index-only"]
    runs = [subprocess.Popen(command, cwd=repo, stdout=subprocess.PIPE) for _ in range(3)]
    assert [(each.communicate()[0], each.returncode) for each in runs] == [(b"", 0)] * 3
    assert len(indexed(repo)) == 2500


def test_forget_previews_and_then_erases_for_good(repo, home):
    path = write(transcript_path(repo), secret := prompt("The code is quokkaz9"), says("Noted."))
    preview = headway("forget", "QUOKKAZ9", cwd=repo).stdout
    assert "The code is" in preview and "Nothing was erased" in preview and len(indexed(repo)) == 2
    assert str(path) in headway("forget", "quokkaz9", "--yes", cwd=repo).stdout
    assert forgotten_ids() == {secret["uuid"]}
    (index,) = home.joinpath(data_home()).rglob("*.db")
    assert b"kaz9" not in index.read_bytes()
    index.unlink()
    assert indexed(repo) == ["Noted.", ERASED] and recall(repo, "erased") == []


def test_a_gateways_conversation(repo):
    (repo / ".headway").mkdir()
    with closing(open_store(repo / ".headway/headway.db")) as store:
        for key in ("one", "two"):
            address = Address(agent="coder", platform="slack", channel=key)
            store.run_here(conversations.ensure, Conversation(id=key, address=address))
            add(store, f"walrus {key}", conversation=key)
    assert (
        "Erased 1 message" in headway("forget", "walrus", "--conversation=one", input="y\n", cwd=repo).stdout
    )
    assert recall(repo, "walrus", "--conversation=one") == []
    assert [hit["text"] for hit in recall(repo, "walrus", "--conversation=two")] == ["walrus two"]
    assert "no conversation" in headway("recall", "a", "--conversation=three", cwd=repo, status=1).stderr
