"""Transcripts where Claude Code would keep them, and the rows of tool calls."""

import re
import uuid
from datetime import datetime, timedelta
from pathlib import Path

from headway.commands import forget as forgetting
from headway.commands.caller import Caller, Front, confirm
from headway.context.locating import claude_home
from headway.memory.access import Viewer
from tests.support.shell import git
from tests.support.transcripts import SESSION, call, prompt, write


def transcript_path(folder, session=SESSION):
    return Path(claude_home(), "projects", re.sub(r"[^A-Za-z0-9]", "-", str(folder)), f"{session}.jsonl")


def says(text, **fields):
    return call(100, content=[{"type": "text", "text": text}], **fields)


def uses(tool, given, key="toolu_1", **fields):
    return call(100, content=[{"type": "tool_use", "id": key, "name": tool, "input": given}], **fields)


def result(text, key="toolu_1", is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": key, "content": text, "is_error": is_error}
    return prompt([block], **fields)


def forget(viewer, text):
    return confirm(lambda: forgetting.forget(Caller(Front.SHELL, viewer), text), None)


class Talk:
    """A session's transcript, written a row at a time. Each row is a minute after the last."""

    def __init__(self, folder, session=None, at="2026-03-02T10:00:00+00:00", **about):
        self.folder, self.id, self.rows = folder, session or str(uuid.uuid4()), []
        self.at, self.about = datetime.fromisoformat(at), {"cwd": str(folder), "gitBranch": "main", **about}
        self.path = transcript_path(folder, self.id)

    def add(self, *rows):
        for each in rows:
            self.at += timedelta(minutes=1)
            self.rows.append(self.about | each | {"sessionId": self.id, "timestamp": self.at.isoformat()})
        write(self.path, *self.rows)
        return self

    def ask(self, text):
        return self.add(prompt(text))

    def say(self, text):
        return self.add(says(text))

    def use(self, tool, given, output="Done", **fields):
        return self.add(uses(tool, given, key := uuid.uuid4().hex), result(output, key, **fields))

    def write(self, name, content, is_kept=True):
        """With the result that Claude Code gives. Unless it `is_kept`, the file is left as it was."""
        path = self.folder / name
        before = {"type": "update", "originalFile": path.read_text()} if path.exists() else {"type": "create"}
        if is_kept:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return self.use("Write", {"file_path": str(path), "content": content}, toolUseResult=before)


def code_of(name, lines=6):
    body = (
        f'    {name}_step_{each} = prepare("{name}", attempts={each}, patience=long)' for each in range(lines)
    )
    return "\n".join([f"def {name}(patience_in_seconds):", *body, ""])


def commit(repo, message="Work"):
    git(repo, "add", "-A")
    git(repo, "commit", "--quiet", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD").strip()


def shell(folder):
    return Caller(Front.SHELL, Viewer(folder))
