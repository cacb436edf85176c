"""Who said what, read from Claude Code's rows. The brief, the index and the page all use this one reader.

It reads a transcript's rows and a live process's frames alike. A stream does not repeat the prompts that it
was sent, so whoever sends them makes those entries, and calls `branches.begin`.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from headway import redaction
from headway.context import Row, edits, task_list
from headway.context.branches import Branches
from headway.context.edits import Change, Edit
from headway.context.entries import (
    ARROW,
    ASSISTANT,
    DECISION,
    FOR_EVER,
    GOAL,
    LOCAL,
    NEXT_STEP,
    SYSTEM,
    USER,
    ExchangeStatus,
    HistoryEntry,
    Kind,
)
from headway.context.events import (
    NOT_PROMPT_FLAGS,
    NOT_PROMPT_OPENINGS,
    OF_A_COMMAND,
    TITLE_ROWS,
    _text,
    _time,
)
from headway.context.injected import without_injected
from headway.context.task_list import TASK_TOOLS, Task

# What the gateway itself writes into a prompt. Stored transcripts hold these words, so none may be removed.
GATEWAY_OPENINGS = ("[Attached file, saved as ", "[The attached file ")
# Prompts that are no person's request, and the kind of what the agent answers to each.
OWN_REQUESTS = {
    "This work now passes to a fresh session.": Kind.HANDOFF,
    "You are taking over this work from an earlier session.": Kind.SUMMARY,
    "<command-message>headway:handoff<": Kind.HANDOFF,
}
SPEAKER = re.compile(r"\[(.+) \((\S+)\) writes\]\n")
SUMMARY_OPENING = "This session is being continued from a previous conversation"
REFUSAL = re.compile(
    r"(?:The user refused this\.|The user doesn't want to proceed with this tool use\..*?the user said:)(.+)",
    re.DOTALL,
)
# "Chat about this" on a question is worded as a refusal, with a reason that Claude Code wrote.
NO_REASON = "The user wants to clarify these questions."
RECALL_TOOL = re.compile(r"mcp__(?:plugin_headway_)?headway__(?:recall\w*|why)")
NOTE_TOOL = re.compile(r"mcp__(?:plugin_headway_)?headway__note")
RECALL_COMMAND = re.compile(
    r"(?:^|[;&|(`{]|\b(?:do|then|else)\b)\s*(?:\w+=\S* |timeout \S+ |xargs (?:-\S+ )*|time |\S+ (?:-m|run) )*"
    r"(?:\S*/)?headway +(?:recall|forget|why|log|brief|sync)\b",
    re.M,
)
# A script can run Headway where no command line shows it. Its output has these headings, or these keys.
RECALL_OUTPUT = re.compile(r' UTC · [^\n]{1,200} · session \w+|"outcome": "\w+",\s+"cause": ')
UNREAD = ""  # In place of a tool's name: this call is recall's own, and so is its result.
SHELL_MODE = "!"  # In place of a call's id, which shell mode does not have.
ANSWERING = "?"  # In place of a call's id: the agent is answering one of OWN_REQUESTS.
OPEN_CALLS = 200
BLOCKED_OPENING = "Operation stopped by hook:"
# After an approved plan, Claude Code can clear the context and begin a new session with this.
PLAN_OPENING = "Implement the following plan:"
AFTER_THE_PLAN = "If you need specific details from before exiting plan mode"
PLAN_TOOL, PROPOSED_A_PLAN = "ExitPlanMode", "[It proposed a plan.]"
STOPPED = "A person stopped it."
# Programs on the SDK, Headway's gateway among them, may speak for anybody. All else is the user's own.
PROGRAMS = ("sdk-py", "sdk-ts")
PLANNED_IN = re.compile(r"read the full transcript at: .*?([\w-]+)\.jsonl")
# These run locally, and then set the agent to work on their text.
STARTING_WORK = ("/goal", "/plan")
ENDING_A_GOAL = ("clear", "stop", "off", "reset", "none", "cancel")

Found = tuple[Kind, str, str]  # With the speaker and the text.


class OpenCall(NamedTuple):
    """A call that changes files or tasks. That counts once its result shows that it worked."""

    row: str
    tool: str
    changes: list[Change]
    tasks: list[Task]
    edits: list[str]  # In place of `changes`, after `to_json`, which must not keep a file's text.


class Reader:
    def __init__(
        self, stored: dict[str, Any] | None = None, hide: Callable[[str], str] = redaction.hide
    ) -> None:
        """To go on where another reader stopped, pass its `to_json()`. `hide` is for the lines of edits."""
        stored = stored or {}
        self.branches = Branches(stored.get("branches"))
        self.folders: list[str] = stored.get("folders", [])  # Where the session has run.
        self._hide = hide
        self._calls: dict[str, str] = stored.get("calls", {})  # The tools that owe a result, by id.
        self._open = {
            key: OpenCall(row, tool, [], [Task(*each) for each in tasks], made)
            for key, (row, tool, tasks, made) in stored.get("open", {}).items()
        }
        self._waits_on_a_plan: bool = stored.get("plan", False)
        self._has_replied: bool = stored.get("replied", False)
        self._latest: tuple[float, str] = stored.get("latest", (0, LOCAL))  # The last row's time and place.

    def to_json(self) -> dict[str, Any]:
        return {
            "branches": self.branches.to_json(),
            "calls": self._calls,
            "open": {
                key: (
                    call.row,
                    call.tool,
                    [task._replace(subject=self._hide(task.subject)) for task in call.tasks],
                    self._edits_of(call, None),
                )
                for key, call in self._open.items()
            },
            "folders": self.folders,
            "latest": self._latest,
            "plan": self._waits_on_a_plan,
            "replied": self._has_replied,
        }

    def read(self, row: Row, now: float = 0) -> list[HistoryEntry]:
        """`now` stands in for a time that the row lacks."""
        if not (key := _text(row, "uuid")):
            return self._title(row, now)
        if (folder := _text(row, "cwd")) and folder not in self.folders:
            self.folders.append(folder)
        match row:
            case {"type": "assistant", "message": {"content": content} as message}:
                if row.get("isApiErrorMessage") and not _is_subagent(row):
                    found = [(Kind.INTERRUPTION, SYSTEM, " ".join(_texts(content)))]
                else:
                    is_made_up = row.get("isApiErrorMessage") or message.get("model") == "<synthetic>"
                    found = [] if is_made_up else list(self._from_agent(content, row))
            case {"type": "user", "message": {"content": content}}:
                found = list(self._from_user(content, row))
            case {"type": "attachment", "attachment": {"type": "queued_command"} as queued}:
                found = list(self._written(queued.get("prompt"), row | queued, Kind.STEERING))
                if queued.get("hostsOwnTurn"):  # The gateway knows it by the id that it sent it with.
                    key = _text(queued, "source_uuid") or key
            case {"type": "progress", "data": {"message": {"type": "assistant" | "user"} as inner}}:
                # Earlier versions keep a subagent's work only here.
                about = {
                    name: row.get(name)
                    for name in ("sessionId", "gitBranch", "entrypoint", "timestamp", "cwd")
                }
                return self.read(about | inner | {"isSidechain": True}, now)
            case _:
                found = []
        statuses = [] if _is_subagent(row) else self._follow_the_tree(key, row, found)
        if not (found or statuses or self._open):
            return []
        session = _text(row, "sessionId") or _text(row, "session_id") or ""
        place, branch = "" if row.get("entrypoint") in PROGRAMS else LOCAL, _text(row, "gitBranch") or None
        blank = HistoryEntry(
            key,
            session,
            _time(row) or now,
            SYSTEM,
            Kind.STATUS,
            "",
            None,
            None,
            self.branches.current,
            place,
            branch,
        )
        self._latest = blank.at, place
        entries: dict[Kind, HistoryEntry] = {}
        for kind, speaker, text in found:
            entry = _with_author(blank._replace(speaker=speaker, kind=kind, text=text))
            if earlier := entries.get(kind):
                entries[kind] = earlier._replace(text=f"{earlier.text}\n{entry.text}")
            elif entry.text.strip():
                entries[kind] = entry
        return [
            *(blank._replace(id=f"{key}/{each}", text=status, exchange=each) for each, status in statuses),
            *entries.values(),
            *self._finished_calls(row, blank),
        ]

    def _follow_the_tree(self, key: str, row: Row, found: list[Found]) -> list[tuple[str, ExchangeStatus]]:
        """Parallel tool calls fork the tree too, so only what a person sets off can be a rewind."""
        if self.branches.knows(key):  # A resumed session can write earlier rows again.
            return []
        kinds, statuses = {kind for kind, _, _ in found}, []
        is_request = Kind.PROMPT in kinds or (Kind.PLAN in kinds and not _has_results(row))
        if parent := _text(row, "parentUuid" if row.get("subtype") in OF_A_COMMAND else "logicalParentUuid"):
            statuses = self.branches.go_on_from(parent)
        elif row.get("type") == "user" and "parentUuid" in row and not _has_results(row):
            if (parent := _text(row, "parentUuid")) or is_request:
                statuses = self.branches.go_on_from(parent)
            if parent and _first_text(row).startswith(BLOCKED_OPENING) and not self._has_replied:
                statuses += [(each, ExchangeStatus.BLOCKED) for each in filter(None, [self.branches.current])]
        if is_request:
            self.branches.begin(key)
        self._has_replied = row.get("type") == "assistant" or (self._has_replied and not is_request)
        if "parentUuid" in row and kinds.isdisjoint((Kind.TOOL_CALL, Kind.TOOL_OUTPUT)):
            self.branches.add(key)
        return statuses

    def _title(self, row: Row, now: float) -> list[HistoryEntry]:
        """A session's file can also hold the summaries of other sessions."""
        kind, leaf = _text(row, "type") or "", _text(row, "leafUuid")
        if not (text := _text(row, TITLE_ROWS.get(kind, ""))) or (leaf and not self.branches.knows(leaf)):
            return []
        (at, place), session = self._latest, _text(row, "sessionId") or ""
        return [HistoryEntry(kind, session, at or now, kind, Kind.TITLE, text, place=place)]

    def _finished_calls(self, row: Row, blank: HistoryEntry) -> Iterator[HistoryEntry]:
        result = row.get("toolUseResult") or row.get("tool_use_result")
        for block in _blocks(row["message"].get("content")) if self._open and _has_results(row) else ():
            call = self._open.pop(str(block.get("tool_use_id")), None)
            if call is None or block.get("is_error"):
                continue
            entry = blank._replace(id=call.row, speaker=call.tool)
            if call.tool in TASK_TOOLS:
                yield entry._replace(kind=Kind.TASKS, text=task_list.as_text(call.tasks, result))
            if texts := self._edits_of(call, result):
                yield entry._replace(kind=Kind.EDIT, text="\n".join(texts))

    def _edits_of(self, call: OpenCall, result: object) -> list[str]:
        changes = (edits.as_it_happened(each, result) for each in call.changes)
        return call.edits or [Edit.of(each, self._hide).to_text() for each in changes]

    def _from_agent(self, content: object, row: Row) -> Iterator[Found]:
        own_kind = Kind(self._calls.get(ANSWERING, Kind.AGENT))
        kind, speaker = (Kind.SUBAGENT, "subagent") if _is_subagent(row) else (own_kind, ASSISTANT)
        for block in _blocks(content):
            match block:
                case {"type": "text", "text": str(text)}:
                    self._waits_on_a_plan = False
                    yield kind, speaker, without_injected(text)
                case {"type": "tool_use", "id": str(key), "name": str(tool)}:
                    given = block.get("input")
                    is_recall = RECALL_TOOL.fullmatch(tool) or _runs_recall(_text(given, "command") or "")
                    is_note = NOTE_TOOL.fullmatch(tool) and kind is not Kind.SUBAGENT
                    self._calls[key] = UNREAD if is_recall or is_note else tool
                    if len(self._calls) > OPEN_CALLS:  # The calls of a killed process never get a result.
                        self._open.pop(oldest := next(iter(self._calls)), None)
                        del self._calls[oldest]
                    changes = edits.changes_in(tool, given, _text(row, "cwd") or "")
                    if changes or (tool in TASK_TOOLS and kind is not Kind.SUBAGENT):
                        self._open[key] = OpenCall(
                            row["uuid"], tool, changes, task_list.changed_by(tool, given), []
                        )
                    self._waits_on_a_plan = tool == PLAN_TOOL
                    if is_note:
                        yield Kind.NOTE, speaker, note_text(given)
                    elif tool == PLAN_TOOL:
                        yield kind, speaker, _text(given, "plan") or PROPOSED_A_PLAN
                    elif not is_recall:
                        yield Kind.TOOL_CALL, speaker, "\n".join([tool, *_arguments(given)])

    def _from_user(self, content: object, row: Row) -> Iterator[Found]:
        results = [block for block in _blocks(content) if block.get("type") == "tool_result"]
        for result in results:
            if (tool := self._calls.pop(str(result.get("tool_use_id")), "tool")) != UNREAD:
                kind, speaker, text = _result(result, tool, row)
                if tool != "Bash" or not RECALL_OUTPUT.search(text):
                    yield kind, speaker, text
        # Text beside a result is what a person added while allowing the call.
        yield from self._written(content, row, Kind.STEERING if results else Kind.PROMPT)

    def _written(self, content: object, row: Row, kind: Kind) -> Iterator[Found]:
        """Text on the user's side, much of which no person wrote."""
        if _is_subagent(row):  # Its orders are already in the call that started it.
            return
        origin = _text(row.get("origin"), "kind") or "human"
        for text in filter(None, map(without_injected, _texts(content))):
            if row.get("isCompactSummary") or (row.get("isSynthetic") and text.startswith(SUMMARY_OPENING)):
                yield Kind.SUMMARY, SYSTEM, text
            elif text.startswith("<task-notification") or origin == "task-notification":
                self._calls.pop(ANSWERING, None)
                yield Kind.NOTIFICATION, SYSTEM, text
            elif text.startswith(PLAN_OPENING) and ("planContent" in row or AFTER_THE_PLAN in text):
                plan = text.removeprefix(PLAN_OPENING).partition(AFTER_THE_PLAN)[0].strip()
                yield Kind.PLAN, USER, _text(row, "planContent") or plan
                if planner := PLANNED_IN.search(text):
                    yield Kind.CONTINUES, SYSTEM, json.dumps([(planner[1], 0, FOR_EVER)])
            elif text.startswith(BLOCKED_OPENING):
                if self._has_replied:
                    yield Kind.INTERRUPTION, SYSTEM, "A hook stopped it."
            elif origin != "human" or any(row.get(flag) for flag in NOT_PROMPT_FLAGS):
                continue
            elif opening := next(filter(text.startswith, OWN_REQUESTS), None):
                self._calls[ANSWERING] = OWN_REQUESTS[opening]
                yield Kind.NOTE, USER, note_text({"goal": _inside("command-args", text)})
            elif text.startswith("[Request interrupted"):
                if not self._waits_on_a_plan:  # The plan was its answer, and the work may go on elsewhere.
                    yield Kind.INTERRUPTION, SYSTEM, STOPPED
            elif not text.startswith((*NOT_PROMPT_OPENINGS, *GATEWAY_OPENINGS)):
                self._calls.pop(ANSWERING, None)
                self._waits_on_a_plan = False
                yield kind, USER, text
            elif text.startswith("<bash-"):
                yield from self._shell(text)
            elif text.startswith("<command-"):
                self._calls.pop(ANSWERING, None)
                yield from _slash_command(text, kind)

    def _shell(self, text: str) -> Iterator[Found]:
        if command := _inside("bash-input", text):
            self._calls[SHELL_MODE] = UNREAD if _runs_recall(command) else "shell"
            if self._calls[SHELL_MODE] != UNREAD:
                yield Kind.SHELL, USER, command
        elif self._calls.pop(SHELL_MODE, None) != UNREAD:
            yield (
                Kind.SHELL,
                "shell",
                f"{_inside('bash-stdout', text)}\n{_inside('bash-stderr', text)}".strip(),
            )


