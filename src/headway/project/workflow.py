"""Chunks, errors and phases: the steps that keep the state consistent."""

from headway.project.folder import ProjectError, timestamp
from headway.project.project import Project
from headway.project.state import error_files, fields
from headway.project.state.error_files import ACTIVE, RESOLVED
from headway.types import Json

SEVERITIES = ("critical", "major", "minor")
FROM_TEST = "chunk test"


class NoGo(ProjectError):
    pass


class Workflow:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._folder = project.folder

    def start_chunk(self, name: str, file: str | None = None, force: bool = False) -> None:
        def decide(state: Json) -> tuple[Json, str]:
            current = fields.current_chunk(state)
            if current not in (None, name) and not force:
                raise ProjectError(f"The chunk {current} is in progress. Finish it first, or use --force.")
            chunk = {"file": file, "method": _required(name), "status": "in_progress"}
            return {"currentChunk": chunk}, f"Started the chunk {name}"

        self._project.change(decide)

    def finish_chunk(self, name: str, tests_passed: bool) -> None:
        """A green test run also resolves the errors that this chunk's red runs recorded."""

        def decide(state: Json) -> tuple[Json, str]:
            if fields.current_chunk(state) != name:
                raise ProjectError(f"The chunk {name} is no longer the one in progress.")
            done = [*fields.listed(state.get("completedChunks")), name]
            updates: Json = {"currentChunk": None, "completedChunks": done}
            before = self.errors()
            for file, error in error_files.read(self._folder, ACTIVE).items():
                if tests_passed and (error.get("chunk"), error.get("source")) == (name, FROM_TEST):
                    error_files.resolve(self._folder, file, error)
                    updates |= self._error_totals(state, before)
            return updates, f"Completed the chunk {name}"

        self._project.change(decide)

    def add_error(self, message: str, severity: str, blocking: bool, **details: object) -> Json:
        error: Json = {}

        def decide(state: Json) -> tuple[Json, str]:
            names = [*error_files.read(self._folder, ACTIVE), *self._folder.list(RESOLVED)]
            stems = (name.removesuffix(".json") for name in names)
            number = max((int(stem) for stem in stems if stem.isdecimal()), default=0) + 1
            error.update(id=f"{number:03}", message=_required(message), severity=severity, blocking=blocking)
            error.update({"chunk": fields.current_chunk(state), "file": None, "line": None} | details)
            error.update(fields.without_secrets(error), created=timestamp())
            before = self.errors()
            self._folder.write(f"{ACTIVE}/{error['id']}.json", error)
            return self._error_totals(state, before), f"Recorded error {error['id']}"

        self._project.change(decide)
        return error

    def resolve_error(self, wanted: str) -> None:
        def decide(state: Json) -> tuple[Json, str]:
            active = error_files.read(self._folder, ACTIVE)
            for file, error in active.items():
                if wanted.lstrip("0") in (
                    str(error["id"]).lstrip("0"),
                    file.removesuffix(".json").lstrip("0"),
                ):
                    error_files.resolve(self._folder, file, error)
                    return self._error_totals(state, list(active.values())), f"Resolved error {error['id']}"
            known = ", ".join(str(error["id"]) for error in active.values()) or "none"
            raise ProjectError(f"There is no active error {wanted}. Active: {known}.")

        self._project.change(decide)

    def errors(self, resolved: bool = False) -> list[Json]:
        """The most urgent first."""

        def urgency(error: Json) -> tuple[bool, int]:
            severity = error.get("severity")
            return not error.get("blocking"), SEVERITIES.index(severity) if severity in SEVERITIES else 1

        return sorted(error_files.read(self._folder, RESOLVED if resolved else ACTIVE).values(), key=urgency)

    def add_item(self, text: str) -> Json:
        def decide(state: Json) -> tuple[Json, str]:
            items = [*fields.checklist(state), {"text": _required(text), "done": False}]
            return _with_checklist(state, items), f"Added to the checklist: {text}"

        return self._project.change(decide)

    def tick_item(self, number: int, done: bool = True) -> Json:
        def decide(state: Json) -> tuple[Json, str]:
            items = fields.checklist(state)
            if not 1 <= number <= len(items):
                raise ProjectError(f"There is no item {number}. `headway phase show` lists the checklist.")
            items[number - 1] = {**items[number - 1], "done": done}
            return _with_checklist(state, items), f"{'Ticked' if done else 'Reopened'} item {number}"

        return self._project.change(decide)

    def obstacles(self, state: Json) -> list[str]:
        """What stops the move to the next phase."""
        found = [
            f"blocking error {each['id']}: {each.get('message')}"
            for each in self.errors()
            if each.get("blocking")
        ]
        if fields.is_blocked(state) and not found:
            found.append("the state records a blocking error")
        return found + [
            f"open item: {item['text']}" for item in fields.checklist(state) if not item.get("done")
        ]

    def next_phase(self, force: bool = False) -> Json:
        def decide(state: Json) -> tuple[Json, str]:
            number = _phase(state)
            if number == len(fields.PHASES):
                raise ProjectError(f"{fields.PHASES[-1]} is the last phase.")
            if not force and (obstacles := self.obstacles(state)):
                raise NoGo("\n  ".join(["No-go. Settle these, or use --force:", *obstacles]))
            return fields.entering_phase(state, number + 1), f"Moved to phase {number + 1}"

        try:
            return self._project.change(decide)
        except NoGo:
            self._project.auto_checkpoint(f"phase-{_phase(self._project.read() or {})}-no-go")
            raise

    def _error_totals(self, state: Json, before: list[Json]) -> Json:
        """A count that somebody set by hand, above the errors that had files `before`, is kept."""
        errors, by_hand = self.errors(), max(fields.active_errors(state) - len(before), 0)
        is_blocked_by_hand = fields.is_blocked(state) and not any(each.get("blocking") for each in before)
        is_blocked = is_blocked_by_hand or any(each.get("blocking") for each in errors)
        return {"errors": {"active": by_hand + len(errors), "blocking": is_blocked}}


def _phase(state: Json) -> int:
    if (number := fields.phase_number(state)) is None:
        raise ProjectError("The state names no phase. Set `phase.current` with `headway state update`.")
    return number


def _with_checklist(state: Json, items: list[Json]) -> Json:
    return {"checklists": {str(_phase(state)): items}}


def _required(text: str) -> str:
    if not text.strip():
        raise ProjectError("The text is empty.")
    return text
