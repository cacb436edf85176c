"""A worktree's submodules. Git leaves them empty, and deletes their repositories with the worktree."""

import os
from collections.abc import Iterator
from pathlib import Path

from headway.project import location
from headway.project.git.process import Git, GitError, fields, git, git_text, printable

CLONE_SECONDS = 300
GITLINK = "160000"


def check_out(top: Path, source: Path) -> list[str]:
    """From the copies under `source` where it has them, which needs no network. Returns what failed."""
    if not (top / ".gitmodules").is_file():
        return []
    listing = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    keys = {
        each.partition("\n")[2]: each.partition("\n")[0]
        for each in fields(git(top, *listing, succeeds_with=(0, 1, 128)))
    }
    problems = []
    for path in filter(keys.__contains__, _gitlinks(top)):
        try:
            _check_out_one(top, source / path, path, keys[path].removesuffix(".path"))
            problems += check_out(top / path, source / path)
        except GitError as error:
            problems.append(
                f"The submodule {printable(path)} could not be checked out. "
                f"`git submodule update --init --recursive` tries again. {error}"
            )
    return problems


def with_unsaved_work(top: Path, base: str) -> list[str]:
    """The submodules and nested repositories that have commits or files which are nowhere else."""
    repository = location.repository_of(str(top))
    assert repository
    modules, found = Path(repository.git_dir, "modules"), set()
    git_dirs = {each: str(each.relative_to(modules)) for each in _repositories_under(modules)}
    for folder in nested(top):
        inner = location.repository_of(str(folder))
        if inner is None or inner.top != str(folder):  # Git sees no file in a submodule that is not set up.
            if any(folder.iterdir()):
                found.add(str(folder.relative_to(top)))
        elif Path(inner.common_dir).is_relative_to(top) or Path(inner.common_dir) in git_dirs:
            git_dirs[Path(inner.common_dir)] = str(folder.relative_to(top))
    if not git_dirs:
        return sorted(found)
    known = [
        each.split()[2] for each in fields(git(top, "ls-tree", "-r", "-z", base)) if each.startswith(GITLINK)
    ]
    log = git_text(
        top, "log", "--no-show-signature", "--format=", "--raw", "--no-abbrev", f"{base}..HEAD", "--"
    )
    pointed_at = [parts[3] for line in log.split("\n") if (parts := line.split())[1:2] == [GITLINK]]
    for git_dir, name in git_dirs.items():
        asked = (
            "rev-list",
            "--ignore-missing",
            "--exclude=refs/tags/*",
            "--all",
            *pointed_at,
            "--not",
            "--remotes",
            *known,
        )
        commits = _in(git_dir, *asked).output()
        main = Path(repository.common_dir, "modules", os.path.relpath(git_dir, modules))
        has_counterpart = git_dir.is_relative_to(modules) and main.is_dir()
        if commits and (
            not has_counterpart or b"missing" in _in(main, "cat-file", "--batch-check").output(commits)
        ):
            found.add(name)
    return sorted(found)


def _check_out_one(top: Path, original: Path, path: str, section: str) -> None:
    update = ["submodule", "--quiet", "update", "--init", "--", path]
    literal = {"GIT_LITERAL_PATHSPECS": "1"}
    repository = location.repository_of(str(top))
    assert repository
    is_new = not Path(repository.git_dir, "modules", section.removeprefix("submodule.")).exists()
    if is_new and (original / ".git").exists():
        local = {f"{section}.url": str(original), "protocol.file.allow": "always"}
        cloning = Git(top, *update, env=literal, settings=local)
        cloning.output(succeeds_with=(0, 1, 128), seconds=CLONE_SECONDS)  # It may lack the commit.
        if (top / path / ".git").exists():  # From here on, it is a clone of the real remote.
            branches = "+refs/remotes/origin/*:refs/remotes/origin/*"
            git(
                top / path,
                "fetch",
                "--quiet",
                "--prune",
                "--no-tags",
                "--no-recurse-submodules",
                "origin",
                branches,
            )
            if url := git_text(original, "config", "remote.origin.url", succeeds_with=(0, 1)):
                git(top / path, "config", "remote.origin.url", url)
            if not any(each.name != ".git" for each in (top / path).iterdir()):
                update.insert(4, "--force")
    Git(top, *update, env=literal).output(seconds=CLONE_SECONDS)


def _gitlinks(top: Path) -> list[str]:
    entries = fields(git(top, "ls-files", "--stage", "-z"))
    paths = (each.partition("\t")[2] for each in entries if each.startswith(GITLINK))
    return [path for path in dict.fromkeys(paths) if (top / path).is_dir() and not (top / path).is_symlink()]


def nested(top: Path) -> Iterator[Path]:
    """The folders of its submodules, and of theirs."""
    for path in _gitlinks(top):
        yield top / path
        if (top / path / ".git").exists():
            yield from nested(top / path)


def _repositories_under(modules: Path) -> Iterator[Path]:
    """A submodule's name may have slashes, and it may have submodules of its own."""
    for each in modules.iterdir() if modules.is_dir() else ():
        if (each / "HEAD").is_file():
            yield each
            yield from _repositories_under(each / "modules")
        else:
            yield from _repositories_under(each)


def _in(git_dir: Path, *arguments: str) -> Git:
    """Its own work tree may be gone."""
    return Git(git_dir, *arguments, env={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(git_dir)})
