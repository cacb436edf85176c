"""The copies of some text in a project's own files: pins, errors, checkpoints' labels and the last action."""

from collections.abc import Callable, Iterator
from functools import partial

from headway.memory.access import Viewer
from headway.project.checkpoints import restore_log
from headway.project.checkpoints.catalog import Catalog
from headway.project.folder import Folder
from headway.project.state import error_files, fields, pin_file
from headway.store.phrases import Copy, Matches, Phrase, blanked, pruned

ERROR_TEXTS = {"message", "output", "command"}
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
    if folder.store.exists():
        yield Copy(
            "A checkpoint's name",
            partial(_erase_from_checkpoints, folder, phrase.is_in, may_change_the_project),
            is_notable=False,
        )
    if folder.exists():
        names = _files_in(folder, "session", "local/session")
        yield Copy("The last action", partial(_blank, folder, names, phrase.is_in, ACTIONS), is_notable=False)


def _erase_from_checkpoints(folder: Folder, is_in: Matches, unpins: bool) -> None:
    with folder.store.lock("history"):
        catalog = Catalog(folder)
        for checkpoint in catalog.all():
            details = checkpoint.details
            changed: dict[str, object] = {
                key: "" for key in ("request", "label", "restoreLabel") if is_in(details.get(key) or "")
            }
            for key in ("pins", "laterPins") if unpins else ():
                if (saved := details.get(key)) and (kept := pruned(saved, is_in)) != saved:
                    changed[key] = kept
            if changed:
                catalog.amend(checkpoint, **changed)
        log = folder.store.read_or_empty(restore_log.FILE)
        if (kept := blanked(log, is_in, {"headline"})) != log:
            folder.store.write(restore_log.FILE, kept)


def _files_in(folder: Folder, *directories: str) -> list[str]:
    return [f"{each}/{name}" for each in directories for name in folder.list(each)]


def _blank(folder: Folder, names: list[str], is_in: Matches, keys: set[str]) -> None:
    with folder.lock("state"):
        for name in names:
            if (kept := blanked(stored := folder.read_or_empty(name), is_in, keys)) != stored:
                folder.write(name, kept)
