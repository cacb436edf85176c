"""Reads the commits of the current folder's repository. A search that has no time for that starts this."""

from contextlib import closing, suppress

from headway.locks import locked
from headway.memory.code.commits import Commits
from headway.project.location import repository_of

if repository := repository_of("."):
    with closing(Commits(repository)) as commits, suppress(BlockingIOError), locked(commits.lock, patience=0):
        commits.read_new(seconds=float("inf"))
