"""Worktrees in repositories as teams have them, and under kills."""

import os
import shutil
import sys
from itertools import count

import pytest

from headway.demo import sandbox
from headway.project import Project, ProjectError, worktrees
from headway.project.git import branches, worktree_copies
from headway.project.git.branch_names import Renamed, branch_name
from headway.project.git.branches import base_of
from headway.project.git.worktrees import WorktreeFolder, path_for
from tests.conftest import missing
from tests.project.test_origins import LINES, shell
from tests.support.shell import git

BRANCH = "headway/work"


def made(repo, name="one", branch=BRANCH, **options):
    folder = WorktreeFolder(repo, path_for(repo, name))
    folder.result = worktrees.make(folder, branch, **options)
    return folder


def forked(repo, source):
    worktree_copies.receive(repo, copy := worktree_copies.take(source, "HEAD", 1 << 20))
    return made(repo, "fork", "headway/fork", copy=copy, source=source)


def remove(folder, base=None):
    return worktrees.remove(folder, folder.result.branch, base or base_of(folder.checkout))


def leftovers(repo):
    folders = [each.name for each in path_for(repo, "any").parent.glob("*")]
    git_dirs = [each.name for each in repo.glob(".git/worktrees/*")]
    return folders + git_dirs + git(repo, "branch", "--list", "headway*").split()


@pytest.fixture
def with_submodule(repo, tmp_path):
    """Its remote is out of reach, as git allows no submodule from a path."""
    sandbox.repository(tmp_path / "library", "main", {"lib.py": "one\n"})
    git(tmp_path, "clone", "-q", "--bare", "library", "library.git")
    git(
        repo,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        str(tmp_path / "library.git"),
        "vendor/lib",
    )
    git(repo, "commit", "-qm", "Library")
    return repo


@pytest.mark.parametrize(
    "afterwards",
    ["", "git submodule deinit --force --all", "git -C vendor/lib checkout HEAD~; git commit -am Back"],
)
def test_a_submodule_s_commit_keeps_the_worktree_until_it_is_pushed(with_submodule, afterwards):
    folder = made(with_submodule)
    assert (folder.path / "vendor/lib/lib.py").exists() and not folder.result.warnings
    shell(
        folder.path,
        "cd vendor/lib; git checkout --detach; echo two > lib.py; git commit -am Two; cd ../..; git "
        "commit -am Pointer",
    )
    commit = git(folder.path, "rev-parse", "HEAD:vendor/lib").strip()
    shell(folder.path, afterwards)
    with pytest.raises(ProjectError, match="only copy of the work in vendor/lib"):
        remove(folder)
    module = with_submodule / ".git/worktrees/one/modules/vendor/lib"
    git(module, "--work-tree=.", "--git-dir=.", "push", "-q", "origin", f"{commit}:refs/heads/two")
    assert remove(folder).keeps_branch and not folder.top.exists()
    git(with_submodule.parent / "library.git", "cat-file", "-e", commit)


def test_a_submodule_s_commit_goes_into_a_fork_and_outlives_a_deleted_folder(with_submodule):
    folder = made(with_submodule)
    shell(
        folder.path, "cd vendor/lib; echo two > lib.py; git commit -am Two; cd ../..; git commit -am Pointer"
    )
    (folder.path / "vendor/lib/draft").touch()
    fork = forked(with_submodule, folder.path)
    assert "vendor/lib were not copied" in fork.result.warnings[0]
    with pytest.raises(ProjectError, match="only copy"):
        remove(fork)
    shutil.rmtree(folder.top)
    for each in (fork, made(with_submodule)):
        assert (each.path / "vendor/lib/lib.py").read_text() == "two\n"


def test_a_submodule_that_cannot_be_had_is_reported(with_submodule):
    git(with_submodule, "submodule", "deinit", "-q", "--all")
    folder = made(with_submodule)
    assert "submodule vendor/lib could not be checked out" in folder.result.warnings[0]
    (folder.path / "vendor/lib/unseen.py").touch()
    with pytest.raises(ProjectError, match="only copy"):
        remove(folder)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo x > vendor/lib/lib.py; git config submodule.vendor/lib.ignore all", "can hold vendor/lib"),
        ("cd vendor/lib; echo x > lib.py; git stash", "only copy"),
        (
            "git init inner; cd inner; git commit --allow-empty -m One; cd ..; git add .; git commit "
            "-m Inner",
            "work in inner",
        ),
        ("git init inner; touch inner/a", "can hold inner/"),
        ("echo staged > app.py; git add .; echo later > app.py", "staged version of app.py"),
        ("git worktree lock --reason demo .", r"locked \(demo\)"),
    ],
)
def test_whatever_is_only_there_keeps_a_worktree(with_submodule, command, cause):
    shell((folder := made(with_submodule)).path, command)
    with pytest.raises(ProjectError, match=cause):
        remove(folder)
    assert not folder.problem() and not Project(with_submodule).checkpoints()


