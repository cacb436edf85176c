"""A repository's own history: whose it is, how long it lasts, and what happens when it is damaged."""

import json
import os
import shutil
import time
import unicodedata
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from headway.context.locating import transcripts
from headway.demo import sandbox
from headway.memory.local import history as local
from headway.memory.local.history import LocalHistory
from headway.project.git.origin import address_of
from tests.memory.support import Talk, commit, transcript_path
from tests.memory.test_commands import indexed
from tests.plugin.in_process import headway
from tests.support.shell import git
from tests.support.transcripts import prompt, write


def remember(folder, text):
    """Then only the history has it."""
    talk = Talk(folder).ask(text)
    assert text in indexed(folder)
    talk.path.unlink()


def clone(source, name, *options, remote=None):
    git(source.parent, "clone", "--quiet", *options, f"file://{source}", name)
    if remote:
        git(source.with_name(name), "remote", "set-url", "origin", remote)
    return source.with_name(name)


def test_nothing_expires_until_history_days_is_set(repo, capsys):
    Talk(repo, at="2020-01-01T00:00:00+00:00").ask("Old, with its transcript")
    remember(repo, "Old")
    Talk(repo, at=datetime.now(UTC).isoformat()).ask("New")
    assert len(indexed(repo)) == 3
    (settings := repo / ".epct/settings.json").parent.mkdir()
    for mistake in ('{"history_days": "30"}', '{"history_days": 30,}', '{"history_days": NaN}'):
        settings.write_text(mistake)
        assert len(indexed(repo)) == 3 and "nothing expires" in capsys.readouterr().err
    settings.write_text('\ufeff{"history_days": 30}')
    assert indexed(repo) == indexed(repo) == ["New"]


def test_it_follows_a_rename_and_outlives_a_worktree_that_it_never_saw(repo):
    remember(repo, "a")
    git(repo, "worktree", "add", seen := repo.with_name("seen"))
    indexed(repo)
    Talk(seen).ask("b")
    git(repo, "worktree", "remove", seen)
    # The session began here, and its transcript moved when it entered a worktree.
    write(transcript_path(repo.with_name("unseen"), "c"), prompt("c", cwd=str(repo)))
    assert indexed(repo.rename(repo.with_name("renamed"))) == ["a", "b", "c"]


def test_a_new_clone_finds_it_and_another_project_from_the_same_template_does_not(repo):
    commit(repo)
    git(repo, "remote", "add", "origin", "https://user:secret@example.invalid/Team/shop.git")
    remember(repo, "a")
    assert indexed(clone(repo, "local")) == ["a"]
    assert indexed(clone(repo, "shallow", "--depth=1", remote="git@example.invalid:team/shop")) == ["a"]
    assert indexed(clone(repo, "other", remote="git@example.invalid:team/blog.git")) == []
    git(copy := shutil.copytree(repo, repo.with_name("copy")), "remote", "set-url", "origin", "host:wiki")
    assert indexed(copy) == []
    assert not any("secret" in each.read_text() for each in Path.home().rglob("about.json"))


def test_a_clone_that_gets_another_remote_takes_its_own_sessions_and_comes_back_if_all_move(repo):
    git(repo, "remote", "add", "origin", "host:shop")
    remember(repo, "a")
    remember(blog := clone(repo, "blog", remote="host:shop"), "b")
    assert indexed(repo) == ["a", "b"]
    git(blog, "remote", "set-url", "origin", "host:blog")
    assert (indexed(blog), indexed(repo), indexed(clone(repo, "new", remote="host:shop"))) == (
        ["b"],
        ["a"],
        ["a"],
    )
    remember(blog, "c")
    shutil.rmtree(repo.with_name("new"))
    git(repo, "remote", "set-url", "origin", "host:blog")
    assert (
        indexed(repo) == indexed(blog) == indexed(clone(repo, "last", remote="host:blog")) == ["a", "b", "c"]
    )


def test_with_no_remote_a_clone_finds_it_by_the_first_commit(repo):
    remember(repo, "a")
    git(new := clone(repo, "new"), "remote", "remove", "origin")
    shutil.rmtree(repo)
    assert indexed(new) == ["a"]


def test_an_unrelated_repository_at_the_old_path_finds_nothing_and_keeps_its_own(repo):
    Talk(repo).ask("a")
    indexed(repo)
    moved = repo.rename(repo.with_name("moved"))
    sandbox.repository(repo, "main", {"other.py": ""})
    time.sleep(0.02)  # A file's time can lag behind the clock.
    Talk(repo).ask("b")
    assert (indexed(moved), indexed(repo), indexed(moved)) == (["a"], ["b"], ["a"])


