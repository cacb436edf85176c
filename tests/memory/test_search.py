"""The index of messages, on both databases."""

import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headway.context.entries import HistoryEntry, Kind
from headway.errors import HeadwayError
from headway.history import intake, passages
from headway.history.passages import LONGEST
from headway.history.scope import Scope
from headway.history.sql import storable
from headway.memory.access import Source, Viewer
from headway.memory.candidates import READ_FOR_A_TERM
from headway.memory.exchanges import RELEVANT, Outcome, essentials, exchanges
from headway.memory.forgetting.erasing import NOT_PURGED
from headway.memory.ranking import best_start
from headway.memory.search import search
from headway.replies.text import render
from headway.store import retention
from tests.memory.support import forget


def said(text, kind=Kind.PROMPT, at=100.0, speaker="user", **fields):
    return HistoryEntry(str(uuid.uuid4()), "s", at, speaker, kind, text, **fields)


def add(store, *given_messages, conversation="c", scrub=str):
    made = [said(each) if isinstance(each, str) else each for each in given_messages]
    return store.run_here(intake.add, conversation, made, scrub)


def texts(store, query, limit=10, **scope):
    return [hit.entry.text for hit in search([Source(store, Scope(**scope))], query, limit)]


def test_words_are_found_however_they_are_spelled(store):
    spellings = {
        "Unpack vendorBlob.tar": ["vendor blob", "VENDORBLOB", "vendor_blob", "blob.tar"],
        "def parse_http_header(): ...": ["HTTP header", "parseHttpHeader"],
        "Le CAFÉ de Łódź, Straße": ["cafe", "café", "lodz", "STRASSE"],
        "我们决定使用数据库迁移": ["数据库", "迁移", "库", "什么时候迁移数据库？"],
        "東京でデプロイしました": ["デプロイ", "ﾃﾞﾌﾟﾛｲ", "東京"],
        "Привет, мир": ["ПРИВЕТ"],
        "She bought the licences": ["buying a licence"],
        "\x1b[31mFAILED\x1b[0m with TS2345": ["failed", "2345", "ts2345"],
        "commit a70c5a0e11d2f3": ["a70c5a0"],
        "To be or not to be": ["to be", "NOT", '"be" OR (not*'],
    }
    add(store, *spellings)
    for text, queries in spellings.items():
        assert {query: texts(store, query)[:1] for query in queries} == {query: [text] for query in queries}
    assert texts(store, "walrus") == texts(store, "*** ()") == texts(store, "") == []


@pytest.mark.parametrize(
    ("said_word", "other"),
    [
        ("other2.py", "argon2"),
        ("load_user", "save_user"),
        ("किताब", "कुत्ता"),
        ("தரவுத்தளம்", "தமிழ்"),
        ("ฐานข้อมูล", "ข้อความ"),
        ("数据库", "数据湖"),
        ("데이터베이스", "베이스볼"),
        ("デプロイ", "プログラム"),
    ],
)
def test_a_word_stays_whole_in_every_script(store, said_word, other):
    add(store, said_word)
    assert (texts(store, said_word), texts(store, other)) == ([said_word], [])


def test_what_was_said_outweighs_files_where_a_name_is_still_found(store):
    code = said("retry backoff retry backoff WalrusTimer", Kind.TOOL_OUTPUT, speaker="Read")
    add(store, "Look at it", code, said("I gave the retry a longer backoff.", Kind.AGENT))
    assert texts(store, "retry backoff") == ["I gave the retry a longer backoff.", code.text]
    assert texts(store, "WalrusTimer") == [code.text]


def test_a_repeat_shows_once_and_a_newer_exchange_is_not_hidden(store):
    old = [
        said(f"Redis is our cache, and the cache is Redis, as step {n} of the work shows.", at=n)
        for n in range(1, 30)
    ]
    for conversation in ("c", "fork"):
        add(store, *old, conversation=conversation)
    add(
        store,
        newer := "We have dropped Redis. " + "It cost too much. " * 20 + "The cache is in memory.",
        conversation="d",
    )
    found = texts(store, "redis cache")
    assert found[0] == newer and len(set(found)) == 10


def test_an_exact_name_or_code_comes_first(store):
    exact = "A long log, with much else in it. " * 30 + "It raised ERR_LOCK_4021 in load_user at last."
    add(store, exact, *["err: lock 4021?", "ERR_LOCK_40210", "load the user", "err lock"] * 60)
    for query in ("ERR_LOCK_4021", "err_lock_4021", "Where did we see ERR_LOCK_4021?", "load_user"):
        assert (first := texts(store, query)[0]) in exact and "ERR_LOCK_4021 in load_user" in first[:1000]


def test_a_question_finds_the_reply_and_plain_words_only_what_holds_them(store):
    add(
        store, said("Which database shall we use?", Kind.AGENT), "PostgreSQL, please.", *["Other things."] * 9
    )
    assert "PostgreSQL, please." in texts(store, "What database did we choose?", 2)
    assert texts(store, "database") == ["Which database shall we use?"]


def test_a_named_speaker_counts_and_of_equals_the_newer_comes_first(store):
    add(store, said("The deploy is fine", speaker="Ada", at=86400 * 40), *["Filler"] * 5)
    add(store, said("The deploy is slow", speaker="Bob", at=86400 * 70))
    assert texts(store, "deploy", 1) == ["The deploy is slow"]
    assert texts(store, "Ada deploy", 1) == ["The deploy is fine"]


def test_common_words_find_an_old_message_that_has_them_all(store):
    add(store, "beta, then alpha", *["alpha", "beta"] * (READ_FOR_A_TERM + 1))
    assert texts(store, "alpha beta", 1) == ["beta, then alpha"]


