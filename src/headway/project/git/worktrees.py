"""Git worktrees for conversations. They are kept outside the checkout, so that nothing in it changes.

A kill leaves each one whole or absent. Its making or its removal is noted first, in the repository's git
directory, and whoever finds that note takes back the making, or finishes the removal.
"""

import os
import re
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from headway.project import location
from headway.project.folder import OWN_FOLDERS, CheckpointStore, ProjectError, explaining_failure
from headway.project.git import branch_names
from headway.project.git.branches import commit_of
from headway.project.git.ignored_files import IgnoredFiles, kept_in
from headway.project.git.process import (
    Git,
    GitError,
    end,
    environment,
    fields,
    git,
    git_text,
    lock_shared_with_git,
)
from headway.project.rebuildable import is_rebuildable
from headway.types import Json

INCLUDE_FILE = ".worktreeinclude"
LOCK_SECONDS = 600
HOOK_SECONDS = 300
HOOK_CHARACTERS = 500
FAILED_FILTER = re.compile(r"smudge filter '?([^\s']+)'? failed")
MAKING, REMOVING = "making", "removing"
UNCLAIMED = "unclaimed"  # It is made, but no conversation has it on record yet.


def path_for(checkout: Path, name: str) -> Path:
    """The counterpart of `checkout`, which may be a folder inside its repository."""
    repository = repository_of(checkout)
    top = os.path.join(location.data_home(), "worktrees", location.short_name(repository.top), name)
    return Path(repository.counterpart(str(checkout), top)).resolve()


