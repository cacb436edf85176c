"""Taking a checkpoint, and listing them."""

from itertools import islice

from headway.commands.caller import Caller, Front
from headway.commands.file_replies import Offer, as_seen_by, icon, lists, with_offers
from headway.project.checkpoints.previews import with_reasons
from headway.project.project import Project
from headway.replies.reply import Line, Moment, Reply, Section, mono, say, say_lines

LISTED_IN_CHAT = 15


def checkpoint(caller: Caller, project: Project, label: str | None = None) -> Reply:
    saved = as_seen_by(caller, project).checkpoint(label)
    left_out, file = lists(caller, {"Left out": with_reasons(saved.left_out)})
    named: Line = [mono(saved.label), " "] if saved.label else []
    lines: list[Line] = [
        [f"{icon(caller, '💾')}Checkpoint ", *named, f"saved, with {saved.contents}."],
        *left_out,
    ]
    with_files = ["--files"] if saved.files and caller.front is not Front.CHAT else []
    way_back = Offer("To come back to it: ", "Come back to it", ["restore", saved.name, *with_files])
    return with_offers(caller, say_lines(*lines, file=file, data=saved.to_json()), [way_back])


def checkpoints(caller: Caller, project: Project) -> Reply:
    """Chat gets the latest, without those of turns. The shell gets them all, the oldest first."""
    visible = as_seen_by(caller, project).catalog.visible()
    is_chat = caller.front is Front.CHAT
    found = (
        list(islice((each for each in visible if not each.turn), LISTED_IN_CHAT))
        if is_chat
        else list(visible)[::-1]
    )
    if not found:
        return say(
            "There are no checkpoints yet. ", mono(caller.command("checkpoint")), " takes one.", data=[]
        )
    data = [each.to_json(caller.request_at) for each in found]
    lines: list[Line] = []
    for each, facts in zip(found, data, strict=True):
        title, when = facts["title"] if each.label else "", Moment(at=each.created_at)
        if is_chat:
            lines.append(
                [
                    f"{title or 'no label'}{'' if each.files else ' (state only)'} · ",
                    when,
                    " · ",
                    mono(each.name),
                ]
            )
        else:
            kind = f"{'auto' if each.automatic else 'manual':<6}  {'files' if each.files else 'state'}"
            lines.append([f"{each.name:<28}  ", when, f"  {kind}  {title}".rstrip()])
    if not is_chat:
        return say_lines(*lines, data=data)
    footer = "!restore NAME brings one back. Those of single turns are for !undo, and are not listed."
    return Reply(
        icon="💾", title="Latest checkpoints", sections=[Section(lines=lines)], footer=footer, data=data
    )
