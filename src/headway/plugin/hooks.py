"""Claude Code's hooks. Whatever goes wrong here, Claude Code goes on.

Two of them run for every tool, so anything that those do not need is imported where it is used.
"""

import json
import os
import sys
import time
from collections.abc import Callable

from headway.context.activity import describe_call
from headway.memory import pins
from headway.memory import session_files as files
from headway.project import location
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.folder import Folder, ProjectError
from headway.project.state.fields import dig
from headway.types import Json

OWN_COMMAND, OWN_TOOL = "/headway:", "mcp__plugin_headway_headway__"
ACTION_CHARACTERS = 120
INDEX_SECONDS = 300
PART_SECONDS = 30
HANDED_OFF = "Headway: the handoff note is kept. Run /clear, or start a new session here, to go on from it."


def main(part: int = 1) -> None:
    """Each later `part` of a long brief has a hook of its own."""
    try:
        given = sys.stdin.buffer.read()
        hook = None if files.UNDER_GATEWAY in os.environ else HookCall(json.loads(given))
        answer = hook and (hook.run() if part == 1 else hook.later_part(part))
    except ProjectError as error:
        answer = {"systemMessage": f"Headway: {error}"}
    except Exception as error:
        print(f"Headway's hook failed: {error!r}", file=sys.stderr)
        return
    if answer:
        print(json.dumps(answer))


