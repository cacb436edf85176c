"""The shared files, and the rules for what goes into them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.context.entries import ERASED, ExchangeStatus, HistoryEntry, Kind
from headway.memory.exchanges import exchanges
from headway.sync import format, sharing
from headway.sync.format import Identity, Manifest, Unreadable, Unusable

ASKED = {
    "at": "2026-03-02T10:00:00Z",
    "kind": "prompt",
    "speaker": "Ada",
    "text": "Hi",
    "id": "a",
    "exchange": "a",
}
LINE = "0123456714"


def read(*changes):
    lines = [ASKED, *(ASKED | {"id": "b", "kind": "agent"} | each for each in changes)]
    return format.read_session("s", "\n".join(map(json.dumps, lines)).encode())


def entry(key, kind, text="Words", at=0, exchange="a"):
    return HistoryEntry(key, "s", at, "user", kind, text, exchange=exchange)


@given(st.text(min_size=1) | st.just("\ud800\u2028\x9b\x1b\n"), st.floats(0, 1.7e9))
def test_any_text_comes_back_on_one_harmless_line(text, at):
    content = format.write_session([entry("a", Kind.PROMPT, text, at)])
    [found] = format.read_session("s", content)
    assert found.text == text and format.write_session([found]) == content
    assert len(content.decode().splitlines()) == 1 and not {"\x1b", "\x9b"} & set(content.decode())


def test_a_file_chooses_neither_its_place_nor_its_session_nor_a_link():
    found = read({"place": "local", "session": "other", "link": "javascript:", "speaker": "Ben", "later": 1})[
        1
    ]
    assert (found.place, found.session, found.link, found.speaker) == ("team", "s", None, "assistant")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        *(({"kind": each}, "`kind`") for each in ("continues", "tool_output", "note", "fate", ["agent"])),
        *(({"id": each}, "`id`") for each in ("a b", "", 1, "x" * 301)),
        *(({"at": each}, "`at`") for each in ("9999-12-31T00:00:00Z", "0001-01-01T00:00Z", "2026-03-02", 5)),
        *(({"text": each}, "`text`") for each in (None, "", {}, "x" * 4_000_001)),
        *(
            ({"kind": "edit", "text": each}, "not an edit")
            for each in ("../x\n\n", "/etc/x\n\n", ".git/config\n\n", "x\nzz\n", f"x\n{LINE}/\n", "x")
        ),
        ({"exchange": "elsewhere"}, "names no request"),
        ({"kind": "prompt"}, "its own id"),
        ({"kind": "outcome", "text": "rewound"}, "not an outcome"),
        ({"kind": "title"}, "kind of title"),
        ({"branch": 7}, "`branch`"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_wrong_field_is_refused_by_name(change, named):
    with pytest.raises(Unusable, match=named):
        read(change)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"[" * 100_000, b"\n" * 60_000], ids=len)
def test_a_file_that_is_no_session_is_refused(content):
    with pytest.raises(Unusable):
        format.read_session("s", content)


def test_a_manifest_comes_back_and_names_only_commits():
    manifest = Manifest("Ada", Identity("shop", "a" * 40, ["b" * 64]))
    content = format.write_manifest(manifest)
    assert format.read_manifest(content) == manifest
    with pytest.raises(Unreadable, match="upgrade"):
        format.read_manifest(content.replace(b'"format": 1', b'"format": 2'))
    for commit in (b"a" * 40, b"b" * 64):
        with pytest.raises(Unusable, match="commits"):
            format.read_manifest(content.replace(commit, b"HEAD"))


STEPS = [Kind.PROMPT, Kind.STEERING, Kind.AGENT, Kind.TOOL_CALL, Kind.INTERRUPTION, Kind.NOTIFICATION]


@given(
    st.lists(st.tuples(st.sampled_from([*STEPS, *ExchangeStatus]), st.sampled_from([0.5, 9]))), st.booleans()
)
def test_each_exchange_ends_the_same_way_for_a_colleague(steps, is_undone):
    entries, at, request = [entry("a", Kind.PROMPT)], 0, "a"
    for number, (step, seconds) in enumerate(steps):
        at, request = at + seconds, str(number) if step is Kind.PROMPT else request
        kind, text = (step, f"Words {number}") if step in STEPS else (Kind.STATUS, step)
        entries.append(entry(str(number), kind, text, at, request))
    undos = [(at / 2, is_undone)]
    shared = sharing.without(
        sharing.merged([], sharing.share_of(entries, undos, "Ada").entries), set(), set()
    )
    theirs = format.read_session("s", format.write_session(shared)) if shared else []
    assert [(each.id, each.outcome, each.cause) for each in exchanges(theirs)] == [
        (each.id, each.outcome, each.cause) for each in exchanges(entries, undos) if each.is_live
    ]


def test_an_unattended_run_is_not_shared():
    assert (
        sharing.share_of([entry("a", Kind.PROMPT)._replace(speaker_id="run:nightly")], [], "Ada").entries
        == []
    )


def test_a_merge_keeps_what_the_history_lost_and_what_was_erased_stays_erased():
    sent = [
        entry("a", Kind.PROMPT, "Lost"),
        entry("b", Kind.AGENT, ERASED, 1),
        entry("t", Kind.TITLE, "Old", 2),
    ]
    own = [entry("b", Kind.AGENT, "Secret", 1), entry("t", Kind.TITLE, "New", 3)]
    assert [each.text for each in sharing.merged(sent, own)] == ["Lost", ERASED, "New"]


def test_a_forgotten_call_takes_its_edit_s_checksums_with_it():
    entries = [entry("a", Kind.PROMPT), entry("b", Kind.EDIT, f"x\n{LINE}\n")]
    assert sharing.without(entries, set(), {"b"}) == entries[:1]


@pytest.mark.parametrize(
    ("home", "text", "expected"),
    [
        ("/home/ada", "See /home/ada/shop/src/a.py:3, in /home/ada/shop.", "See src/a.py:3, in .."),
        ("/home/ada", "/home/ada/shop-two and /home/ada/shop.old", "~/shop-two and ~/shop.old"),
        ("/home/ada", "/home/adam /home/ada-b/x", "/home/adam /home/ada-b/x"),
        ("/home/ada", r"a\n/home/ada/x file:///home/ada/", r"a\n~/x file://~/"),
        ("/home/ada", "projects/-home-ada-shop/s.jsonl -home-ada-other", "projects/-./s.jsonl -~-other"),
        ("/root", "/root/x src/root/x ./root", "~/x src/root/x ./root"),
        ("/", "/etc/hosts", "/etc/hosts"),
    ],
)
def test_this_machine_s_paths_are_rewritten(home, text, expected):
    assert sharing.path_hider([f"{home}/shop"], {home: "~"})(text) == expected
