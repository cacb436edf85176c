"""The copies of some text in a project's own files: pins, errors, checkpoints' labels and the last action."""

from collections.abc import Callable, Iterator
from functools import partial

from headway.memory.access import Viewer
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.catalog import Catalog
from headway.project.folder import Folder
from headway.project.state import error_files, fields, pin_file
from headway.store.phrases import Copy, Matches, Phrase, blanked

ERROR_TEXTS = {"message", "output", "command", "file"}
ONLY_AN_APPROVER = "which only an approver may remove."
ACTIONS = {"lastAction", "recoveryInstructions"}


def copies(viewer: Viewer, phrase: Phrase, may_change_the_project: bool) -> Iterator[Copy]:
    folder, is_in = Folder.find(viewer.folder, or_repository=True), phrase.is_whole_in

    def shared(description: str, erase: Callable[[], object], text: str) -> Copy:
        refused = Copy(f"{description}, {ONLY_AN_APPROVER}")
        return Copy(description, erase, text=text) if may_change_the_project else refused

    unpin = partial(pin_file.change, folder, lambda stored: pin_file.without_pins(stored, is_in))
    for text in filter(is_in, pin_file.project_pins(folder)):
        yield shared("A pin of the project", unpin, text)
    for name in _files_in(folder, error_files.ACTIVE, error_files.RESOLVED):
        if blanked(error := folder.read_or_empty(name), is_in, ERROR_TEXTS) != error:
            yield shared(
                "The text in an error's record", partial(_blank, folder, [name], is_in, ERROR_TEXTS), name
            )
    if blanked(state := folder.read_or_empty(fields.FILE), is_in) != state:
        yield Copy(f"{folder.path(fields.FILE)}, which is the project's own, and its checkpoints.")
    catalog = Catalog(folder, Access(may_see=viewer.may_see))
    for checkpoint in catalog.labelled() if folder.store.exists() else ():
        if phrase.is_in(label := checkpoint.label or ""):
            yield Copy("A checkpoint's label", partial(catalog.erase_label, checkpoint), text=label)
    if folder.store.exists() and may_change_the_project:
        yield Copy("Checkpoints' pins", partial(catalog.erase_pins, is_in), is_notable=False)
        without = partial(blanked, matches=is_in, keys=ERROR_TEXTS)
        yield Copy("Checkpoints' errors", partial(catalog.erase_from_errors, without), is_notable=False)
    if folder.exists():
        names = _files_in(folder, "session", "local/session")
        yield Copy("The last action", partial(_blank, folder, names, phrase.is_in, ACTIONS), is_notable=False)


def _files_in(folder: Folder, *directories: str) -> list[str]:
    return [f"{each}/{name}" for each in directories for name in folder.list(each)]


def _blank(folder: Folder, names: list[str], is_in: Matches, keys: set[str]) -> None:
    with folder.lock("state"):
        for name in names:
            if (kept := blanked(stored := folder.read_or_empty(name), is_in, keys)) != stored:
                folder.write(name, kept)