def test_an_untouched_worktree_leaves_nothing(with_submodule):
    assert not remove(made(with_submodule)).keeps_branch and not leftovers(with_submodule)


def is_killed_in(work, at):
    """Runs it in a process that ends just before its Nth change to a file, or its Nth git."""
    if (child := os.fork()) == 0:
        events = count()
        changes = ("subprocess.Popen", "os.rename", "os.remove", "os.rmdir")
        sys.addaudithook(lambda event, _: event in changes and next(events) == at and os._exit(9))
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


def test_a_kill_anywhere_in_a_fork_leaves_nothing(repo):
    (repo / "draft").write_text("draft")
    worktree_copies.receive(repo, copy := worktree_copies.take(repo, "HEAD", 1 << 20))
    for at in count():
        was_killed = is_killed_in(
            lambda: made(repo, copy=copy, source=repo, note={"conversation": "fork"}), at
        )
        worktrees.tidy(repo, lambda note: note["conversation"] == "fork")
        assert not leftovers(repo), at
        if not was_killed:
            break
    assert at > 10


def test_a_kill_anywhere_in_a_removal_or_a_return_loses_nothing(repo):
    folder = made(repo)
    (repo / ".git/info/exclude").write_text("*.db\n")
    shell(folder.path, "echo draft | tee draft a.db b.db; rm app.py")
    for at in count(0, 2):
        was_killed = is_killed_in(lambda: remove(folder), at)
        if removal := worktrees.recover(folder):
            assert leftovers(repo) == ["one.kept", BRANCH]
            folder.drop_note()
            is_killed_in(lambda removal=removal: made(repo, saved_as=removal.checkpoint), at % 40)
            made(repo, saved_as=removal.checkpoint)
            is_killed_in(folder.ignored_files.bring_back, at % 3)
            folder.ignored_files.bring_back()
        assert sorted(each.name for each in folder.path.glob("*.db")) == ["a.db", "b.db"], at
        assert git(folder.path, "status", "--short", "--branch") == f"## {BRANCH}\n D app.py\n?? draft\n", at
        if not was_killed:
            break
    assert at > 10


def test_a_broken_worktree_is_repaired_or_refused_with_the_cause(repo):
    folder = made(repo)
    (folder.top / ".git").unlink()
    folder.check()
    assert git(folder.path, "status", "--short") == ""
    (repo / ".git/worktrees/one/index").unlink()
    with pytest.raises(ProjectError, match="git never finished making it"):
        folder.check()
    shutil.rmtree(folder.top)
    assert git(made(repo).path, "status", "--short", "--branch") == f"## {BRANCH}\n"


def test_a_hook_that_fails_is_reported(repo):
    (hook := repo / ".git/hooks/post-checkout").write_text('echo "$3" > hooked; echo No npm; exit 2')
    hook.chmod(0o755)
    [warning] = (folder := made(repo)).result.warnings
    assert (
        "status 2" in warning and warning.endswith("No npm") and (folder.path / "hooked").read_text() == "1\n"
    )


def test_a_filter_that_fails_is_named_and_nothing_is_left(repo):
    shell(repo, "echo '*.py filter=big' > .gitattributes; git add .; git commit -m Filter")
    shell(repo, "git config filter.big.smudge false; git config filter.big.required true")
    with pytest.raises(ProjectError, match="`big` filter failed"):
        made(repo)
    assert not leftovers(repo)


