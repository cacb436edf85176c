"""Indexing transcripts a little at a time."""

import json
from contextlib import closing

import pytest

from headway.context.mending import mend_file
from headway.history import passages
from headway.history.scope import Scope
from headway.memory.indexing import as_read, index_transcript
from headway.memory.old_sessions import index_mirrored
from headway.store import transcripts
from headway.store.schema import open_store
from tests.memory.support import result, says, uses
from tests.support.transcripts import prompt, write


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "index.db")) as opened:
        yield opened


def stored(store):
    return [each.text for each in store.run_here(passages.in_order, Scope(), 100)]


def test_a_transcript_may_be_cut_anywhere(store, tmp_path):
    rows = [prompt("café"), uses("mcp__headway__recall", {}), result("An old hit"), says("Done")]
    whole = write(path := tmp_path / "s.jsonl", *rows).read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:size])
        index_transcript(store, "c", path, str)
    assert stored(store) == ["café", "Done"]


def test_only_new_bytes_are_read(store, tmp_path):
    rows = [prompt("One"), says("long " * 2000), prompt("Two")]
    index_transcript(store, "c", write(path := tmp_path / "s.jsonl", *rows[:2]), str)
    assert index_transcript(store, "c", write(path, prompt("Uno"), *rows[1:]), str) == 1


def test_a_rewritten_or_moved_transcript_is_read_again_without_doubles(store, tmp_path):
    rows = [prompt("One", parentUuid="lost"), says("Two"), prompt("Three")]
    index_transcript(store, "c", write(path := tmp_path / "s.jsonl", *rows[:2]), str)
    mend_file(str(write(path, *rows)), None)
    index_transcript(store, "c", path, str)
    index_transcript(store, "c", write(path, says("Four")), str)
    index_transcript(store, "c", write(tmp_path / "moved/s.jsonl", *rows, says("Five")), str)
    assert stored(store) == ["One", "Two", "Three", "Four", "Five"]


def test_damaged_rows_are_passed_over(store, tmp_path):
    lines = [b'{"type": "user", "mess', b"\0\xff", b'["user"]', json.dumps(prompt("a\0b\ud800")).encode()]
    (path := tmp_path / "s.jsonl").write_bytes(b"\r\n".join(lines))
    index_transcript(store, "c", path, str)
    assert stored(store) == ["a\ufffdb\ufffd"]


def test_only_the_sessions_own_spilled_files_are_read(store, tmp_path):
    (private := tmp_path / "other/tool-results/a.txt").parent.mkdir(parents=True)
    private.write_text("Private")
    (own := tmp_path / "s/tool-results").mkdir(parents=True)
    (own / "link.txt").symlink_to(private)
    (own / "b.txt").write_text("Spilled")
    notices = [f"Full output saved to: {each}" for each in (private, own / "link.txt", own / "b.txt")]
    index_transcript(store, "c", write(tmp_path / "s.jsonl", *map(result, notices)), str)
    assert stored(store) == [*notices[:2], "Spilled"]


def test_mirrored_rows(store):
    added = []
    for row in (prompt("One"), uses("mcp__headway__recall", {}), result("An old hit")):
        store.run_here(transcripts.append, "s", "", [row])
        index_mirrored(store, "c", "s", str, as_read)
        added.append(len(stored(store)))
    store.run_here(transcripts.append, "s", "subagents/agent-1", [says("Two", isSidechain=True)])
    index_mirrored(store, "c", "s", str, as_read)
    assert (added, stored(store)) == ([1, 1, 1], ["One", "Two"])
