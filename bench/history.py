"""Recall, `why` and `log` on real teams' histories.

They are the Claude Code transcripts that entireio/cli and entireio/git-sync publish (MIT, © 2026 Entire
Inc.), and no part of this project. HISTORY and HELD_OUT name clones with their `entire/checkpoints` refs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from bench.local import PYTHON, command
from bench.timing import compared, medians, share
from headway.commands import recall as recalling
from headway.commands.caller import Caller, Front
from headway.memory import access, search
from headway.memory.code import checkout, targets, why
from tests.memory.support import transcript_path
from tests.peers import history
from tests.support.shell import HEADWAY, git

CLONE, OTHER_CLONE = (
    os.environ.get(name) and os.path.abspath(os.environ[name]) for name in ("HISTORY", "HELD_OUT")
)
LABELS = Path(__file__).parents[2] / "shared/samples/history"
COMMIT, OTHER_COMMIT = "f446dcfc09fd", "298c7f1f1be3"  # The labels hold for the first.
RUNS = 21
TARGETS = {"question": (85, 70), "keywords": (92, 82)}


def labels(name):
    return json.loads((LABELS / f"{name}.json").read_bytes())


async def real_history(world):
    if not (CLONE and LABELS.is_dir()):
        yield "| The real history | skipped: it needs HISTORY and the labels beside this checkout | | | |"
        return
    repo, transcripts = world.root / "real", list(history.transcripts(CLONE, labels("sessions")))
    paths, questions = lay_out(repo, CLONE, COMMIT, transcripts), labels("questions")

    def parse():
        for path in paths:
            with path.open("rb") as file:
                for line in file:
                    with suppress(ValueError):  # A few rows are damaged.
                        json.loads(line)

    def in_turn(name, arguments, folder=repo):
        """Each run asks something else, since an answer about the code is kept."""
        commands = cycle([command(*HEADWAY, name, each, cwd=folder) for each in arguments[:RUNS]])
        return lambda: next(commands)()

    def after_a_commit():
        git(repo, "update-ref", f"refs/heads/{time.time_ns()}", "HEAD")  # Any ref that moves has that effect.
        log()

    asked = [each["question"] for each in questions]
    recall, log = in_turn("recall", asked), command(*HEADWAY, "log", cwd=repo)
    megabytes = sum(path.stat().st_size for path in paths) / 10**6
    (parsing,), (first,) = await medians(3, parse), await medians(1, recall)
    yield compared(f"The first search of {megabytes:.0f} MB", first, parsing, "`json.loads` on each line", 6)
    subprocess.run([sys.executable, "-m", "headway.memory.code"], cwd=repo, check=True)
    commands = {
        "`headway recall`": recall,
        "`headway why FILE:LINE`": in_turn(
            "why", ["{file}:{line}".format(**each) for each in labels("lines")]
        ),
        "`headway why COMMIT`": in_turn("why", [each["commit"] for each in labels("commits")]),
        "`headway log`": log,
    }
    *times, python = await medians(RUNS, *commands.values(), PYTHON)
    for name, ours in zip(commands, times, strict=True):
        yield compared(f"{name}, with nothing new", ours, python, "`python -c pass`", 20)
    yield compared(
        "`headway log`, after a commit", *await medians(RUNS, after_a_commit, PYTHON), "`python -c pass`", 20
    )
    lay_out(plain := world.root / "plain", CLONE, COMMIT, transcripts)
    shutil.rmtree(plain / ".git")  # Then nothing can be checked against the code.
    command(*HEADWAY, "log", cwd=plain)()
    both = await medians(RUNS, in_turn("recall", asked[RUNS:]), in_turn("recall", asked[RUNS:], plain))
    yield compared("`headway recall`, with what became of the code", *both, "the same without git", 1.2)
    for row in (*_recall(repo, transcripts, questions, TARGETS), *_why(repo), _code(repo)):
        yield row


async def held_out_history(world):
    if not OTHER_CLONE:
        yield "| The history that recall was not tuned on | skipped: it needs HELD_OUT | | | |"
        return
    known = json.loads(Path(__file__).with_name("held_out.json").read_bytes())
    transcripts = list(history.transcripts(OTHER_CLONE, known["sessions"]))
    texts = {key: text for _, rows in reversed(transcripts) for key, _, text in history.rows(rows)}
    questions = [
        each | {"answer": texts[each["evidence"][0]][slice(*each["answer_at"])]}
        for each in known["questions"]
    ]
    lay_out(repo := world.root / "held-out", OTHER_CLONE, OTHER_COMMIT, transcripts)
    for row in _recall(repo, transcripts, questions, {}, "Not tuned on: "):
        yield row


def lay_out(repo, clone, commit, transcripts):
    """As the history of one checkout of main alone, whichever folder each author had."""
    git(repo.parent, "init", "--initial-branch=main", repo.name)
    git(repo, "fetch", clone, git(clone, "rev-parse", commit).strip())
    git(repo, "reset", "--hard", "FETCH_HEAD")
    paths = [transcript_path(repo, session) for session, _ in transcripts]
    paths[0].parent.mkdir(parents=True)
    for path, (_, rows) in zip(paths, transcripts, strict=True):
        folder = min(re.findall(rb'"cwd":\s*"([^"]*)"', rows), key=len)
        path.write_bytes(rows.replace(folder, bytes(repo)))
    return paths


def _recall(repo, transcripts, questions, wanted, prefix=""):
    caller, exchange_of = Caller(Front.SHELL, access.Viewer(repo)), history.exchanges(transcripts)
    with caller.view(is_thorough=True) as seen, checkout.opened(repo) as tree:

        def ours(query):
            return [
                {"id": hit.entry.id, "text": hit.entry.text}
                for hit, _ in recalling.find(caller, seen.sources, tree, query, 10)
            ]

        scores = [
            history.report(each, questions, exchange_of)
            for each in (ours, history.Baseline(transcripts, exchange_of).search)
        ]
    for index, measure in enumerate(("the right exchange is among ten hits", "ten hits show the answer")):
        for form, name in (("question", "a question"), ("keywords", "keywords")):
            found, plain = (each[form][index] for each in scores)
            title = f"{prefix}{measure}, for {name}"
            yield share(
                title[0].upper() + title[1:],
                found,
                wanted.get(form, (None, None))[index],
                f"{plain:.0%}, plain BM25",
            )


def _why(repo):
    for name, form, least, ratio in (("lines", "{file}:{line}", 80, 10), ("commits", "{commit}", 48, 8)):
        with access.view(access.Viewer(repo)) as seen:
            answers = [
                (each, why.answer_for(seen.sources, targets.target_of(form.format(**each), repo)).shares)
                for each in labels(name)
            ]
        verdicts = Counter(
            found[0].edit.entry.session in each["sessions"] for each, found in answers if found
        )
        right, wrong = verdicts[True], verdicts[False]
        missed = "" if right >= least and wrong * ratio <= right else ", missed"
        title = f"`why` names the right session first, of {len(answers)} {name}"
        goal = f"≥ {least}, and ≤ 1 wrong for {ratio} right{missed}"
        yield f"| {title} | {right}, and another for {wrong} | | | {goal} |"


def _code(repo):
    pairs = Counter()
    with access.view(access.Viewer(repo)) as seen, checkout.opened(repo) as tree:
        for each in labels("code"):
            hit, _ = search.read(seen.sources, each["exchange"], 0) or (None, None)
            code = hit and tree.of_exchange(hit.source, hit.conversation, hit.exchange)
            pairs[each["state"], code and code.state] += 1
    agreed = sum(count for (label, state), count in pairs.items() if label == state) / pairs.total()
    return share(
        f"The code's state agrees, of {pairs.total()} exchanges",
        agreed,
        85,
        f"{pairs['absent', 'present']} absent are called present",
    )
