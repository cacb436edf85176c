"""Reads what is new into the current folder's history. A search that has no time for that starts this."""

import sys
from contextlib import closing
from pathlib import Path

from headway.memory.local.history import OTHER_HALF, LocalHistory

with closing(LocalHistory(Path.cwd())) as history:
    history.read_the_other_half() if OTHER_HALF in sys.argv else history.refresh()
