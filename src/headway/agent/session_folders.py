"""A folder of its own for each session's transcript.

Claude Code lets an agent read the folder that its transcript is in. By default that is one folder for all the
sessions of a working directory, so a channel's agent could read a DM's, and a plain session could read both.
"""

import os
import shutil
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from headway.context.locating import OF_A_GATEWAY, claude_home

CONFIG_DIR = "CLAUDE_CONFIG_DIR"


def folder_of(session_id: str, home: Path | None) -> Path:
    return Path(home or claude_home(), "projects", OF_A_GATEWAY + os.path.basename(session_id))


def variables(session_id: str, home: Path | None) -> dict[str, str]:
    """Claude Code takes a folder's name only if its config folder is named too."""
    named = {"CLAUDE_CODE_PROJECT_DIR_NAME": OF_A_GATEWAY + session_id}
    return named | ({CONFIG_DIR: str(home)} if home else _usual_home_by_name())


def _usual_home_by_name() -> dict[str, str]:
    """Naming the config folder moves where Claude Code looks for `.claude.json` and for its keychain entry.

    A link and a variable lead it back to the user's own, which hold the login and the MCP servers.
    """
    if os.environ.get(CONFIG_DIR):
        return {}
    home = Path(claude_home())
    with suppress(OSError):
        home.mkdir(mode=0o700, exist_ok=True)
        (home / ".claude.json").symlink_to(home.with_name(".claude.json"))
    keychain = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
    return {CONFIG_DIR: str(home), keychain: os.environ.get(keychain, "")}


def strays(sessions: Container[str], home: Path | None) -> Iterator[Path]:
    """Transcripts of these sessions that lie in a shared folder, such as those that herdctl began."""
    for folder in Path(home or claude_home(), "projects").glob("*"):
        if not folder.name.startswith(OF_A_GATEWAY):
            yield from (each for each in list(folder.glob("*.jsonl")) if each.stem in sessions)


def move(transcript: Path, folder: Path) -> None:
    """With its tool output and subagents. The transcript goes last, so that a cut move is made again."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if (extras := transcript.with_suffix("")).is_dir():
        shutil.copytree(extras, folder / extras.name, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(extras)
    target = folder / transcript.name
    if target.exists() and target.stat().st_mtime > transcript.stat().st_mtime:
        target = target.with_suffix(".older")
    transcript.replace(target)


def take_in(transcript: Path) -> Path:
    """Moves a transcript to its session's own folder, unless it is there."""
    folder = folder_of(transcript.stem, transcript.parents[2])
    if transcript.parent != folder:
        move(transcript, folder)
    return folder / transcript.name


def delete(sessions: Container[str], home: Path | None, before: float) -> None:
    """A transcript that was written since `before` stays. Somebody has resumed it in a terminal."""
    for folder in Path(home or claude_home(), "projects").glob(f"{OF_A_GATEWAY}*"):
        is_listed = folder.name.removeprefix(OF_A_GATEWAY) in sessions
        if is_listed and all(each.stat().st_mtime < before for each in folder.glob("*.jsonl")):
            shutil.rmtree(folder, ignore_errors=True)
