"""What the commands for files share: the project as a caller sees it, and how they name and list things."""

from dataclasses import replace
from typing import NamedTuple

from headway.commands.caller import Caller, Front
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.checkpoints.undoing import TurnChoice
from headway.project.folder import ProjectError
from headway.project.project import Project
from headway.replies.reply import Button, File, Line, Moment, Reply, mono

PATHS_IN_CHAT = 15
OTHERS_ONLY = (
    "This session has changed no file here. To reach the turns of an earlier one, first pick it up with {}."
)


class Offer(NamedTuple):
    """A command that may follow."""

    opening: str
    label: str
    command: list[str]


def as_seen_by(caller: Caller, project: Project) -> Project:
    return project.with_access(Access(caller.owner, caller.place, caller.viewer.may_see))


def choose_turns(
    caller: Caller, project: Project, name: str | None, session: str | None = None
) -> TurnChoice:
    """A caller's own turns come first. A plain session has only its own, and those that it took over."""
    if session is not None:
        return TurnChoice(name, [_owner_beginning_with(project, session)], own_only=True)
    if caller.front is not Front.PLUGIN:
        return TurnChoice(name, [caller.owner] if caller.owner else [])
    own = caller.viewer.own
    choice = TurnChoice(name, (own and own.conversations) or (), own_only=True)
    if not project.turns(choice) and any(each.turn and each.turn.change for each in project.catalog.here()):
        raise ProjectError(OTHERS_ONLY.format(caller.command("resume")))
    return choice


def about_turn(caller: Caller, turn: Checkpoint) -> Line:
    """Which turn it is, whose, and when."""
    return [f"{turn.title(caller.request_at)}, of {whose(caller, turn)}, at ", Moment(at=turn.created_at)]


def whose(caller: Caller, turn: Checkpoint) -> str:
    """A conversation's id has colons. The start of a session's id is enough to choose it."""
    owner = str(turn.owner)
    kind = "conversation" if ":" in owner else "session"
    if owner == caller.owner:
        return f"this {kind}"
    if caller.front is Front.CHAT:
        return f"another {kind}"
    return f"{kind} {owner if ':' in owner else owner[:8]}"


def lists(caller: Caller, groups: dict[str, list[str]]) -> tuple[list[Line], File | None]:
    """Lists of paths, by their headings. Chat cuts a long one, and gets a file that names every path."""
    groups = {title: paths for title, paths in groups.items() if paths}
    whole = [
        text
        for title, paths in groups.items()
        for text in (f"  {title}:", *(f"    {each}" for each in paths))
    ]
    if caller.front is not Front.CHAT:
        return [[text] for text in whole], None
    lines: list[Line] = []
    for title, paths in groups.items():
        more = f" and {len(paths) - PATHS_IN_CHAT:,} more" if len(paths) > PATHS_IN_CHAT else ""
        lines.append([f"{title}: ", mono(", ".join(paths[:PATHS_IN_CHAT])), more])
    if all(len(paths) <= PATHS_IN_CHAT for paths in groups.values()):
        return lines, None
    text = "\n".join(each.removeprefix("  ") for each in whole)
    return [*lines, ["The attached file names them all."]], File(name="files.txt", text=text)


def with_offers(caller: Caller, reply: Reply, offers: list[Offer]) -> Reply:
    """Each offer ends the reply as a line, and as a button."""
    typed = [caller.command(*each.command) for each in offers]
    lines: list[Line] = [[each.opening, mono(text)] for each, text in zip(offers, typed, strict=True)]
    *others, last = reply.sections
    return reply.changed(
        sections=[*others, replace(last, lines=[*last.lines, *lines])],
        buttons=[Button(label=each.label, command=text) for each, text in zip(offers, typed, strict=True)],
    )


def icon(caller: Caller, sign: str) -> str:
    return f"{sign} " if caller.front is Front.CHAT else ""


def _owner_beginning_with(project: Project, start: str) -> str:
    owners = list(dict.fromkeys(str(each.owner) for each in project.catalog.here() if each.turn))
    matches = [start] if start in owners else [each for each in owners if start and each.startswith(start)]
    if len(matches) == 1:
        return matches[0]
    problem = (
        f"Several sessions begin with {start}." if matches else f"Session {start} has changed no file here."
    )
    raise ProjectError("\n  ".join([f"{problem} Choose from:", *(matches or owners)]) if owners else problem)
