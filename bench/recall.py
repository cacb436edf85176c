"""Recall: how much it finds, how fast it searches, and what indexing costs.

LoCoMo is by Maharana et al. (2024), snap-research/locomo, CC BY-NC 4.0. It is no part of this project.
"""

import json
import random
import subprocess
import sys
import sysconfig
import time
import uuid
from contextlib import closing
from datetime import datetime
from functools import partial
from itertools import accumulate, cycle
from pathlib import Path
from statistics import mean, median, quantiles

from bench.timing import alone, samples, share
from headway.context.entries import HistoryEntry, Kind
from headway.history import intake
from headway.history.scope import Scope
from headway.memory.access import Source
from headway.memory.indexing import index_transcript
from headway.memory.local.history import LocalHistory
from headway.memory.search import search
from headway.store.schema import open_store
from tests.memory.support import transcript_path
from tests.support.postgres import Postgres, find_programs
from tests.support.transcripts import call, prompt, write

LOCOMO = Path(__file__).parents[2] / "shared/samples/locomo"
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def stores(world):
    with closing(open_store(world.root / f"{uuid.uuid4().hex}.db")) as store:
        yield "SQLite", store
    if programs := find_programs():
        with Postgres(programs) as server, closing(open_store(server.new_database())) as store:
            yield "PostgreSQL", store


async def locomo(world):
    if not (paths := sorted(LOCOMO.glob("*.json"))):
        yield "| LoCoMo | skipped: its files are not beside this checkout | | | |"
        return
    dialogues = {path.stem: json.loads(path.read_bytes()) for path in paths}
    for name, store in stores(world):
        for key, dialogue in dialogues.items():
            store.run_here(intake.add, key, as_messages(key, dialogue), str)
        yield share_found(f"LoCoMo, {name}", store, dialogues, 72)
    for title, wording, target in (
        ("names in the text", "{speaker}: {text}", 72),
        ("no names", "{text}", None),
    ):
        with closing(open_store(world.root / f"{title}.db")) as store:
            for key, dialogue in dialogues.items():
                for number, rows in enumerate(as_transcripts(key, dialogue, wording)):
                    index_transcript(store, key, write(world.root / f"{key}-{number}.jsonl", *rows), str)
            yield share_found(f"LoCoMo as transcripts, {title}", store, dialogues, target)


def as_messages(key, dialogue):
    for session in dialogue["sessions"]:
        at = datetime.fromisoformat(session["at"]).timestamp()
        for each in session["messages"]:
            yield HistoryEntry(
                f"{key}/{each['id']}", session["at"], at, each["speaker"], Kind.PROMPT, each["text"]
            )


def as_transcripts(key, dialogue, wording):
    """One speaker is the user, and the other the agent."""
    user = dialogue["sessions"][0]["messages"][0]["speaker"]

    def as_row(said, at):
        text = wording.format(**said)
        fields = {"uuid": f"{key}/{said['id']}", "sessionId": at, "timestamp": at}
        if said["speaker"] == user:
            return prompt(text, **fields)
        return call(100, content=[{"type": "text", "text": text}], **fields)

    return ([as_row(each, session["at"]) for each in session["messages"]] for session in dialogue["sessions"])


def share_found(title, store, dialogues, target):
    shares = []
    for key, dialogue in dialogues.items():
        for asked in dialogue["questions"]:
            found = {hit.entry.id for hit in search([Source(store, Scope([key]))], asked["question"])}
            shares.append(mean(f"{key}/{each}" in found for each in set(asked["evidence"])))
    return share(f"{title}: evidence among ten hits", mean(shares), target)


class Prose:
    """Made-up words that are as unevenly common as real ones (Zipf's law), which is what slows a search."""

    def __init__(self):
        self._random = random.Random(1)
        syllables = [first + second for first in "bdfgklmnprtvz" for second in "aiou"]
        self._words = ["".join(self._random.choices(syllables, k=3)) for _ in range(50_000)]
        self._weights = list(accumulate(1 / rank for rank in range(10, len(self._words) + 10)))

    def words(self, least, most):
        count = self._random.randint(least, most)
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=count))

    def messages(self, count):
        kinds = [(Kind.PROMPT, 40), (Kind.TOOL_CALL, 20), (Kind.TOOL_OUTPUT, 250), (Kind.AGENT, 80)]
        for _, (kind, most) in zip(range(count), cycle(kinds)):
            yield HistoryEntry(str(uuid.uuid4()), "s", time.time(), "user", kind, self.words(5, most))


async def search_time(world):
    for name, store in stores(world):
        prose = Prose()
        for _ in range(100):
            store.run_here(intake.add, "c", prose.messages(1000), str)
        if name == "PostgreSQL":  # As its autovacuum does within a minute.
            store.run_here(lambda db: db.exec_driver_sql("ANALYZE"))
        sources = [Source(store, Scope(["c"], since=1))]
        searches = (partial(search, sources, prose.words(1, 10)) for _ in range(200))
        times, title = [each[0] for each in await samples(1, *searches)], "A search among 100,000 messages"
        yield alone(f"{title}, {name}, median", median(times), "ms")
        yield alone(f"{title}, {name}, 95th percentile", quantiles(times, n=20)[-1], "ms", 100)


def write_session(path, megabytes):
    """An agent that reads Python's own library, a file a turn. Claude Code stores each output twice."""
    prose, files = Prose(), cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("[!s]*/**/*.py")))
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        while file.tell() < megabytes * 10**6:
            source, key = next(files), uuid.uuid4().hex
            code = source.read_text(errors="replace")[:25_000]
            use = {"type": "tool_use", "id": key, "name": "Read", "input": {"file_path": str(source)}}
            result = [{"type": "tool_result", "tool_use_id": key, "content": code}]
            rows = (
                prompt(prose.words(5, 40)),
                call(120_000, content=[use]),
                prompt(result, toolUseResult={"file": {"content": code}}),
                call(122_003, content=[{"type": "text", "text": prose.words(20, 200)}]),
            )
            file.writelines(json.dumps(each) + "\n" for each in rows)


async def indexing(world):
    for megabytes in (10, 100):
        (folder := world.root / str(megabytes)).mkdir()
        write_session(transcript_path(folder), megabytes)
        began = time.perf_counter()
        measured = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-m", "headway.memory.local"]
        peak = int(subprocess.run(measured, cwd=folder, check=True, capture_output=True).stdout)
        title = f"Indexing a {megabytes} MB transcript"
        yield alone(title, time.perf_counter() - began, "s")
        yield alone(f"{title}, peak memory", peak / (1 << (20 if sys.platform == "darwin" else 10)), "MiB")
        with closing(LocalHistory(folder)) as index:
            yield alone(f"{title}, the index's size", index.location.stat().st_size / 10**6, "MB")