def test_a_scope_holds_for_hits_and_for_their_neighbours(store):
    add(store, old := said("walrus old", at=10), new := said("walrus new", speaker="Ada", speaker_id="U1"))
    add(store, said("walrus output", Kind.TOOL_OUTPUT, at=200))
    add(store, other := said("walrus other"), *["Filler"] * 50, conversation="d")
    own = {"conversations": ["c"], "since": 50}
    assert len(texts(store, "walrus")) == 4 and texts(store, "walrus", conversations=[]) == []
    assert sorted(texts(store, "Where is the walrus?", **own)) == ["walrus new", "walrus output"]
    for narrower in ({"until": 150}, {"kinds": [Kind.PROMPT]}, {"speaker": "ad"}, {"speaker": "U1"}):
        assert texts(store, "walrus", **own, **narrower) == ["walrus new"]
    assert [store.run_here(passages.around, each.id, Scope(**own)) for each in (old, other)] == [None, None]
    assert store.run_here(passages.around, new.id, Scope(**own)).before == []


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    text=st.text(st.characters(exclude_categories=[]) | st.sampled_from("\0\ud800'\"\\:*&|!() a"), min_size=1)
)
def test_no_character_is_syntax_or_breaks_the_database(store, text):
    key = uuid.uuid4().hex
    add(store, message := said(f"walrus {text}", speaker=text), conversation=key)
    assert texts(store, f"{text} walrus", conversations=[key]) == [storable(message.text)]


def test_a_long_output_is_found_anywhere_and_read_whole(store):
    output = said("".join(f"line {number} is fine\n" for number in range(5000)), Kind.TOOL_OUTPUT)
    assert [add(store, *each) for each in (["Before", output, "After"], [output, output])] == [3, 0]
    hit = search([Source(store)], "line 4321 is fine")[0]
    assert "line 4321 is" in hit.entry.text and output.text[hit.start :].startswith(hit.entry.text)
    before, whole, after, _ = store.run_here(passages.around, output.id, Scope())
    assert (before[0].text, [each[:6] for each in whole], after[0].text) == ("Before", [output[:6]], "After")
    page = store.run_here(passages.in_order, Scope(["c"]), 2, skip=1, newest_first=True, cut=2500)
    assert [each.text for each in page] == [output.text[:2500], "Before"]


def test_a_hit_shows_a_text_s_opening_unless_a_later_part_matches_clearly_better():
    text = f"The cache is off. {'Filler. ' * 200}Cache here, cache there, and its eviction."
    assert best_start(text, {"cach": 1, "evict": 1}) == len(text) - 1000
    assert best_start(text.replace("is off", "cache").replace("and its", "cache"), {"cach": 1}) == 0


def test_past_the_limit_the_start_and_the_end_are_kept(store):
    add(store, f"first{' ' * LONGEST}middle{' ' * LONGEST}last")
    assert [len(texts(store, word)) for word in ("first", "last")] == [1, 1]
    assert len(store.run_here(passages.in_order, Scope(), 1)[0].text) <= LONGEST


def test_peoples_words_come_with_what_they_answer(store):
    paste = "word " * 2000
    add(store, said("Before the reset", at=1), "Cut short", paste, said("ls", Kind.TOOL_CALL))
    add(store, said("Faster", Kind.STEERING), said("So.", Kind.AGENT), said(paste + "A or B?", Kind.AGENT))
    add(store, said("Not the agent", Kind.SUBAGENT), "B", said("ls", Kind.SHELL))
    add(store, said("Indexed late", at=60))
    found = exchanges(store.run_here(passages.chosen, Scope(["c"], since=50, kinds=RELEVANT), essentials))
    assert [(said.entry.text, said.replies_to, each.outcome) for each in found for said in each.words] == [
        ("Indexed late", None, Outcome.INTERRUPTED),
        ("Cut short", None, Outcome.ANSWERED),
        (paste, None, Outcome.ANSWERED),
        ("Faster", None, Outcome.ANSWERED),
        ("B", paste + "A or B?", Outcome.OPEN),
    ]


def test_secrets_are_hidden_before_indexing(store):
    add(store, "The key is swordfish", scrub=lambda text: text.replace("swordfish", "[hidden]"))
    assert (texts(store, "swordfish"), texts(store, "key")) == ([], ["The key is [hidden]"])


def test_what_is_erased_leaves_the_file_and_stays_away(store, tmp_path):
    secrets = [said("It is QUOKKAZ9 now"), said("filler " * 900 + "x=quokkaz9;y", Kind.TOOL_OUTPUT)]
    for each in ("A quokka", *secrets, "More"):
        add(store, each)
    add(store, *secrets, conversation="fork")
    told = render(forget(viewer := Viewer(tmp_path, Scope(["c"]), store=store), "quokkaz9"))
    assert "Erased 2 messages" in told
    if NOT_PURGED not in told:
        assert b"kaz9" not in b"".join(
            map(bytes.lower, (each.read_bytes() for each in tmp_path.glob("a.db*")))
        )
    else:
        assert "PostgreSQL" in str(store)
    assert add(store, *secrets) == 0 and texts(store, "quokkaz9 filler quokka") == ["A quokka"]
    with pytest.raises(HeadwayError, match="which text"):
        forget(viewer, " ")


async def test_retention_drops_old_messages(store):
    add(store, said("walrus old", at=10), "walrus new")
    await retention.delete_history(store, 50)
    assert texts(store, "walrus") == ["walrus new"]
