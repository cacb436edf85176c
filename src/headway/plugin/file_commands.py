"""The slash commands for the working files: undo, redo, diff and checkpoint."""

import os

from headway.commands import checkpoints, diff, file_arguments, restore
from headway.commands.caller import Preview
from headway.commands.file_arguments import Arguments
from headway.errors import HeadwayError
from headway.plugin import adapter
from headway.project.git.git_status import working_folder
from headway.project.project import Project

NAMES = ("undo", "redo", "diff", "checkpoint")


def answer(name: str, text: str, start: str, session: str) -> str:
    caller, project = adapter.caller(start, session), Project(working_folder(start, or_repository=True))

    def parsed(text: str) -> Arguments:
        given = file_arguments.for_turn(text)
        return given._replace(only=[os.path.join(start, each.removeprefix("@")) for each in given.only])

    def preview(text: str) -> Preview:
        turn, only, everything, *_ = parsed(text)
        if name == "undo":
            return restore.undo(caller, project, turn, only, everything)
        if only:
            raise HeadwayError("A redo cannot be limited to some files.")
        return restore.redo(caller, project, turn)

    if name == "checkpoint":
        return adapter.answered(checkpoints.checkpoint(caller, project, text))
    if name == "diff":
        turn, only, *_ = parsed(text)
        return adapter.answered(diff.of_turn(caller, project, turn, only))
    return adapter.run(caller, name, text, preview)