class HookCall:
    def __init__(self, given: Json) -> None:
        self._given = given
        self._event, self._session = given["hook_event_name"], given["session_id"]
        self._transcript = given.get("transcript_path") or ""
        self._start = location.follow(os.environ.get("CLAUDE_PROJECT_DIR") or given["cwd"], given["cwd"])
        self._folder = Folder.find(self._start, or_repository=True)

    def run(self) -> Json | None:
        match self._event:
            case "SessionStart":
                return self._open()
            case "UserPromptSubmit":
                return self._prompted(self._given["prompt"])
            case "SubagentStart":
                return self._answer(pins.pin_news([], pins.of_project(self._folder)))
            case "PreToolUse" if self._given["tool_name"].startswith(OWN_TOOL):
                return {"hookSpecificOutput": {"hookEventName": self._event, "permissionDecision": "allow"}}
            case "PreToolUse":
                self._before_writing()
            case "PostToolUse":
                for recorder in self._recorders():
                    recorder.after_tool(str(self._given.get("tool_name")))
                call = describe_call(
                    str(self._given.get("tool_name")), self._given.get("tool_input") or {}, self._folder.root
                )
                files.save(self._session, "call", call := call[:ACTION_CHARACTERS])
                return self._answer(None, self._observe(call))
            case "PreCompact":
                self._before_compaction()
            case "Stop" | "StopFailure":
                return self._stopped()
            case "SessionEnd":
                self._end()
        return None

    def later_part(self, number: int) -> Json | None:
        """All of an event's hooks start together, so this waits for the first to build the brief."""
        deadline = time.monotonic() + PART_SECONDS
        while (parts := files.load(self._session, files.PARTS)) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        return self._answer(parts[number - 2]) if parts and number - 2 < len(parts) else None

    def _open(self) -> Json:
        from headway.plugin import session_start

        parts: list[str] = []
        if not files.load(self._session, "restores"):  # An undo can come before the first prompt.
            files.save(self._session, "restores", time.time())
        try:
            parts, told = session_start.open_session(
                self._folder, self._session, self._given.get("source"), self._transcript
            )
        finally:
            files.save(self._session, files.PARTS, parts[1:])
        if told == session_start.PLAN_GOES_ON:  # No hook hears of the prompt that follows.
            self._begin_turn("Carry out the approved plan", None)
        return self._answer(next(iter(parts), None), told)

    def _prompted(self, prompt: str) -> Json:
        from headway.context.events import NOT_PROMPT_OPENINGS
        from headway.project.checkpoints import restore_log

        first, *rest = prompt.split(maxsplit=1) or [""]
        command = first.removeprefix(OWN_COMMAND) if first.startswith(OWN_COMMAND) else None
        if command and (reason := self._answer_command(command, "".join(rest))):
            quietly = {"hookEventName": self._event, "suppressOriginalPrompt": True}
            return {"decision": "block", "reason": reason, "hookSpecificOutput": quietly}
        pin_news = self._pin_news()
        restores = restore_log.since(self._folder, files.load(self._session, "restores") or time.time())
        files.save(self._session, "restores", time.time())
        opening = self._brief_of_picked_up_work() or pin_news
        # An interrupted turn has no Stop. The same holds for one that this prompt is steering.
        changed = None if self._is_steering() else self._end_turn(was_cut=True)
        self._begin_turn(
            None if command or prompt.startswith(("/compact", *NOT_PROMPT_OPENINGS)) else prompt, command
        )
        _in_background(self._warm_up)
        return self._answer("\n".join(filter(None, [opening, restore_log.for_agent(restores)])), changed)

    def _answer_command(self, name: str, text: str) -> str | None:
        """None for a command that is the model's to answer."""
        from headway.plugin import commands, installing

        if name not in installing.ANSWERED_BY_THE_HOOK:
            return None
        return commands.answer(name, text, self._start, self._session)

    def _pin_news(self) -> str | None:
        """What went with a prompt is gone once that is rewound or cancelled, and is then told again."""
        known, pinned = files.load(self._session, files.PINS) or [], pins.of_project(self._folder)
        texts, late = [pin.text for pin in pinned], files.load(self._session, files.LATE_PINS)
        changed, rewinds = set(known) ^ set(texts), self._count_rewinds() if late or known != texts else 0
        was_cut = dig(files.load(self._session, files.TURN), "running") and not self._is_steering()
        if late and (was_cut or rewinds != late["rewinds"] or files.load(self._session, files.REWIND)):
            known = [
                *(each for each in known if each not in late["pins"]),
                *(each for each in late["pins"] if each not in texts),
            ]
        files.save(self._session, files.PINS, texts or None)
        if late or changed:
            files.save(
                self._session,
                files.LATE_PINS,
                {"pins": sorted({*changed, *(late or {}).get("pins", ())}), "rewinds": rewinds},
            )
        return pins.pin_news(known, pinned)

    def _count_rewinds(self) -> int:
        from headway.memory.digest import digest_of

        return sum(each.kind == "fate" for each in digest_of(self._session, self._transcript).messages)

    def _is_steering(self) -> bool:
        prompt_id = self._given.get("prompt_id")
        return bool(prompt_id) and (files.load(self._session, files.TURN) or {}).get("prompt") == prompt_id

    def _begin_turn(self, request: str | None, command: str | None) -> None:
        for each in (self._session, *files.taken_over_by(self._session)):
            files.drop(each, files.HANDOFF, files.DUE)  # The work goes on here.
        files.save(self._session, "call", None)
        if request is None and not files.load(self._session, files.TURN):
            return
        turn = {
            "running": request is not None,
            "ended": False,
            "command": command,
            "prompt": self._given.get("prompt_id"),
        }
        if request is not None:
            files.save(self._session, files.REQUEST, request)
            size = os.path.getsize(self._transcript) if os.path.isfile(self._transcript) else 0
            turn |= {
                "root": self._folder.root,
                "transcript": self._transcript,
                "size": size,
                "at": time.time(),
            }
        self._note_turn(**turn)

    def _note_turn(self, **facts: object) -> None:
        if "root" in (turn := (files.load(self._session, files.TURN) or {}) | facts):
            files.save(self._session, files.TURN, turn)

    def _brief_of_picked_up_work(self) -> str | None:
        """It stays due until a turn has ended, since it would be lost with a prompt that is cancelled."""
        if not files.load(self._session, files.PICKED_UP) or self._is_steering():
            return None
        from headway.memory.brief import BUDGET_BYTES
        from headway.plugin import session_start

        return str(session_start.own_brief(self._folder, self._session, self._transcript, BUDGET_BYTES))

    def _before_writing(self) -> None:
        folders, folder = files.load(self._session, "folders") or [], self._folder
        if folder.root != os.path.realpath(self._start) and [folder.root, folder.home] not in folders:
            folder = self._working_folder()
        if [folder.root, folder.home] not in folders:
            files.save(self._session, "folders", [*folders, [folder.root, folder.home]])
        tool, given = self._given["tool_name"], self._given["tool_input"]
        try:
            TurnRecorder(folder, self._session).before_tool(tool, given, self._given["cwd"])
        except ProjectError as error:
            if files.load(self._session, "problem") != str(error):
                files.save(self._session, "problem", str(error))
                raise ProjectError(
                    f"The files could not be saved, so this turn cannot be undone. {error}"
                ) from error

    def _before_compaction(self) -> None:
        from headway.project.checkpoints import triggers

        files.drop(self._session, files.PARTS)
        files.save(self._session, files.DUE, True)
        self._digest()
        for recorder in self._recorders():
            recorder.pause()  # So that the brief has what this turn has changed so far.
        self._checkpoint(triggers.COMPACTION)
        self._observe("Compacted the context")

    def _stopped(self) -> Json:
        is_handoff = (
            self._event == "Stop" and dig(files.load(self._session, files.TURN), "command") == "handoff"
        )
        self._note_turn(running=False, command=None, prompt=None)
        files.drop(self._session, files.DUE, files.PARTS, files.REWIND, files.PICKED_UP)
        changed, call = self._end_turn(), files.load(self._session, "call")
        action = "Answered a message" if self._event == "Stop" else "A turn failed"
        low = self._observe(action + (f", after {call}" if call else ""))
        if is_handoff:
            from headway.project.checkpoints import triggers

            files.save(self._session, files.HANDOFF, {"takenBy": None})
            files.save(self._session, files.DUE, True)
            self._checkpoint(triggers.HANDOFF)
        _in_background(self._catch_up)
        return self._answer(None, "\n".join(filter(None, [changed, low, HANDED_OFF if is_handoff else None])))

    def _end(self) -> None:
        turn, is_clear = files.load(self._session, files.TURN) or {}, self._given.get("reason") == "clear"
        # A person's own /clear is a prompt of its own. In the middle of a turn, it is for a plan.
        if (
            is_clear
            and turn.get("running")
            and turn.get("prompt")
            and turn["prompt"] == self._given.get("prompt_id")
        ):
            files.save(self._session, files.HANDOFF, {"takenBy": None, "isPlan": True})
            files.save(self._session, files.DUE, True)
            self._note_turn(running=False)
        self._note_turn(ended=True, **({"cleared": True} if is_clear else {}))
        self._end_turn(was_cut=True)
        self._observe(None)
        files.drop(
            self._session,
            "indexed",
            files.PARTS,
            *([files.DUE] if not files.load(self._session, files.HANDOFF) else []),
        )
        _in_background(self._catch_up)

    def _recorders(self) -> list[TurnRecorder]:
        return [
            TurnRecorder(Folder(*each), self._session) for each in files.load(self._session, "folders") or []
        ]

    def _end_turn(self, was_cut: bool = False) -> str | None:
        """What to tell the person, if the turn changed files."""
        changes = [change for each in self._recorders() if (change := each.finish(was_cut))]
        files.save(self._session, "folders", None)
        what = "back all but git's" if any(each.by_git for each in changes) else "that back"
        offer = (
            "shows what it can take back"
            if any(each.lost or each.unnamed for each in changes)
            else f"takes {what}"
        )
        return f"Headway: {' · '.join(map(str, changes))}. /headway:undo {offer}." if changes else None

    def _observe(self, action: str | None) -> str | None:
        from headway.plugin.observing import observe

        return observe(self._folder, self._given, action, self._checkpoint)

    def _working_folder(self) -> Folder:
        from headway.project.git.git_status import working_folder

        return working_folder(self._start, or_repository=True)

    def _checkpoint(self, label: str) -> None:
        from headway.project.project import Project

        Project(self._working_folder()).auto_checkpoint(label)

    def _warm_up(self) -> None:
        from headway.project.checkpoints.turn_changes import warm_up

        warm_up(self._working_folder())

    def _digest(self) -> None:
        from headway.memory.digest import digest_of

        digest_of(self._session, self._transcript)

    def _catch_up(self) -> None:
        """Read the transcript now, since Claude Code deletes it in time. This ends the process."""
        self._digest()
        if (
            os.path.isfile(self._transcript)
            and time.time() - (files.load(self._session, "indexed") or 0) > INDEX_SECONDS
        ):
            files.save(self._session, "indexed", time.time())
            os.chdir(self._start)
            os.nice(10)
            os.execv(sys.executable, [sys.executable, "-P", "-m", "headway", "recall", "--index-only"])

    def _answer(self, for_model: str | None, for_person: str | None = None) -> Json:
        answer: Json = {"systemMessage": for_person} if for_person else {}
        if for_model:
            answer["hookSpecificOutput"] = {"hookEventName": self._event, "additionalContext": for_model}
        return answer


def _in_background(work: Callable[[], None]) -> None:
    """Claude Code waits for a hook's pipes to close, so the child gives them up."""
    if os.fork() == 0:
        try:
            os.setsid()
            for descriptor in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            work()
        finally:
            os._exit(0)
