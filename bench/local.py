"""What needs no gateway: reading transcripts, the hooks, the status line and the state."""

import asyncio
import json
import shutil
import subprocess
import sys
import tracemalloc
from functools import partial

from bench.timing import alone, compared, medians
from headway.context.transcript import measure
from headway.demo import sandbox
from headway.project import Project
from tests.support.shell import HEADWAY
from tests.support.transcripts import call, prompt, row


def write_transcript(path, megabytes):
    """Turns of a prompt, a tool call with its progress and its result, and an answer."""
    code = 'def answer(question):\n    return "forty-two"  # café\n'
    with path.open("w") as file:
        while file.tell() < megabytes * 10**6:
            use = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": "app.py"}}
            result = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": code * 60}]
            rows = (
                prompt("Explain this. " * 10),
                call(120_000, content=[use]),
                row("progress", data={"type": "hook_progress", "output": code * 10}),
                prompt(result, toolUseResult={"file": {"content": code * 60}}),
                call(122_003, content=[{"type": "text", "text": "It answers. " * 60}]),
            )
            file.writelines(
                json.dumps(each, separators=(",", ":"), ensure_ascii=False) + "\n" for each in rows
            )
    return path


def command(*arguments, given=None, cwd=None):
    text = json.dumps(given).encode()
    return partial(subprocess.run, arguments, input=text, cwd=cwd, check=True, capture_output=True)


PYTHON = command(sys.executable, "-c", "pass")


async def transcript(world):
    def parse_each_line():
        with path.open("rb") as file:
            for line in file:
                json.loads(line)

    path = write_transcript(world.root / "t.jsonl", 300)
    ours, bare = await medians(5, partial(measure, path), parse_each_line)
    yield compared("Reading a 300 MB transcript", ours, bare, "`json.loads` on each line", None)
    for megabytes in (100, 300):
        write_transcript(path, megabytes)
        tracemalloc.start()
        measure(path)
        yield alone(
            f"Memory allocated to read {megabytes} MB", tracemalloc.get_traced_memory()[1] / 1024, "KiB"
        )
        tracemalloc.stop()


async def hooks(world):
    world.project.init("shop")
    usage = {"current_usage": {"input_tokens": 122_003}, "used_percentage": 61}
    cases = [
        ("Status line", "statusline", 3, usage),
        ("Status line from a 3 MB transcript", "statusline", 3, {}),
        ("Status line from a 30 MB transcript", "statusline", 30, {}),
        *(
            (f"{event} hook", "hook", 30, {})
            for event in ("UserPromptSubmit", "PostToolUse", "PreToolUse", "Stop")
        ),
    ]
    for title, name, megabytes, window in cases:
        given = {
            "session_id": "s",
            "cwd": str(world.repo),
            "hook_event_name": title.split()[0],
            "prompt": "Go",
            "tool_name": "Bash",
            "tool_input": {"command": "make"},
        }
        given |= {
            "transcript_path": str(write_transcript(world.root / "t.jsonl", megabytes)),
            "source": "startup",
        }
        given["context_window"] = {"context_window_size": 200_000, **window}
        ours, bare = await medians(40, command(*HEADWAY, name, given=given), PYTHON)
        yield compared(title, ours, bare, "`python -c pass`", 3)


async def session_start(world):
    """A new session in a project whose last session ended with a transcript of each size."""
    works = []
    for megabytes in (30, 3):
        Project(repo := sandbox.repository(world.root / str(megabytes), "main", {"README": ""})).init("shop")
        path = write_transcript(world.root / f"{megabytes}.jsonl", megabytes)
        given = {
            "session_id": f"old-{megabytes}",
            "cwd": str(repo),
            "transcript_path": str(path),
            "prompt": "Go",
        }
        for event in ("UserPromptSubmit", "Stop"):
            command(*HEADWAY, "hook", given=given | {"hook_event_name": event})()
        new = {"session_id": "new", "cwd": str(repo), "hook_event_name": "SessionStart", "source": "startup"}
        works.append(command(*HEADWAY, "hook", given=new))
    await asyncio.sleep(30)  # The Stop hook's work goes on in the background.
    large, small, bare = await medians(30, *works, PYTHON)
    yield compared("SessionStart hook", small, bare, "`python -c pass`", 6)
    yield compared("SessionStart hook after a 30 MB transcript", large, small, "after 3 MB", None)


async def state_read(world):
    world.project.init("shop")
    first = world.project.checkpoint().path
    for count in (10, 10_000):
        for number in range(count - 1):
            shutil.copy(first, first.with_name(f"2026-01-01T00-00-00_{number:05}.json"))
        ours, bare = await medians(40, command(*HEADWAY, "state", "read", cwd=world.repo), PYTHON)
        yield compared(f"`headway state read`, {count:,} checkpoints", ours, bare, "`python -c pass`", None)
