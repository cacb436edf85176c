"""Saying what was asked for when some code was written."""

from collections import Counter

from headway.commands import headings
from headway.commands.caller import Caller, Front
from headway.context.entries import TEAM
from headway.errors import NotUnderstood
from headway.memory import showing
from headway.memory.access import View
from headway.memory.code import checkout, targets
from headway.memory.code.reasons import CHARACTERS, Reason, reason_for
from headway.memory.code.states import SHORT_ID, Code, State
from headway.memory.code.targets import Change, Lines, Target
from headway.memory.code.why import Answer, Share, answer_for
from headway.project.git.process import first_few
from headway.replies.reply import Line, Reply, Section
from headway.replies.words import one_line, plural
from headway.types import Json

SHOWN = {Front.CHAT: 6, Front.PLUGIN: 12, Front.TOOL: 12, Front.PAGE: 50}
MOST_SHOWN = 200
QUOTED = 1000
BLAMED, FILES_NAMED = 3, 5
UNKNOWN = (
    "No edit in this history is known to have written that. It may be by a person, a shell command or a "
    "session that is not here, or too short to tell."
)


def why(caller: Caller, given: str) -> Reply:
    folder = caller.viewer.folder
    target = targets.target_of(given, folder, only_inside=caller.front not in (Front.SHELL, Front.PLUGIN))
    with checkout.opened(folder) as tree, caller.view() as seen:
        answer, found = explain(seen, tree, target, SHOWN.get(caller.front, MOST_SHOWN))
    if not found and targets.names_nothing(target, folder):
        problem = f"{one_line(given, 100)} is no file, folder or commit here, and no edit of it is known."
        raise NotUnderstood(f"{problem} Give {targets.FORMS}. To search by words, use `recall`.")
    sections = [_section(caller, target, *each) for each in found]
    more = f"There are {plural(left, 'more request')}." if (left := len(answer.shares) - len(found)) else None
    about = target.title if isinstance(target, Change) else one_line(given, 100)
    return Reply(
        icon="🔎",
        title=f"Why {about}" if headings.is_chat(caller) or isinstance(target, Change) else None,
        sections=sections
        + ([Section(lines=rest)] if (rest := about_the_rest(caller, target, answer)) else []),
        footer=headings.sentences(more, seen.remark, tree.remark),
        data=[to_json(*each) for each in found],
    )


def explain(
    seen: View, tree: checkout.Checkout, target: Target, limit: int
) -> tuple[Answer, list[tuple[Reason, Code | None]]]:
    answer = answer_for(seen.sources, target)

    def code_of(share: Share) -> Code | None:
        code = tree.of_exchange(share.edit.source, share.edit.conversation, share.edit.exchange)
        return code and code._replace(is_of_the_rest=share.lines is not None)

    return answer, [(reason_for(each), code_of(each)) for each in answer.shares[:limit]]


def to_json(reason: Reason, code: Code | None) -> Json:
    share, telling = reason.share, reason.telling_request
    about = showing.to_json(share.edit, code)
    context = {
        "earlier_request": reason.earlier and reason.earlier.text[:CHARACTERS],
        "replies_to": reason.replies_to,
        "reply": reason.request and reason.request.text,
    }
    return {key: about[key] for key in about if key not in ("kind", "text")} | {
        "speaker": telling and telling.speaker,
        "request": telling and telling.text[:CHARACTERS],
        "context": context if reason.earlier or reason.replies_to else None,
        "plan": reason.plan and reason.plan[:CHARACTERS],
        "explanation": reason.explanation,
        "file": next(iter(share.files), None),
        "files": share.files,
        "lines": share.lines,
        "commit": share.commit
        or (code.commit if code and code.state is not State.REMOVED and share.lines is None else None),
    }


def said(reason: Reason) -> list[str]:
    """A short request comes with the one before it, and with what it answers."""
    earlier, request = reason.earlier, reason.request
    parts = [
        earlier and f"Before that, {earlier.speaker} asked: {one_line(earlier.text, QUOTED // 2)}",
        reason.replies_to and f"The agent had written: {reason.replies_to}",
        request and f"{request.speaker} asked: {request.text}",
        reason.plan and f"The approved plan began: {one_line(reason.plan, QUOTED // 2)}",
        reason.explanation and f"The agent said: {reason.explanation}",
    ]
    return [one_line(showing.one_line(each), QUOTED) for each in parts if each]


def about_the_rest(caller: Caller, target: Target, answer: Answer) -> list[Line]:
    """The lines that no known request wrote."""
    if isinstance(target, Change):
        if not target.stretches:
            return [["It changes no line of text."]]
        return [[f"Not written by a known request: {_counted(answer.unknown)}."]] if answer.unknown else []
    blamed: list[Line] = [
        [f"git blame names {key[:SHORT_ID]}: {targets.subject_of(key, caller.viewer.folder)}"]
        for key in answer.their_commits[:BLAMED]
    ]
    if not answer.shares:
        return [[UNKNOWN], *blamed]
    return (
        [[f"Not written by a known request: {plural(answer.unknown.total(), 'line')}."], *blamed]
        if answer.unknown
        else []
    )


def described(target: Target, reason: Reason) -> list[str]:
    """What was said, and how much of the target it accounts for."""
    share, texts = reason.share, said(reason)
    if isinstance(target, Change):
        counts = {"written": share.lines, "removed": share.removed}
        sizes = " and ".join(f"{plural(count, 'line')} {how}" for how, count in counts.items() if count)
        texts.insert(0, f"{sizes}, in {first_few(share.files, FILES_NAMED)}")
    elif isinstance(target, Lines):
        where = f"in commit {share.commit[:SHORT_ID]}" if share.commit else "not committed"
        texts.append(
            f"It wrote {plural(share.lines or 0, 'line')} of these, {where}."
            if len(target.stretch.wanted) > 1
            else f"The line is {where}."
        )
    elif share.files != [target.path]:
        texts.append(f"It changed {first_few(share.files, FILES_NAMED)}.")
    return texts


def entry_to_read(reason: Reason) -> str:
    """The id of the edit's tool call. A colleague's history has none, so there it is the request's."""
    edit = reason.share.edit.entry
    return reason.request.id if edit.place == TEAM and reason.request else edit.id


def _section(caller: Caller, target: Target, reason: Reason, code: Code | None) -> Section:
    """For a change it is a list in Markdown's form, which can be pasted into a pull request."""
    share, texts, key = reason.share, described(target, reason), entry_to_read(reason)
    if not (headings.is_chat(caller) or isinstance(target, Change)):
        texts.append(
            f"id {key}" if caller.front is Front.TOOL else f"More: {caller.command('recall', '--read', key)}"
        )
    bullet = "• " if headings.is_chat(caller) else "- " if isinstance(target, Change) else ""
    return Section(
        heading=headings.of_exchange(caller, share.edit, code), lines=[[bullet + each] for each in texts]
    )


def _counted(lines: Counter[str]) -> str:
    files = [f"{path} ({count:,})" for path, count in lines.most_common()]
    return f"{plural(lines.total(), 'line')}, in {first_few(files)}"
