import json
import tracemalloc

import pytest

from headway.context.meter import Meter
from headway.context.transcript import lines_backwards, measure, measure_tail
from tests.support.shell import headway
from tests.support.transcripts import SESSION, boundary, call, prompt, write


def status_of(path, *options):
    return json.loads(headway("status", "--transcript", path, "--json", *options).stdout)


@pytest.mark.parametrize(
    ("name", "tokens", "messages", "compaction"),
    [
        ("auto-compaction", 77_334, 152, (166_759, 33_960)),
        ("manual-compaction", 102_168, 217, (141_787, 45_263)),
    ],
)
def test_real_transcripts(samples, name, tokens, messages, compaction):
    meter = measure(path := samples / f"transcripts/{name}.jsonl")
    assert (meter.tokens, meter.messages, meter.compactions) == (tokens, messages, 1)
    assert meter.compaction[:2] == compaction
    assert measure_tail(path, Meter()).tokens == tokens


def test_real_streams(samples):
    assert measure(samples / "transcripts/short.jsonl").tokens == 25_353
    assert measure(samples / "streams/tasks.jsonl").largest_call == 29_808
    assert measure(samples / "streams/compact-failed.jsonl").compactions == 0
    assert measure(samples / "streams/compact.jsonl").compactions == 1


def test_the_json_of_a_transcript(tmp_path):
    path = write(tmp_path / "t.jsonl", prompt(), call(166_759), boundary(), call(77_334))
    status = status_of(path)
    assert (status["session"]["id"], status["session"]["messages"]) == (SESSION, 2)
    expected = {"tokens": 77_334, "window": 200_000, "compacts_at": None, "percent_remaining": 61}
    assert (
        status["context"].items()
        >= (expected | {"level": "ok", "estimated": False, "compactions": 1}).items()
    )
    assert status_of(path, "--window", "80000")["context"]["level"] == "critical"
    assert status_of(write(path, prompt()))["context"] is None


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\n\n"),
        lambda text: text + b'{"type": "assistant", "message": {"usa',
        lambda text: text.replace(b"\n", b'\n{"type":"user", torn\x00\xff\n', 1),
        lambda text: text.replace(b"10:00:00Z", b"11:00:00.000+01:00"),
        lambda text: text + text,
    ],
)
def test_a_transcript_as_it_is_really_saved(tmp_path, save):
    clean = write(tmp_path / "t.jsonl", call(30_000), prompt("café"), call(40_000))
    (saved := tmp_path / "saved.jsonl").write_bytes(save(clean.read_bytes()))
    assert measure(saved) == measure(clean)
    assert measure_tail(saved, Meter()).tokens == 40_000


def test_a_file_that_is_no_transcript_is_named(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(json.dumps(call(5)), encoding="utf-16")
    assert "UTF-8" in headway("status", "--transcript", path, status=1).stderr


def test_lines_longer_than_a_block_are_read_backwards(tmp_path):
    lines = [b"a" * 200_000, b"", b"b", b"c" * 65_536]
    (path := tmp_path / "lines").write_bytes(b"\n".join(lines))
    assert list(lines_backwards(path)) == lines[::-1]


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write(tmp_path / "t.jsonl", *(call(1000 + n, content=["x" * 10_000]) for n in range(2000)))
    tracemalloc.start()
    meter = measure(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert meter.messages == 2000
    assert peak < path.stat().st_size / 20
