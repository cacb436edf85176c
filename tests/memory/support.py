"""Transcripts where Claude Code would keep them, and the rows of tool calls."""

import re
from pathlib import Path

from headway.commands import forget as forgetting
from headway.commands.caller import Caller, Front, confirm
from headway.context.locating import claude_home
from tests.support.transcripts import SESSION, call, prompt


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
