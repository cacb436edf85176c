"""`headway sync` on the real history of `history.py`, with a machine for each of its authors.

The remote is a folder, so no time here has any network in it.
"""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from contextlib import closing, contextmanager
from functools import partial
from unittest.mock import patch

from bench.history import CLONE, COMMIT, LABELS, labels
from bench.timing import alone, compared, medians, share
from headway.history.sql import run
from headway.memory import access
from headway.memory.code import targets, why
from headway.memory.local.history import LocalHistory
from headway.memory.search import search
from tests.peers import history
from tests.support.shell import HEADWAY, git
from tests.sync.team import Machine, Transcript

TIMES = 10


async def team_history(world):
    if not (CLONE and LABELS.is_dir()):
        yield "| Sync | skipped: it needs HISTORY and the labels beside this checkout | | | |"
        return
    sessions, questions, lines = map(labels, ("sessions", "questions", "lines"))
    transcripts, by_author = list(history.transcripts(CLONE, sessions)), defaultdict(list)
    for session, rows in transcripts:
        by_author[tuple(_checkout_in(rows).split(b"/")[:3])].append((session, rows))
    largest_first = sorted(by_author.values(), key=len, reverse=True)
    authors = [_machine(world, f"author-{number}", each) for number, each in enumerate(largest_first)]
    git(world.root, "init", "--quiet", "--bare", remote := world.root / "team.git")

    newcomer = _machine(world, "newcomer", [])
    async for row in _syncs(f"{len(sessions)} sessions", remote, authors, newcomer):
        yield row
    yield alone(f"The remote, with {len(authors)} authors", _kilobytes(remote), "kB", 10_000)
    alone_with_all = _machine(world, "all", transcripts)
    for row in _answers(newcomer, alone_with_all, history.exchanges(transcripts), questions, lines):
        yield row

    for author in authors:
        _multiply(author)
    newcomer = _machine(world, "later", [])
    async for row in _syncs(f"{TIMES} times as many", remote, authors, newcomer):
        yield row
    # The remote would store the repeated texts only once. A machine's copy compresses each file alone.
    [mirror] = newcomer.data.glob("history/*/sync.git")
    yield alone(f"The shared files, {TIMES} times as many", _kilobytes(mirror), "kB")


async def _syncs(size, remote, authors, newcomer):
    def command(machine, *arguments):
        return partial(
            subprocess.run, arguments, cwd=machine.repo, env=machine.env, check=True, capture_output=True
        )

    def sync(machine, *options):
        return command(machine, *HEADWAY, "sync", "--yes", "--to", remote, *options)

    busiest = authors[0]
    sending, *_ = await medians(1, *map(sync, authors))
    yield alone(f"The busiest author's first sync, {size}", sending, "ms")
    yield alone(f"A newcomer's first sync, {size}", *await medians(1, sync(newcomer)), "ms")
    sync(busiest)()
    listing, version = command(busiest, "git", "ls-remote", remote), command(busiest, *HEADWAY, "--version")
    idle, listed, starting = await medians(11, sync(busiest), listing, version)
    yield compared(f"A sync with nothing new, {size}", idle, listed, "`git ls-remote`", None)
    yield compared(f"The same, {size}", idle, starting, "`headway --version`", None)
    Transcript(busiest).ask("Is there anything new?").answer("Only this.")
    yield alone(f"Sending one new session, {size}", *await medians(1, sync(busiest)), "ms")
    yield alone(f"Fetching it, {size}", *await medians(1, sync(newcomer)), "ms")


def _answers(newcomer, owner, exchange_of, questions, lines):
    """Tool output is not shared, so only the questions about what people and the agent said are asked."""
    talk = [each for each in questions if each["type"] in ("person", "agent")]

    def scores(machine):
        with _at(machine), access.view(access.Viewer(machine.repo)) as seen:

            def hits(query):
                return [{"id": hit.entry.id, "text": hit.entry.text} for hit in search(seen.sources, query)]

            found = (
                why.answer_for(seen.sources, targets.target_of("{file}:{line}".format(**each), machine.repo))
                for each in lines
            )
            verdicts = [
                answer.shares[0].edit.entry.session in line["sessions"]
                for line, answer in zip(lines, found, strict=True)
                if answer.shares
            ]
            return history.report(
                hits, talk, exchange_of
            ), f"{sum(verdicts)}, and another for {verdicts.count(False)}"

    (theirs, their_lines), (own, own_lines) = scores(newcomer), scores(owner)
    for index, measure in enumerate(("the right exchange is among ten hits", "ten hits show the answer")):
        for form, name in (("question", "a question"), ("keywords", "keywords")):
            baseline = f"{100 * own[form][index]:.3g}%, as one's own"
            yield share(f"In colleagues' talk, {measure}, for {name}", theirs[form][index], None, baseline)
    title = f"`why` names a colleague's right session, of {len(lines)} lines"
    yield f"| {title} | {their_lines} | {own_lines}, as one's own | | |"


def _machine(world, name, transcripts):
    """Its transcripts are read already, as the plugin would have done."""
    machine = Machine(world.root / name)
    git(world.root, "clone", "--quiet", "--shared", "--no-checkout", CLONE, machine.repo)
    git(machine.repo, "checkout", "--quiet", COMMIT)
    git(machine.repo, "config", "user.name", name)
    folder = Transcript(machine).path.parent
    for session, rows in transcripts:
        (folder / f"{session}.jsonl").write_bytes(rows.replace(_checkout_in(rows), bytes(machine.repo)))
    with _at(machine), closing(LocalHistory(machine.repo)) as local:
        local.refresh()
    shutil.rmtree(folder)
    return machine


def _multiply(machine):
    """Repeats its own sessions under new ids, with their tool output."""
    same = "position, at, kind, start, size, place, branch, speaker, text, terms"
    statement = f"""INSERT INTO passages (conversation, session, id, exchange, {same})
        SELECT ?1 || conversation, ?1 || session, ?1 || id, ?1 || exchange, {same} FROM passages
        WHERE place = 'local' AND session NOT LIKE 'copy%'"""
    with _at(machine), closing(LocalHistory(machine.repo)) as local:
        for number in range(1, TIMES):
            local.run_here(run, statement, f"copy{number}-")


@contextmanager
def _at(machine):
    with patch.dict(os.environ, machine.env, clear=True):
        yield


def _checkout_in(rows):
    return min(re.findall(rb'"cwd":\s*"([^"]*)"', rows), key=len)


def _kilobytes(repository):
    return sum(each.stat().st_size for each in (repository / "objects").rglob("*") if each.is_file()) / 1000