def note_text(given: object) -> str:
    """The arguments of the `note` tool. Models also give a list's only item in its place."""
    fields = given if isinstance(given, dict) else {}
    decisions = fields.get("decisions")
    notes = [
        (GOAL, fields.get("goal")),
        *((DECISION, each) for each in (decisions if isinstance(decisions, list) else [decisions])),
        (NEXT_STEP, fields.get("next_step")),
    ]
    return "\n".join(
        f"{topic}: {' '.join(text.split())}"
        for topic, text in notes
        if isinstance(text, str) and text.strip()
    )


def _result(block: Row, tool: str, row: Row) -> Found:
    text = without_injected("\n".join(_texts(block.get("content"))))
    if block.get("is_error"):
        if (refusal := REFUSAL.match(text)) and NO_REASON not in text and not _was_allowed(row):
            return Kind.DENIAL, USER, f"Refused {tool}{ARROW}{refusal[1].strip()}"
        return Kind.TOOL_OUTPUT, tool, text
    match tool, row.get("toolUseResult") or row.get("tool_use_result"):
        case "AskUserQuestion", {"answers": dict(answers), **others}:
            return Kind.ANSWER, USER, "\n".join(_answers(answers, others.get("annotations")))
        case "AskUserQuestion", _:
            return Kind.ANSWER, USER, text
        case "ExitPlanMode", {"plan": str(plan)} if not _is_subagent(row):
            return Kind.PLAN, USER, plan
        case "ExitPlanMode", _ if plan := text.partition("## Approved Plan")[2].partition("\n")[2]:
            return Kind.PLAN, USER, plan
    return Kind.TOOL_OUTPUT, tool, text


