"""Choosing, of all that the agent wrote in an exchange, what it said about one change. No I/O."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from headway.history import terms

CHARACTERS = 700
SHORT_ANSWER, ITEM, ENDING = 300, 200, 200
NUMBERED = re.compile(r"^[\W_]*(?:[A-Z]\w+ )?#?(\d\d?)\b\W.*", re.MULTILINE)
PARAGRAPH = re.compile(r"\n\s*\n|\n(?=(?:[-*•]|\d+\.) )")
CODE = re.compile(r"```.*?(?:```|$)", re.DOTALL)
SENTENCE = re.compile(r"(?<=[.!?:])\s+(?=[A-Z*#])|\n")
# What the agent is about to do, and that it went well. With a reason in it, such a sentence still explains.
NARRATION = re.compile(
    r"\W*(?:(?:now|first|next|then|finally|also|ok|okay|good|great|perfect|done)\b\W*)*"
    r"(?:$|let me|let's|i'll|i will|i(?: also)? need to|i'm going to|here's (?:a|the|what)|summary\W*$)"
    r"|\W*(?:now|next) \w"
    r"|.*\b(?:tests?|checks?|lint|linter|ci|build)\b.{0,30}\b(?:pass(?:es|ed|ing)?|clean|green)\b",
    re.IGNORECASE,
)
# That it is about to look at something, or has seen it, explains no change even with a reason.
LOOKING = re.compile(
    r"\W*(?:(?:now )?let(?: me|'s) (?:also )?(?:check|look|see|read|run|verify|find)\b"
    r"|i see(?: the \w+)?\W*$)",
    re.IGNORECASE,
)
REASON = re.compile(
    r"\b(?:because|since|so that|so|instead of|to avoid|to prevent|otherwise|which)\b", re.IGNORECASE
)
NEXT_TO_THE_EDIT, IN_THE_ANSWER, WITH_A_REASON = 1.5, 1.3, 1.3


def explanation(before: Sequence[str], after: Sequence[str], change: str) -> str | None:
    """`before` and `after` are the agent's messages around the edit, and `change` has the edit's words."""
    messages = [*before, *after]
    parts = [
        (number, text)
        for number, message in enumerate(messages)
        for paragraph in PARAGRAPH.split(CODE.sub("", message))
        if (text := _without_narration(paragraph))
    ]
    wanted = terms.of_text(change) - terms.STOP_WORDS
    shared = [wanted & terms.of_text(text) for _, text in parts]
    having = Counter(term for each in shared for term in each)

    def worth(index: int) -> float:
        number, text = parts[index]
        overlap = sum(math.log(1 + len(parts) / having[term]) for term in shared[index])
        is_answer, is_next = number == len(messages) - 1 and bool(after), number == len(before) - 1
        place = NEXT_TO_THE_EDIT if is_next else IN_THE_ANSWER if is_answer else 1
        # What stands next to the edit, or is a short answer, is about it even in other words.
        least = 1 if is_next or (is_answer and len(messages[number]) <= SHORT_ANSWER) else 0
        return (
            (overlap + least)
            * place
            * (WITH_A_REASON if REASON.search(text) else 1)
            / math.log(20 + len(text))
        )

    scores = {index: worth(index) for index in range(len(parts))}
    chosen, room = list[int](), CHARACTERS
    for index in sorted(scores, key=lambda each: -scores[each])[:3]:
        if (
            room > 0
            and scores[index] > max(scores.values()) * 0.4
            and (not chosen or len(parts[index][1]) <= room)
        ):
            chosen.append(index)
            room -= len(parts[index][1])
    last = (text for number, text in parts if number == len(messages) - 1)
    return "\n\n".join(parts[index][1] for index in sorted(chosen)) or next(last, None)


def what_is_answered(message: str, reply: str) -> str:
    """The items of the agent's `message` that the reply names by number, and the message's end."""
    named = set(re.findall(r"\b\d\d?\b", reply))
    items = [each[0].strip()[:ITEM] for each in NUMBERED.finditer(message) if each[1] in named]
    ending = message[-(ENDING if items else 2 * ENDING) :]
    ending = ending if ending == message else f"…{ending.partition(' ')[2]}"
    return "\n".join([*(each for each in items[: 2 * len(named)] if each not in ending), ending])


def _without_narration(paragraph: str) -> str:
    sentences = (
        each.strip() for each in SENTENCE.split(paragraph) if not each.lstrip().startswith(("#", "|"))
    )
    telling = (each for each in sentences if each and not LOOKING.match(each))
    return " ".join(each for each in telling if REASON.search(each) or not NARRATION.match(each))
