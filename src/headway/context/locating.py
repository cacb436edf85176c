"""Where Claude Code keeps its files."""

import os
import re

from headway.types import StrPath

FOLDER_NAME_LIMIT = 200
SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"  # Claude Code sets it for its tools and hooks.


def claude_home() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def folder_name(folder: StrPath) -> str:
    """As Claude Code names the place for a folder's transcripts. It counts in UTF-16."""
    dashed = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", os.fspath(folder))
    return dashed[:FOLDER_NAME_LIMIT]


def transcripts(folder: StrPath, home: StrPath | None = None) -> list[str]:
    """The transcripts of the sessions that ran in `folder`, newest first."""
    from glob import escape, glob

    name = folder_name(os.path.realpath(folder))
    name += "*" if len(name) == FOLDER_NAME_LIMIT else ""  # Claude Code adds a hash to a name that it cut.
    pattern = os.path.join(escape(os.fspath(home or claude_home())), "projects", name, "*.jsonl")
    return sorted(glob(pattern), key=os.path.getmtime, reverse=True)


def find_transcript(session_id: str, home: StrPath | None = None) -> str | None:
    """In any project's folder, since a transcript moves when its session enters a worktree."""
    from glob import escape, glob

    name = escape(os.path.basename(f"{session_id}.jsonl"))
    found = glob(os.path.join(escape(os.fspath(home or claude_home())), "projects", "*", name))
    return max(found, key=os.path.getmtime, default=None)
