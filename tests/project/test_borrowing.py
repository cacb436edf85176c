"""A first snapshot starts from git's own objects, and is as exact and as lasting as any other."""

import os
import shutil
from pathlib import Path

import pytest

from headway.project import Project
from headway.project.checkpoints import borrowing
from headway.project.checkpoints.snapshots import MAX_FILE_BYTES
from headway.project.folder import FORMAT, UNTRUSTED_REPOSITORY, Folder
from headway.project.git import process
from tests.conftest import missing
from tests.project.test_checkpoints import lay_out, working_files
from tests.project.test_origins import in_a_turn, shell
from tests.support.shell import git


@pytest.fixture(autouse=True)
def every_repository_is_large(monkeypatch):
    monkeypatch.setattr(borrowing, "SMALLEST_INDEX_BYTES", 0)


def commit(repo, files):
    for name, content in files.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_bytes(content)
        os.utime(repo / name, (0, 1e9))  # Or git would not trust its index.
    git(repo, "add", "--all")
    git(repo, "commit", "-qm", "Files")


def objects_of(repo, pattern):
    return list(Path(Folder(repo).store.path("git/objects")).glob(pattern))


def comes_back(folder, accident=lambda: None):
    before, project = working_files(folder), Project(folder)
    saved = project.checkpoint()
    lay_out(folder, {})
    accident()
    project.restore(saved.name, files=True)
    return working_files(folder) == before


def test_nothing_that_git_has_is_stored_again_in_a_worktree_either(repo, tmp_path):
    commit(repo, {"a": b"a", "d/b": b"b"})
    git(repo, "gc", "--quiet")
    git(repo, "worktree", "add", "--quiet", str(tmp_path / "side"))
    for folder in (repo, tmp_path / "side"):
        assert Project(folder).checkpoint().tree == git(repo, "rev-parse", "HEAD^{tree}").strip()
    assert not objects_of(repo, "??/*") and [
        each.stat().st_nlink for each in objects_of(repo, "*/*.pack")
    ] == [2]


@pytest.mark.parametrize(
    "conversion", ["autocrlf", "autocrlf, since turned off", "lfs", "same size", "ident"]
)
def test_the_bytes_are_those_of_the_folder_and_not_git_s(repo, conversion):
    rule = {"lfs": "filter=lfs", "same size": "filter=rot", "ident": "ident"}.get(conversion, "")
    if conversion == "lfs":
        shutil.which("git-lfs") or missing("git-lfs")
        git(repo, "lfs", "install", "--local")
    git(repo, "config", "core.autocrlf", str(conversion.startswith("autocrlf")))
    git(repo, "config", "filter.rot.clean", "tr a-z n-za-m")
    commit(repo, {".gitattributes": f"*.txt {rule}\n".encode(), "d/a.txt": b"one $Id: x $\r\ntwo\r\n"})
    assert git(repo, "rev-parse", "HEAD:d/a.txt") != git(repo, "hash-object", "--no-filters", "d/a.txt")
    if conversion.endswith("off"):
        git(repo, "config", "core.autocrlf", "false")
    assert comes_back(repo)


@pytest.mark.parametrize(
    "command",
    [
        "echo changed > a; rm d/b; echo new > new; chmod +x app.py",
        "git update-index --assume-unchanged a; git update-index --skip-worktree d/b; printf x | tee a d/b",
        "echo new > new; git add --intent-to-add new; echo staged > a; git add a; echo later > a",
        "git update-index --split-index",
        "git sparse-checkout set --sparse-index other",
        "git switch -c x; echo x > a; git commit -am X; git switch main; echo y > a; git commit -am "
        "Y; git merge x",
        "mv d e; ln -s e d",
        "git update-index --index-version 4",
    ],
)
def test_whatever_state_the_index_is_in(repo, command):
    commit(repo, {"a": b"a", "d/b": b"b"})
    shell(repo, command)
    assert comes_back(repo)


def test_a_folder_inside_a_repository_and_a_clone_that_shares_objects(repo, tmp_path):
    commit(repo, {"d/b": b"b"})
    git(tmp_path, "clone", "--quiet", "--shared", str(repo), "clone")
    assert comes_back(repo / "d") and comes_back(tmp_path / "clone")


def test_the_limits_and_permissions_hold_for_tracked_files_too(repo):
    commit(repo, {"large": bytes(MAX_FILE_BYTES + 1), "private": b"p", ".epct/settings.json": b"{}"})
    (repo / "private").chmod(0o600)
    git(repo, "status")
    saved = Project(repo).checkpoint()
    (repo / "private").unlink()
    assert Project(repo).restore(saved.name, files=True).written == ["private"]
    assert list(saved.left_out) == ["large"] and (repo / "private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_checkpoint_outlives_its_commit_and_the_rest_of_an_old_pack_is_freed(repo, is_packed):
    commit(repo, {"history": os.urandom(300_000)})
    commit(repo, {"history": b"", "precious": b"only in this commit"})
    if is_packed:
        git(repo, "gc", "--quiet")

    def rewrite():
        git(repo, "reset", "--quiet", "--hard", "HEAD~2")
        git(repo, "reflog", "expire", "--expire=now", "--all")
        git(repo, "gc", "--quiet", "--prune=now")
        Project(repo).prune()

    assert comes_back(repo, rewrite)
    assert sum(each.stat().st_size for each in objects_of(repo, "*/*")) < 100_000


def test_nothing_is_shared_with_a_repository_that_a_container_can_write(repo):
    git(repo, "gc", "--quiet")
    Project(repo).checkpoint("one")
    Folder(repo).store.mark(UNTRUSTED_REPOSITORY)
    Project(repo).prune()
    assert {each.stat().st_nlink for each in objects_of(repo, "*/*")} == {1} and comes_back(repo)


@pytest.mark.parametrize(
    ("version", "setting"), [("2.34.1", "core.fsyncObjectFiles=true"), ("2.36.0", "core.fsync=committed")]
)
def test_each_git_is_told_to_sync_in_its_own_words(repo, tmp_path, monkeypatch, request, version, setting):
    (tmp_path / "git").write_text(
        f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n'
        f'case "$*" in *version) echo git version {version};; *) exec {shutil.which("git")} "$@";; esac\n'
    )
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    process.version.cache_clear()
    request.addfinalizer(process.version.cache_clear)
    (repo / "new").write_text("new")
    Project(repo).checkpoint()
    writing = [
        each
        for each in (tmp_path / "calls").read_text().splitlines()
        if "--add" in each or "write-tree" in each
    ]
    assert len(writing) == 2 and all(setting in each for each in writing)


def test_a_sha_256_repository_lends_nothing_and_what_it_once_lent_is_dropped(tmp_path):
    git(
        tmp_path,
        "init",
        "-q",
        "--object-format=sha256",
        "--initial-branch=main",
        str(repo := tmp_path / "repo"),
    )
    commit(repo, {"a": b"a", "d/b": b"b"})
    git(repo, "gc", "--quiet")
    assert comes_back(repo) and not objects_of(repo, "pack/*")
    shutil.copytree(
        repo / ".git/objects/pack", Folder(repo).store.path("git/objects/pack"), dirs_exist_ok=True
    )
    Folder(repo).store.remove(FORMAT)  # As f16a03f left it.
    assert comes_back(repo, lambda: Project(repo).prune(keep=0)) and not objects_of(repo, "pack/*")
    shell(repo, "git switch -c side; echo side > a; git commit -am Side; git switch main")
    assert in_a_turn(repo, "git merge side; touch own").by_git == 1 and Project(repo).undo().deleted == [
        "own"
    ]