@pytest.mark.parametrize(("tool", "setup"), [("crypt", "git crypt init"), ("lfs", "git lfs install --local")])
def test_git_crypt_and_lfs(repo, tool, setup):
    shutil.which(f"git-{tool}") or missing(f"git-{tool}")
    rule = f"*.bin filter={tool.replace('crypt', 'git-crypt')}"
    shell(repo, f"{setup}; echo '{rule}' > .gitattributes; echo plain > a.bin; git add .; git commit -m Add")
    assert int(git(repo, "cat-file", "-s", "HEAD:a.bin")) > len("plain\n")
    folder = made(repo)
    (folder.path / "b.bin").write_text("draft\n")
    fork = forked(repo, folder.path)
    assert [(fork.path / name).read_text() for name in ("a.bin", "b.bin")] == ["plain\n", "draft\n"]
    assert not fork.result.warnings and remove(fork).had_changes


def test_a_branch_named_headway(repo):
    git(repo, "branch", "headway")
    assert (folder := made(repo)).result.branch == "headway-work" and not remove(folder).keeps_branch


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_fork_of_a_sparse_checkout_with_a_nested_repository(repo, index):
    shell(
        repo,
        "mkdir in out; touch in/a out/a; git add .; git commit -m Two; git sparse-checkout set "
        f"--cone {index} in",
    )
    shell(
        repo, "mkdir out; echo new > out/new; echo changed > in/a; rm app.py; git init inner; touch inner/a"
    )
    fork = forked(repo, repo)
    assert git(fork.path, "status", "--short", "-uall") == " D app.py\n M in/a\n?? out/new\n"
    assert not (fork.path / "out/a").exists() and "inner/ were not copied" in fork.result.warnings[0]


def test_a_repository_of_another_user_names_the_fix(repo, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(ProjectError, match=f"safe.directory {repo}"):
        base_of(repo)
    assert "safe.directory" in Project(repo).checkpoint().left_out["all files"]


SQUASH = f"git merge --squash {BRANCH}; git commit -m Squash"


@pytest.mark.parametrize(
    ("in_checkout", "then_on_branch", "expected"),
    [
        ("", "", "not_pushed"),
        (f"git push origin {BRANCH}", "", "pushed"),
        (f"git push origin {BRANCH}", "git commit --allow-empty -m More", "not_pushed"),
        (f"git merge {BRANCH}", "", "merged"),
        (SQUASH, "", "merged"),
        (f"{SQUASH}; echo later > both; git commit -am Later", "", "merged"),
        (f"echo theirs >> both; git commit -am Theirs; {SQUASH}", "", "merged"),
        (f"git commit --allow-empty -m Theirs; git cherry-pick main..{BRANCH}", "", "merged"),
        (f"{SQUASH}; git push -u origin main; git reset --hard HEAD~", "", "merged"),
        (SQUASH, "echo ' one' > new; git commit -am Space", "not_pushed"),
        (f"git commit --allow-empty -m Theirs; git cherry-pick {BRANCH}~", "", "not_pushed"),
    ],
)
def test_where_a_branch_stands_and_whether_it_goes(repo, in_checkout, then_on_branch, expected):
    (repo / "both").write_text(LINES)
    shell(
        repo, "git add .; git commit -m Both; git init --bare ../origin; git remote add origin $PWD/../origin"
    )
    base, folder = base_of(repo), made(repo)

    def standing():
        return branches.standing(folder.path, base, branches.distance(folder.path, base))

    assert standing() is None
    (folder.path / "both").write_text(f"first\n{LINES}")
    shell(folder.path, "git commit -am One; echo one > new; git add .; git commit -m Two")
    shell(repo, in_checkout)
    shell(folder.path, then_on_branch)
    assert standing() == expected and remove(folder, base).keeps_branch == (expected != "merged")


def test_a_fetch_that_hangs_is_ended_and_a_wrong_base_is_named(repo, monkeypatch):
    shell(repo, "git remote add origin .; git config remote.origin.uploadpack 'sleep 60; git upload-pack'")
    monkeypatch.setattr(branches, "FETCH_SECONDS", 0.2)
    assert branches.fetch(repo, "origin/main") == "git fetch did not finish in 0.2 seconds."
    branches.check_base(repo, "origin/main")
    for name in ("orign/main", "--all"):
        with pytest.raises(ProjectError, match="no such branch"):
            branches.check_base(repo, name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Fix the login, please!", "fix-the-login-please"),
        ("Fix #1234 in getUser.py for OAuth2", "fix-1234-in-getuser-py-for-oauth2"),
        ("Move SQLite to PostgreSQL on macOS", "move-sqlite-to-postgresql-on-macos"),
        ("Répare l'entrée", "répare-l-entrée"),
        ("The db password is zebra7quokka9", "the-db-password"),
        ("password is correct horse battery", "password"),
        ("Set DB_PASSWORD=swordfish now", "set-db-password"),
        ("The key for staging is swordfish", "the-key"),
        ("PIN: 4821", "pin"),
        ("swordfish is the db password", "work"),
        ("Try zebra7quokka9 or hunter2 now", "try-or-now"),
        ("Use sk-live-a1B2c3D4e5 or ghp_aBcDeFgHiJ", "use-or"),
        ("See deadbeefcafe and 0123456789abcdef0123", "see-and"),
        ("The door code is 7391", "the-door-code"),
        ("Open postgres://bob:swordfish@db/shop", "open"),
    ],
)
def test_nothing_like_a_secret_is_in_a_branch_s_name(text, words):
    assert branch_name(text, "coder:slack:C1")[len("headway/") : -6] == words