class WorktreeFolder:
    """One worktree on this machine, there or not. `path` is the counterpart of `checkout` in it."""

    def __init__(self, checkout: Path, path: Path) -> None:
        self.checkout, self.path = checkout, path
        self._repository = repository = repository_of(checkout)
        nearest = Path(location.upward(str(path))[-1])
        inside = os.path.relpath(os.path.realpath(checkout), repository.top)
        expected = Path(os.path.normpath(path / os.path.relpath(".", inside)))
        # The agent's folder may have been another one in the repository when this was made.
        self.top = (
            nearest
            if (nearest / ".git").is_file() and nearest.is_relative_to(expected.parent.parent)
            else expected
        )
        self._notes, self._note = _notes_of(repository), f"{self.top.name}.json"
        self.ignored_files = IgnoredFiles(self.top, self._notes)

    @classmethod
    def with_notes(cls, checkout: Path) -> list["WorktreeFolder"]:
        notes = _notes_of(repository := repository_of(checkout))
        tops = (notes.read_or_empty(name).get("top") for name in notes.list(""))
        return [
            cls(checkout, Path(repository.counterpart(os.path.realpath(checkout), top)))
            for top in tops
            if top
        ]

    @property
    def note(self) -> Json:
        return self._notes.read_or_empty(self._note)

    @property
    def name(self) -> str:
        """Git's, by which checkpoints know it."""
        return (self._git_dir() or self.top).name

    @property
    def left_behind(self) -> str | None:
        """After a removal, the folder with what could not be deleted, such as another user's files."""
        return str(self._trash) if self._trash.exists() else None

    def write_note(self, doing: str, **facts: object) -> None:
        self._notes.write(self._note, {"doing": doing, "top": str(self.top), **facts})
        self._notes.sync("")

    def drop_note(self) -> None:
        self._notes.remove(self._note)

    @contextmanager
    def locked(self, patience: float = LOCK_SECONDS) -> Iterator[None]:
        """For any change to the repository's worktrees."""
        with (
            explaining_failure(str(self.top)),
            lock_shared_with_git(os.path.join(self._notes.make_directory(""), "lock"), patience),
        ):
            yield

    def problem(self) -> str | None:
        """What keeps an existing folder from being used. This runs no git."""
        found = location.repository_of(str(self.top))
        if found is None or found.top != str(self.top):
            return "its link to the repository is broken"
        if _named_by(Path(found.git_dir)) != self.top:
            return "the repository has another folder on record for it"
        is_new = location.first_line(os.path.join(found.git_dir, "locked")) == "initializing"
        return "git never finished making it" if is_new or not Path(found.git_dir, "index").exists() else None

    def check(self) -> None:
        """Repair it after a move of the repository, or refuse."""
        if self.problem():
            git(self.checkout, "worktree", "repair", str(self.top), succeeds_with=(0, 1, 128, 129))
        if problem := self.problem():
            raise ProjectError(
                f"The worktree {self.top} cannot be used, because {problem}. Nothing in it was changed. "
                "Move that folder away, and the next message makes it again."
            )

    def recover(self) -> None:
        """Cancels a making or finishes a removal that was killed.

        The caller holds the lock. A removal's note stays, until its result is stored.
        """
        note = self.note
        if note.get("doing") == MAKING:
            self.cancel_making()
        elif note.get("doing") == REMOVING:
            if self.top.exists():  # It had not begun.
                self.drop_note()
            else:
                self._finish_removal(note)

    @contextmanager
    def making(
        self, branch: str, start: str | None, beside: Path | None = None, then: Json | None = None
    ) -> Iterator[str]:
        """Check out `branch` where it exists, or else a new one from `start`, and give its name.

        If somebody has that branch checked out, the worktree gets a new one that begins there. It is sparse
        if the worktree `beside` it is. It counts only once the caller is done too, and `then` is noted.
        """
        earlier, existing = self._git_dir(), commit_of(self.checkout, branch)
        if earlier and not (earlier / "index").exists():
            _delete(earlier)
            earlier = None
        listed = git_text(self.checkout, "worktree", "list", "--porcelain").split("\n")
        is_new = not (
            earlier
            or (existing and start in (None, existing) and f"branch refs/heads/{branch}" not in listed)
        )
        if is_new:
            branch, start = branch_names.free_name(self.checkout, branch), start or existing or "HEAD"
        note = {"branch": branch if is_new else None, "keepsGitDir": bool(earlier)}
        self.write_note(MAKING, **note)
        try:
            if earlier:
                self._fill_again(earlier)
            else:
                options = (
                    ("--no-track", "-b", branch, str(self.top), str(start))
                    if is_new
                    else (str(self.top), branch)
                )
                git(beside or self.checkout, "worktree", "add", "--quiet", "--no-checkout", *options)
                self._fill()
            self.path.mkdir(parents=True, exist_ok=True)  # Git has no empty folders.
            yield branch
        except Exception as error:
            self.cancel_making()
            if isinstance(error, GitError):
                raise ProjectError(f"The worktree could not be made. {_explained(error)}") from error
            raise
        if then:
            self.write_note(UNCLAIMED, **note, **then)
        else:
            self.drop_note()

    def cancel_making(self) -> None:
        """Deletes a worktree that was being made, or that no turn has used, with its new branch."""
        note = self.note
        _delete(self.top)
        if not note["keepsGitDir"]:
            unfinished = Path(self._repository.common_dir, "worktrees", self.top.name)
            if git_dir := self._git_dir() or (None if (unfinished / "gitdir").exists() else unfinished):
                _delete(git_dir)
        self._delete_branch(note["branch"])
        self.drop_note()

    def remove(self, result: Json, branch_to_delete: str | None, to_keep: list[str]) -> None:
        """The caller holds the lock, and has saved every change. `to_keep` are ignored files."""
        commit = branch_to_delete and commit_of(self.checkout, branch_to_delete)
        self.write_note(REMOVING, result=result, branch=branch_to_delete, commit=commit, keep=to_keep)
        if self._trash.exists():  # An earlier removal left it, maybe with files that it could not move.
            self._trash.rename(f"{self._trash}-{time.time_ns()}")
        self.top.rename(self._trash)  # From here on it is absent, and before it was whole.
        self._finish_removal(self.note)

    def delete_git_dir(self) -> None:
        if git_dir := self._git_dir():
            for each in git_dir.iterdir():  # The file by which it is found goes last.
                if each.name != "gitdir":
                    _delete(each)
            _delete(git_dir)

    def why_locked(self) -> str | None:
        """None unless somebody ran `git worktree lock`."""
        git_dir = self._git_dir()
        return (
            location.first_line(str(git_dir / "locked"))
            if git_dir and (git_dir / "locked").exists()
            else None
        )

    def copy_included(self, source: Path) -> None:
        """The ignored files that `.worktreeinclude` names, such as `.env`."""
        top = Path(repository_of(source).top)
        if not (rules := top / INCLUDE_FILE).is_file():
            return
        named = git(top, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={rules}")
        for name in fields(Git(top, "check-ignore", "-z", "--stdin").output(named, succeeds_with=(0, 1))):
            copy = self.top / name
            if OWN_FOLDERS.isdisjoint(name.split("/")) and not (name.endswith("/") or os.path.lexists(copy)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(top / name, copy, follow_symlinks=False)

    def run_hook(self) -> list[str]:
        """As `git worktree add` does, but a failure is only reported. The hook is the checkout's."""
        main = Path(self._repository.top)
        hook = main / git_text(main, "rev-parse", "--git-path", "hooks/post-checkout")
        if not (hook.is_file() and os.access(hook, os.X_OK)):
            return []
        commit = git_text(self.top, "rev-parse", "HEAD")
        command = ["sh", "-c", '"$0" "$@"', str(hook), "0" * len(commit), commit, "1"]
        with TemporaryFile() as output:  # What the hook leaves running would hold a pipe open.
            process = subprocess.Popen(
                command,
                cwd=self.top,
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                if not process.wait(HOOK_SECONDS):
                    return []
                failure = f"failed with status {process.returncode}"
            except subprocess.TimeoutExpired:
                end(process)
                failure = f"was stopped after {HOOK_SECONDS} seconds"
            output.seek(0)
            said = output.read().decode(errors="replace").strip()[-HOOK_CHARACTERS:]
        return [f"The repository's post-checkout hook {failure}. The worktree is used anyway. {said}".strip()]

    @property
    def _trash(self) -> Path:
        return self.top.with_name(f"{self.top.name}.removed")

    def _fill(self) -> None:
        keys, git_dir = Path(self._repository.git_dir, "git-crypt"), self._git_dir()
        if keys.is_dir() and git_dir:  # git-crypt looks for them in each worktree's own directory.
            shutil.copytree(keys, git_dir / keys.name)
        git(self.top, "reset", "--hard", "--quiet", "--no-recurse-submodules")

    def _fill_again(self, git_dir: Path) -> None:
        """A deleted folder's git directory still has its head, its index and its submodules' commits."""
        self.top.mkdir(parents=True)
        (self.top / ".git").write_bytes(b"gitdir: " + os.fsencode(git_dir) + b"\n")
        (git_dir / "index.lock").unlink(missing_ok=True)
        git(self.top, "checkout-index", "--all", "--index")

    def _finish_removal(self, note: Json) -> None:
        self.delete_git_dir()
        if note["branch"] and commit_of(self.checkout, note["branch"]) == note["commit"]:
            self._delete_branch(note["branch"])
        with suppress(OSError):  # `left_behind` tells of it.
            self.ignored_files.keep(self._trash, note.get("keep", []))
            _delete(self._trash)

    def _delete_branch(self, branch: str | None) -> None:
        with suppress(GitError):  # It is gone, or somebody has it checked out.
            if branch:
                git(self.checkout, "branch", "-D", branch)

    def _git_dir(self) -> Path | None:
        """Git remembers a folder that was deleted."""
        known = Path(self._repository.common_dir, "worktrees")
        likely = known / self.top.name
        return next((each for each in (likely, *known.glob("*")) if _named_by(each) == self.top), None)


def repair_all(checkout: Path) -> None:
    """After a move of the repository, its worktrees still point to the old place."""
    git(checkout, "worktree", "repair", succeeds_with=(0, 1, 128, 129))


def has_lost_links(checkout: Path) -> bool:
    """Whether any of Headway's worktrees of this repository no longer finds it. This runs no git."""
    return any(not location.repository_of(str(top)) for top in made_by_headway(checkout))


def made_by_headway(checkout: Path) -> list[Path]:
    """The top folders of those that exist."""
    ours = Path(location.data_home(), "worktrees").resolve()
    tops = map(_named_by, Path(repository_of(checkout).common_dir).glob("worktrees/*"))
    return [top for top in tops if top and top.is_relative_to(ours) and top.is_dir()]


def kept_files_of(path: Path) -> Path | None:
    """The folder with the ignored files of a worktree that is gone. `path` was the agent's folder in it."""
    return next((kept for each in (path, *path.parents[:-1]) if (kept := kept_in(each)).is_dir()), None)


def changed_since(path: Path, at: float) -> bool:
    """Whether a file in the worktree has changed since then, other than those that can be made again."""
    top = location.upward(str(path))[-1]
    for folder, inner, names in os.walk(top):
        inside = os.path.relpath(folder, top)
        inner[:] = [each for each in inner if not is_rebuildable(top, f"{inside}/{each}")]
        for name in (".", *(each for each in names if not is_rebuildable(top, f"{inside}/{each}"))):
            with suppress(OSError):
                if os.lstat(os.path.join(folder, name)).st_mtime > at:
                    return True
    return False


def size_of(path: Path) -> int:
    """Of its files, in bytes, even if git cannot use it."""
    top, size = location.upward(str(path))[-1], 0
    for folder, _, names in os.walk(top if os.path.isfile(os.path.join(top, ".git")) else path):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(folder, name)).st_size
    return size


def repository_of(folder: Path) -> location.GitFolders:
    if repository := location.repository_of(str(folder)):
        return repository
    raise ProjectError(f"{folder} is in no git repository.")


def _notes_of(repository: location.GitFolders) -> CheckpointStore:
    """Beside the checkpoints, where no container can write."""
    return CheckpointStore(os.path.join(repository.own_folder, "worktrees"))


def _named_by(git_dir: Path) -> Path | None:
    named = location.first_line(str(git_dir / "gitdir"))
    return (git_dir / named).parent.resolve() if named else None


def _explained(error: GitError) -> str:
    if failed := FAILED_FILTER.search(str(error)):
        return (
            f"The repository's `{failed[1]}` filter failed while git wrote the files. "
            "Install and set up that "
            f"tool for Headway's user, in the checkout. Git said: {str(error)[-HOOK_CHARACTERS:]}"
        )
    return str(error)


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # Some tools make their folders read-only.
        for folder, inner, _ in os.walk(path):
            for each in (os.path.join(folder, name) for name in inner):
                if not os.path.islink(each):
                    os.chmod(each, stat.S_IRWXU)
        shutil.rmtree(path)