def _was_allowed(row: Row) -> bool:
    """A tool that ran can word its error like a person's refusal."""
    match row:
        case {"permissionDecision": {"decision": "accept"}}:
            return True
        case {"tool_result_meta": [{"permission_decision": {"decision": "accept"}}]}:
            return True
    return False


def _answers(answers: Row, annotations: object) -> Iterator[str]:
    for question, answer in answers.items():
        notes = _text(annotations.get(question), "notes") if isinstance(annotations, dict) else None
        yield f"{question}{ARROW}{answer}" + (f" ({notes})" if notes else "")


def _runs_recall(command: str) -> bool:
    return "headway" in command and RECALL_COMMAND.search(command) is not None


def _slash_command(text: str, kind: Kind) -> Iterator[Found]:
    """A command that runs as a prompt begins with its message, and one that runs locally with its name."""
    name, arguments = _inside("command-name", text), _inside("command-args", text)
    starts_work = name in STARTING_WORK and arguments and arguments.lower() not in ENDING_A_GOAL
    if text.startswith("<command-message>") or starts_work:
        yield kind, USER, f"{name} {arguments}".strip()
    elif arguments:
        yield Kind.COMMAND, USER, f"{name} {arguments}"
    if name == "/goal" and starts_work:
        yield Kind.NOTE, USER, note_text({"goal": arguments})


def _has_results(row: Row) -> bool:
    message = row.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(_text(block, "type") == "tool_result" for block in content)


def _first_text(row: Row) -> str:
    return (
        next(iter(_texts(row["message"].get("content"))), "") if isinstance(row.get("message"), dict) else ""
    )


def _with_author(message: HistoryEntry) -> HistoryEntry:
    if message.kind in (Kind.PROMPT, Kind.STEERING) and (author := SPEAKER.match(message.text)):
        return message._replace(speaker=author[1], speaker_id=author[2], text=message.text[author.end() :])
    return message


def _arguments(value: object, name: str = "input") -> Iterator[str]:
    """As plain lines. JSON's escapes would join words together, and hide a secret from the scrub."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _arguments(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _arguments(each, name)
    elif value is not None:
        yield f"{name}: {value}"


def _blocks(content: object) -> list[Row]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _texts(content: object) -> list[str]:
    return [text for block in _blocks(content) if (text := _text(block, "text"))]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def _is_subagent(row: Row) -> bool:
    return bool(row.get("isSidechain") or row.get("parent_tool_use_id"))
