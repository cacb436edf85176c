"""Rows in the shape that Claude Code writes, made at run time."""

import json
import uuid

SESSION = "619f808e-d1ae-4f7f-9cd4-2b9640c8cd65"


def row(kind, **fields):
    return {
        "type": kind,
        "uuid": str(uuid.uuid4()),
        "sessionId": SESSION,
        "timestamp": "2026-03-02T10:00:00Z",
        **fields,
    }


def prompt(text="Hello", **fields):
    return row("user", message={"role": "user", "content": text}, **fields)


def call(tokens, key=None, model="claude-sonnet-4-6", content=(), **fields):
    fresh = min(3, tokens)
    usage = {"input_tokens": fresh, "cache_read_input_tokens": tokens - fresh, "output_tokens": 50}
    message = {"id": key or uuid.uuid4().hex, "model": model, "usage": usage, "content": list(content)}
    return row("assistant", message=message, **fields)


def boundary(**details):
    return row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto", **details})


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path
