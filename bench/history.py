"""Recall and `why` on a real team's history.

It is the Claude Code transcripts that entireio/cli publishes (MIT, © 2026 Entire Inc.), and no part of this
project. HISTORY names a clone that has the branch entire/checkpoints/v1.
"""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from bench.local import PYTHON, command
from bench.timing import compared, medians, share
from headway.memory import access, why
from headway.memory.search import search
from tests.memory.support import transcript_path
from tests.peers import history
from tests.support.shell import HEADWAY

CLONE = os.environ.get("HISTORY") and os.path.abspath(os.environ["HISTORY"])
LABELS = Path(__file__).parents[2] / "shared/samples/history"
COMMIT = "f446dcfc09fd"  # The lines are numbered as in this one.
TARGETS = {"question": (85, 70), "keywords": (92, 82)}


async def real_history(world):
    if not (CLONE and LABELS.is_dir()):
        yield "| The real history | skipped: it needs HISTORY and the labels beside this checkout | | | |"
        return
    sessions, questions, lines = (
        json.loads((LABELS / f"{name}.json").read_bytes()) for name in ("sessions", "questions", "lines")
    )
    transcripts = list(history.transcripts(CLONE, sessions))
    paths = _lay_out(world.repo, transcripts)

    def parse():
        for path in paths:
            with path.open("rb") as file:
                for line in file:
                    with suppress(ValueError):  # A few rows are damaged.
                        json.loads(line)

    recall = command(*HEADWAY, "recall", questions[0]["question"], cwd=world.repo)
    megabytes = sum(path.stat().st_size for path in paths) / 10**6
    (first,), (parsing,) = await medians(1, recall), await medians(3, parse)
    yield compared(f"The first search of {megabytes:.0f} MB", first, parsing, "`json.loads` on each line", 6)
    ask_why = command(*HEADWAY, "why", "{file}:{line}".format(**lines[0]), cwd=world.repo)
    *times, python = await medians(21, recall, ask_why, PYTHON)
    for name, ours in zip(("recall", "why"), times, strict=True):
        yield compared(f"`headway {name}`, with nothing new", ours, python, "`python -c pass`", 20)
    with access.view(access.Viewer(world.repo)) as seen:
        for row in (*_recall(seen.sources, transcripts, questions), *_why(seen.sources, world.repo, lines)):
            yield row


def _lay_out(repo, transcripts):
    """As the history of one checkout, whichever folder each author had."""
    code = subprocess.check_output(["git", "-C", CLONE, "archive", COMMIT])
    subprocess.run(["tar", "-x"], input=code, cwd=repo, check=True)
    paths = [transcript_path(repo, session) for session, _ in transcripts]
    paths[0].parent.mkdir(parents=True)
    for path, (_, rows) in zip(paths, transcripts, strict=True):
        checkout = min(re.findall(rb'"cwd":\s*"([^"]*)"', rows), key=len)
        path.write_bytes(rows.replace(checkout, bytes(repo)))
    return paths


def _recall(sources, transcripts, questions):
    def ours(query):
        return [{"id": hit.entry.id, "text": hit.entry.text} for hit in search(sources, query)]

    exchange_of = history.exchanges(transcripts)
    baseline = history.Baseline(transcripts, exchange_of).search
    scores = [history.report(each, questions, exchange_of) for each in (ours, baseline)]
    for index, measure in enumerate(("The right exchange is among ten hits", "Ten hits show the answer")):
        for form, name in (("question", "a question"), ("keywords", "keywords")):
            found, plain = (each[form][index] for each in scores)
            yield share(f"{measure}, for {name}", found, TARGETS[form][index], f"{plain:.0%}, plain BM25")


def _why(sources, repo, lines):
    answers = (
        (each, why.why(sources, why.target_of("{file}:{line}".format(**each), repo))) for each in lines
    )
    verdicts = [found[0].edit.entry.session in line["sessions"] for line, found in answers if found]
    right, wrong = verdicts.count(True), verdicts.count(False)
    missed = "" if right >= 80 and wrong * 10 <= right else ", missed"
    title = f"`why` names the right session, of {len(lines)} lines"
    yield f"| {title} | {right}, and another for {wrong} | | | ≥ 80, and ≤ 1 wrong for 10 right{missed} |"
