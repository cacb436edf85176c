"""Erasing some text from all that Headway keeps."""

from collections.abc import Iterator
from hashlib import blake2s

from headway.commands import headings, recall
from headway.commands.caller import Caller, Front, Preview
from headway.context.entries import LOCAL, TEAM
from headway.errors import HeadwayError, Outdated
from headway.history import terms
from headway.history.sql import storable
from headway.memory.forgetting import erasing, places
from headway.memory.forgetting.places import Found
from headway.memory.forgetting.project_files import ONLY_AN_APPROVER
from headway.memory.local.history import LocalHistory
from headway.replies.reply import Button, File, Line, Reply, Section, mono, say_lines
from headway.replies.text import render
from headway.replies.words import plural
from headway.sync import settings
from headway.sync.sharing import MAY_REMAIN

SHOWN_IN_CHAT = 6


def forget(caller: Caller, text: str, may_change_the_project: bool = True) -> Reply | Preview:
    if not (folded := terms.folded(storable(text))):
        raise HeadwayError("Say which text to forget.")
    with caller.view(is_thorough=True) as seen:
        found = places.find(caller.viewer, seen, folded, may_change_the_project)
    if not (found.hits or found.notable):
        lines: list[Line] = [
            [f"No message in {recall.reach(caller)} holds that text."],
            *_about_longer_words(found),
            *_about_expired(found),
        ]
        return say_lines(
            *lines, *_bulleted([each for each in found.out_of_reach if each.endswith(ONLY_AN_APPROVER)])
        )

    def carry_out() -> Reply:
        with caller.view(is_thorough=True) as seen_now:
            now = places.find(caller.viewer, seen_now, folded, may_change_the_project)
            if _fingerprint(now) != _fingerprint(found):
                raise Outdated
            erasing.carry_out(now)
        return _done(caller, now)

    return Preview(_preview(caller, found, text), _fingerprint(found), carry_out, "Forget")


def _preview(caller: Caller, found: Found, text: str) -> Reply:
    """A chat has room for a few messages, so all of them are in a file."""
    sections, file = recall.grouped(caller, [(each, None) for each in found.hits], text), None
    if caller.front is Front.CHAT and len(found.hits) > SHOWN_IN_CHAT:
        file = File(name="to-be-erased.txt", text=render(Reply(sections=sections)))
        sections = recall.grouped(caller, [(each, None) for each in found.hits[:SHOWN_IN_CHAT]], text)
        sections.append(Section(lines=[[f"The attached file has all {len(found.hits):,}."]]))
    ending = ", and these:" if found.notable else "."
    summary = (
        f"This would erase {plural(len(found.hits), 'message')} from recall and from later briefs{ending}"
    )
    lines: list[Line] = [
        [summary],
        *_bulleted(
            [f"{each.description}: {each.text}" if each.text else each.description for each in found.notable]
        ),
        *_about_longer_words(found),
    ]
    return Reply(sections=[*sections, Section(lines=lines)], file=file)


def _done(caller: Caller, found: Found) -> Reply:
    """It repeats none of the erased text."""
    kinds = list(dict.fromkeys(each.description for each in found.notable))
    count = plural(len(found.hits), "message")
    erased = f"Erased {count} from recall, from later briefs and from Headway's other records"
    lines: list[Line] = [
        ["🧽 " if headings.is_chat(caller) else "", erased, ", and these:" if kinds else "."],
        *_bulleted(kinds),
        ["Headway cannot erase these copies:"],
        *_bulleted(found.out_of_reach),
        *_about_the_remote(found),
        *_about_expired(found),
    ]
    if not headings.is_chat(caller):
        return say_lines(*lines)
    reset = Button(label="Reset", command="!reset ask", danger=True)
    return say_lines(*lines, [mono("!reset"), " starts a session that has not read it."], buttons=[reset])


def _about_the_remote(found: Found) -> Iterator[Line]:
    """A chat's messages are never sent, so they get no word of this."""
    places = {each.entry.place for each in found.hits}
    if not settings.load(found.seen.repository).remote:
        return
    if any(each == LOCAL or each.endswith(f":{LOCAL}") for each in places):
        yield [
            "If it was sent, it leaves the remote at your next `headway sync`, and colleagues' histories at "
            f"theirs. {MAY_REMAIN}"
        ]
    if TEAM in places:
        yield [
            "What came through `headway sync` is hidden on this machine, and does not come back. It stays on "
            "the remote, and in Headway's copy of that, until the machine that sent it forgets it and syncs."
        ]


def _about_expired(found: Found) -> list[Line]:
    """`history_days` withdraws nothing, so the remote can have text that no search here finds."""
    expiring = (each.database for each in found.seen.sources if isinstance(each.database, LocalHistory))
    if not (settings.load(found.seen.repository).remote and any(each.kept_since for each in expiring)):
        return []
    return [["Expired sessions were not searched. `headway sync --exclude` withdraws one from the remote."]]


def _fingerprint(found: Found) -> str:
    facts = [
        *(each.entry.id for each in found.hits),
        *(each.description + each.text for each in found.notable),
    ]
    return blake2s("\0".join(facts).encode(errors="replace"), digest_size=4).hexdigest()


def _about_longer_words(found: Found) -> list[Line]:
    count = plural(found.in_longer_words, "message")
    return (
        [[f"It is also a part of a longer word in {count}. To erase that, give the whole word."]]
        if found.in_longer_words
        else []
    )


def _bulleted(texts: list[str]) -> list[Line]:
    return [[f"• {text}"] for text in texts]