def test_a_branch_is_renamed_unless_it_is_pushed_and_its_old_name_is_nowhere(repo):
    shell(repo, "git init --bare ../origin; git remote add origin $PWD/../origin")
    folder, pushed = made(repo, branch="headway/walrus"), made(repo, "two", "headway/otter")
    shell(folder.path, "git commit --allow-empty -m One; git switch --detach; git switch -")
    Project(folder.path).checkpoint()
    renaming = worktrees.rename_branch(repo, "headway/walrus", "C1")
    assert renaming == (Renamed.RENAMED, branch_name("", "C1"))
    assert git(folder.path, "branch", "--show-current").strip() == renaming.branch
    assert not [
        each
        for each in repo.rglob("*")
        if "walrus" in each.name or (each.is_file() and b"walrus" in each.read_bytes())
    ]
    git(pushed.path, "push", "-q", "origin", "HEAD")
    for branch, outcome in (
        ("headway/otter", Renamed.PUSHED),
        ("main", Renamed.NOT_OURS),
        (renaming.branch, Renamed.NOTHING_TO_RENAME),
    ):
        assert worktrees.rename_branch(repo, branch, "C1") == (outcome, branch)


def test_ignored_files_are_kept_and_come_back_unless_they_can_be_made_again(with_submodule):
    repo = with_submodule
    (repo / ".worktreeinclude").write_text("*.env\n")
    (repo / ".gitignore").write_text("*.env\n*.db\ndata/\nnode_modules/\ntarget/\n")
    shell(repo, "git add .; git commit -m Ignore")
    shell(repo, "echo copied | tee same.env changed.env")
    folder = made(repo)
    shell(folder.path, "mkdir -p data/node_modules data/empty; echo seed | tee seed.db data/seed")
    folder.ignored_files.note_made(since=1)
    shell(
        folder.path,
        "mkdir node_modules target; touch node_modules/a data/node_modules/a target/CACHEDIR.TAG;"
        "git init data/clone; echo '*.db' >> $(git -C vendor/lib rev-parse --git-path info/exclude);"
        "echo mine | tee changed.env dev.db taken.db data/rows vendor/lib/own.db",
    )
    kept = ["changed.env", "data/clone", "data/empty", "data/rows", "dev.db", "taken.db", "vendor/lib/own.db"]
    assert remove(folder).kept_files == kept and not folder.top.exists()
    folder.drop_note()
    shell(repo, "echo theirs > taken.db; git add -f taken.db; git commit -m Taken")
    assert made(repo).ignored_files.bring_back() == ["taken.db"]
    assert {
        (folder.path / each).read_text() for each in ("changed.env", "data/rows", "vendor/lib/own.db")
    } == {"mine\n"}
    assert (folder.path / "taken.db").read_text() == "theirs\n" and not (folder.path / "seed.db").exists()
    assert git(folder.path / "data/clone", "rev-parse", "--git-dir") == ".git\n"
    assert [each.name for each in folder.ignored_files.kept_in.iterdir()] == ["taken.db"]


def test_a_run_that_wrote_only_ignored_files_is_untouched_and_keeps_all_but_its_metadata(repo):
    (repo / ".git/info/exclude").write_text("*.json\n")
    shell((folder := made(repo)).path, "echo {} | tee metadata.json report.json")
    assert worktrees.is_untouched(folder.path, base_of(repo), "metadata.json")
    assert worktrees.remove(folder, BRANCH, base_of(repo), with_checkpoint=False).kept_files == [
        "report.json"
    ]
