"""Claude Code's hooks. Whatever goes wrong here, Claude Code goes on."""

import json
import os
import sys
import time
from collections.abc import Callable

from headway.context.events import NOT_PROMPT_OPENINGS
from headway.context.meter import Meter
from headway.context.reading import Reading, read
from headway.context.transcript import measure_tail, rows
from headway.plugin import memo, windows
from headway.project import location, news, pins, triggers
from headway.project.folder import Folder, Json, ProjectError
from headway.project.recovery import estimate, record_session
from headway.project.state import dig
from headway.project.turns import TurnRecorder

UNDER_GATEWAY = "HEADWAY_RUN"  # The gateway does all of this itself.
PIN_COMMAND = "/headway:pin"


def main() -> None:
    try:
        given = sys.stdin.buffer.read()
        answer = None if UNDER_GATEWAY in os.environ else Hook(json.loads(given)).run()
    except ProjectError as error:
        answer = {"systemMessage": f"Headway: {error}"}
    except Exception as error:
        print(f"Headway's hook failed: {error!r}", file=sys.stderr)
        return
    if answer:
        print(json.dumps(answer))


class Hook:
    def __init__(self, given: Json) -> None:
        self._given = given
        self._event, self._session = given["hook_event_name"], given["session_id"]
        self._transcript = given.get("transcript_path") or ""
        self._start = location.follow(os.environ.get("CLAUDE_PROJECT_DIR") or given["cwd"], given["cwd"])
        self._folder = Folder.find(self._start, or_repository=True)

    def run(self) -> Json | None:
        match self._event:
            case "SessionStart":
                from headway.plugin.opening import open_session

                return self._answer(
                    *open_session(self._folder, self._session, self._given.get("source"), self._transcript)
                )
            case "UserPromptSubmit":
                return self._prompted(self._given["prompt"])
            case "PreToolUse":
                return self._before_writing()
            case "PreCompact":
                self._checkpoint(triggers.COMPACTION)
                self._observe("Compacted the context")
            case "PostToolUse":
                return self._observe(f"Used {self._given.get('tool_name')}")
            case "Stop" | "StopFailure":
                changed = self._end_turn()
                return self._observe(
                    "Answered a message" if self._event == "Stop" else "A turn failed", changed
                )
            case "SessionEnd":
                self._end_turn(was_cut=True)
                self._observe(None)
        return None

    def _prompted(self, prompt: str) -> Json | None:
        """`/headway:pin` is done here, so that its text passes through no model and no shell."""
        if prompt.split(maxsplit=1)[:1] == [PIN_COMMAND]:
            pins.pin(self._folder, prompt.removeprefix(PIN_COMMAND))
        elif not prompt.startswith(("/headway:", "/compact", *NOT_PROMPT_OPENINGS)):
            memo.remember(self._session, "request", prompt)
        known, pinned = memo.recall(self._session, "pins") or [], pins.project_pins(self._folder)
        memo.remember(self._session, "pins", pinned or None)
        changed = self._end_turn(was_cut=True)  # An interrupted turn has no Stop.
        restores = news.since(self._folder, memo.recall(self._session, "restores") or time.time())
        memo.remember(self._session, "restores", time.time())
        self._in_background(_warm_up)
        for_model = filter(None, [pins.pin_news(known, pinned), news.for_agent(restores)])
        return self._answer("\n".join(for_model), changed)

    def _before_writing(self) -> Json | None:
        folders, folder = memo.recall(self._session, "folders") or [], self._folder
        if folder.root != os.path.realpath(self._start) and [folder.root, folder.home] not in folders:
            from headway.project.git_status import working_folder

            folder = working_folder(self._start, or_repository=True)
        if [folder.root, folder.home] not in folders:
            memo.remember(self._session, "folders", [*folders, [folder.root, folder.home]])
        try:
            TurnRecorder(folder, self._session).before_tool(
                self._given["tool_name"],
                self._given["tool_input"],
                memo.recall(self._session, "request") or "",
            )
        except ProjectError as error:
            if memo.recall(self._session, "problem") != str(error):
                memo.remember(self._session, "problem", str(error))
                raise ProjectError(
                    f"The files could not be saved, so this turn cannot be undone. {error}"
                ) from error
        return None

    def _end_turn(self, was_cut: bool = False) -> str | None:
        """What to tell the person, if the turn changed files."""
        folders = [Folder(*each) for each in memo.recall(self._session, "folders") or []]
        changes = [
            change for each in folders if (change := TurnRecorder(each, self._session).finish(was_cut))
        ]
        memo.remember(self._session, "folders", None)
        return (
            f"Headway: {' · '.join(map(str, changes))}. `headway undo` takes that back." if changes else None
        )

    def _in_background(self, work: Callable[[str], None]) -> None:
        """Claude Code waits for a hook's pipes to close, so the child gives them up."""
        if os.fork() == 0:
            try:
                os.setsid()
                for descriptor in range(3):
                    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
                work(self._start)
            finally:
                os._exit(0)

    def _observe(self, action: str | None, told: str | None = None) -> Json | None:
        reading, notice = self._reading(), None
        is_low = bool(reading and reading.is_low)
        if reading and is_low and not memo.recall(self._session, "low"):
            record_session(self._folder, self._session, reading)
            memo.remember(self._session, "low", True)
            self._checkpoint(triggers.LOW_CONTEXT)
            notice = f"Headway: {reading.percent_remaining}% of the context remains. A checkpoint is saved."
        elif not is_low:
            memo.remember(self._session, "low", None)
        record_session(
            self._folder, self._session, reading, action=action, active=self._event != "SessionEnd"
        )
        return self._answer(None, "\n".join(filter(None, [told, notice])))

    def _reading(self) -> Reading | None:
        if not os.path.isfile(self._transcript):
            return None
        size = dig(self._given, "context_window", "context_window_size")
        window = windows.expected(self._session, str(self._given.get("model")), size)
        if size:  # Only some events carry it.
            memo.remember(self._session, windows.TOPIC, {"size": size, "window": window})
        if reading := read(measure_tail(self._transcript, Meter(model_window=window))):
            return reading
        with open(self._transcript, "rb") as file:
            return estimate(sum(len(str(dig(row, "message", "content") or "")) for row in rows(file)))

    def _checkpoint(self, label: str) -> None:
        from headway.project.git_status import working_folder
        from headway.project.project import Project

        Project(working_folder(self._start, or_repository=True)).auto_checkpoint(label)

    def _answer(self, for_model: str | None, for_person: str | None) -> Json:
        answer: Json = {"systemMessage": for_person} if for_person else {}
        if for_model:
            answer["hookSpecificOutput"] = {"hookEventName": self._event, "additionalContext": for_model}
        return answer


def _warm_up(start: str) -> None:
    from headway.project.git_status import working_folder
    from headway.project.turn_changes import warm_up

    warm_up(working_folder(start, or_repository=True))
