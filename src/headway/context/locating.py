"""Where Claude Code keeps its files."""

import os
import re
from contextlib import suppress

from headway.types import StrPath

FOLDER_NAME_LIMIT = 200
ROWS_BEFORE_A_FOLDER = 200
OF_A_GATEWAY = "headway-"  # With a session's id, the folder of a transcript that a gateway's agent writes.
UNDER_GATEWAY = "HEADWAY_RUN"  # It is set for a gateway's agents.
SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"  # Claude Code sets it for its tools and hooks.


def claude_home() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def is_an_agent_s_shell() -> bool:
    return UNDER_GATEWAY in os.environ or bool(os.environ.get(SESSION_VARIABLE))


def composed(path: StrPath) -> str:
    """macOS may give a name with its accents apart, while Claude Code records it with them composed."""
    if (text := os.fspath(path)).isascii():
        return text
    from unicodedata import normalize

    return normalize("NFC", text)


def folder_name(folder: StrPath) -> str:
    """As Claude Code names the place for a folder's transcripts. It counts in UTF-16."""
    dashed = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", os.fspath(folder))
    return dashed[:FOLDER_NAME_LIMIT]


def transcripts(folder: StrPath, home: StrPath | None = None) -> list[str]:
    """The transcripts of the sessions that ran in `folder`, newest first."""
    from glob import escape, glob

    real, projects = os.path.realpath(folder), escape(os.path.join(home or claude_home(), "projects"))
    found = {
        path
        for name in map(folder_name, (real, composed(real)))
        # Claude Code adds a hash to a name that it cut.
        for path in glob(f"{projects}/{name}{'*' if len(name) == FOLDER_NAME_LIMIT else ''}/*.jsonl")
        if not is_of_a_namesake(path, real)
    }
    return sorted(found, key=os.path.getmtime, reverse=True)


def is_of_a_namesake(transcript: str, folder: str) -> bool:
    """Claude Code's name for a folder has no punctuation, so `my-shop` and `my_shop` share one."""
    began_in = first_folder(transcript) or composed(folder)
    return began_in != composed(folder) and folder_name(began_in) == folder_name(composed(folder))


def first_folder(transcript: str) -> str | None:
    """Where its session began."""
    from itertools import islice

    from headway.context.transcript import rows

    with suppress(OSError), open(transcript, "rb") as file:
        for row in rows(line for line in islice(file, ROWS_BEFORE_A_FOLDER) if b'"cwd"' in line):
            if isinstance(row.get("cwd"), str):
                return composed(row["cwd"])
    return None


def find_transcript(session_id: str, home: StrPath | None = None) -> str | None:
    """In any project's folder, since a transcript moves when its session enters a worktree."""
    from glob import escape, glob

    name = escape(os.path.basename(f"{session_id}.jsonl"))
    found = glob(os.path.join(escape(os.fspath(home or claude_home())), "projects", "*", name))
    return max(found, key=os.path.getmtime, default=None)
