"""Reads what is new into the current folder's history. A search that has no time for that starts this."""

from contextlib import closing
from pathlib import Path

from headway.memory.local.history import LocalHistory

with closing(LocalHistory(Path.cwd())) as history:
    history.refresh()