def test_a_folder_keeps_its_history_when_it_becomes_a_repository_and_gets_its_first_commit(tmp_path):
    (folder := tmp_path.resolve() / "new").mkdir()
    (other := folder.with_name("empty")).mkdir()
    remember(folder, "a")
    for each in (folder, other):
        git(each, "init", "--quiet")
    assert (indexed(folder), indexed(other)) == (["a"], [])
    commit(folder)
    indexed(folder)
    git(new := clone(folder, "clone"), "remote", "remove", "origin")
    assert indexed(new) == ["a"]


@pytest.mark.parametrize(
    "url",
    [
        "https://me:pw@Host.example:443/team/shop.git/",
        "git@host.example:team/shop",
        "ssh://git@host.example/team/shop.git",
    ],
)
def test_each_way_to_a_remote_is_the_same_remote(url):
    assert address_of(url, "/") == "host.example/team/shop"


def test_folders_whose_names_claude_code_spells_alike_or_composes_are_told_apart(tmp_path):
    names = ["my-shop", "my_shop", unicodedata.normalize("NFD", "café")]
    folders = [sandbox.repository(tmp_path.resolve() / name, "main", {name: name}) for name in names]
    talks = [Talk(Path(unicodedata.normalize("NFC", str(each)))).ask(each.name) for each in folders]
    assert [indexed(each) for each in folders] == [[name] for name in names]
    assert [transcripts(each) for each in folders] == [[str(each.path)] for each in talks]
    assert "my_shop" not in headway("brief", cwd=folders[0]).stdout


def test_a_whole_row_after_a_torn_one_is_read(repo):
    torn, whole = (json.dumps(prompt(text, cwd=str(repo))) for text in ("Torn", "Whole"))
    write(transcript_path(repo)).write_text(f"{torn[:-30]}{whole}\n")
    assert indexed(repo) == ["Whole"]


def test_install_reads_the_transcripts_at_once_and_keeps_its_settings_out_of_git(repo):
    talk = Talk(repo).ask("Thirty-one days old")
    assert "The history holds 1 session" in headway("install", cwd=repo).stdout
    talk.path.unlink()
    assert indexed(repo) == ["Thirty-one days old"] and git(repo, "status", "--porcelain") == ""


def test_two_readers_share_a_large_history(repo, monkeypatch):
    monkeypatch.setattr(local, "FOR_TWO_BYTES", 0)
    for session in range(12):
        write(transcript_path(repo, str(session)), *(prompt(f"{session} {each}") for each in range(200)))
    assert len(set(indexed(repo))) == 2400


def spoil_the_start(path):
    path.write_bytes(b"No database" + path.read_bytes()[11:])


def spoil_a_page(path):
    content = path.read_bytes()
    start = content.index(b"filler 150 ") // 4096 * 4096
    path.write_bytes(content[:start] + b"\xff" * 4096 + content[start + 4096 :])


@pytest.mark.parametrize(
    ("spoil", "told", "least"),
    [
        (spoil_the_start, "could not recover 1 session (gone)", 1),
        (os.unlink, "could not recover 1 session (gone)", 1),
        (spoil_a_page, "may lack parts of 1 session (gone)", 280),
    ],
)
def test_damage_is_put_aside_mended_and_reported(repo, spoil, told, least):
    Talk(repo).ask("Still in a transcript")
    gone = write(
        transcript_path(repo, "gone"), *(prompt(f"filler {each} {'word ' * 40}") for each in range(300))
    )
    indexed(repo)
    gone.unlink()
    with closing(LocalHistory(repo)) as history:
        path = history.location
    spoil(path)
    damaged = path.read_bytes() if path.exists() else None
    found = headway("doctor", cwd=repo, status=None).stdout
    assert told in found and f"✓ History: {path}" in found and "since 2026-03-02" in found
    assert "Still in a transcript" in (left := indexed(repo)) and least <= len(left) < 301
    assert [each.read_bytes() for each in path.parent.glob("damaged-*.db")] == ([damaged] if damaged else [])


def test_a_backup_takes_the_place_of_a_lost_history_and_later_sessions_are_read_again(repo):
    assert "nothing to back up" in headway("backup", cwd=repo, status=1).stderr
    remember(repo, "a")
    backup = Path(headway("backup", cwd=repo).stdout.strip())
    Talk(repo).ask("b")
    indexed(repo)
    assert backup.stat().st_mode & 0o077 == 0
    backup.replace(backup.parents[1] / "history.db")
    assert indexed(repo) == ["a", "b"]


def test_doctor_names_the_managed_setting_that_blocks_the_plugin(repo, tmp_path):
    os.environ["CLAUDE_CODE_MANAGED_SETTINGS_PATH"] = str(tmp_path)
    headway("install", cwd=repo)
    for sources, sign in (([], "✗ Plugin: The managed settings"), ([{"source": "skills-dir"}], "✓ Plugin")):
        (tmp_path / "managed-settings.json").write_text(json.dumps({"strictKnownMarketplaces": sources}))
        assert sign in headway("doctor", cwd=repo, status=None).stdout
