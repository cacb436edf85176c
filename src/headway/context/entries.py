"""The one kind of entry that all of Headway's memory is made of."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    PROMPT = "prompt"
    STEERING = "steering"  # Written while a turn ran.
    ANSWER = "answer"  # The agent's question, then ARROW and the answer.
    DENIAL = "denial"  # The tool that was refused, then ARROW and the reason.
    PLAN = "plan"  # One that a person approved.
    AGENT = "agent"
    SUBAGENT = "subagent"
    TOOL_CALL = "tool_call"
    TOOL_OUTPUT = "tool_output"
    SHELL = "shell"  # A command that a person ran with `!`, or its output.
    COMMAND = "command"  # A slash command that asks nothing of the agent, with its arguments.
    NOTIFICATION = "notification"  # Of background work that has ended.
    SUMMARY = "summary"  # A compaction's, or a new session's first words after a handoff.
    NOTE = "note"  # What the agent kept with the `note` tool: a line for each GOAL, DECISION or NEXT_STEP.
    HANDOFF = "handoff"  # The note that a session wrote for the next one.
    INTERRUPTION = "interruption"  # Its text is the cause.
    # Nobody said these, so they are neither listed nor searched.
    EDIT = "edit"  # A change that worked, under the id of its call. See `edits.py`.
    TASKS = "tasks"  # A change to the agent's task list, under the id of its call. See `task_list.py`.
    TITLE = "title"  # What Claude Code, or a person, named the session.
    CONTINUES = "continues"  # The session took earlier work over. Its text is a JSON list of `Span`.
    STATUS = "fate"  # What happened to its exchange later. Its text is an `ExchangeStatus`.
    # How a colleague's exchange ended, since its tool calls are not shared. A second line gives any cause.
    OUTCOME = "outcome"


class ExchangeStatus(StrEnum):
    BLOCKED = "blocked"  # By a hook, so the agent never got it.
    REWOUND = "rewound"
    RESUMED = "resumed"  # Its branch of the session was taken up again.


class HistoryEntry(NamedTuple):
    id: str  # The row's uuid. A row holds at most one entry of each kind.
    session: str
    at: float
    speaker: str  # A person's name, USER, ASSISTANT, or the tool that wrote the output.
    kind: Kind
    text: str
    speaker_id: str | None = None
    link: str | None = None
    exchange: str | None = None  # The id of the request that it follows from. If None, its time tells.
    place: str = ""  # Who could read it. See `memory/access.py`.
    branch: str | None = None

    @property
    def is_request(self) -> bool:
        return self.id == self.exchange if self.kind is Kind.PLAN else self.kind is Kind.PROMPT


PEOPLES_WORDS = frozenset({Kind.PROMPT, Kind.STEERING, Kind.ANSWER, Kind.DENIAL, Kind.PLAN, Kind.COMMAND})
UNSAID = frozenset({Kind.EDIT, Kind.TASKS, Kind.TITLE, Kind.CONTINUES, Kind.STATUS, Kind.OUTCOME})
Span = tuple[str, float, float]  # A conversation, between two times.
FOR_EVER = 1e12
USER, ASSISTANT, SYSTEM = "user", "assistant", "system"
LOCAL = "local"  # The place of whoever sits at the machine.
TEAM = "team"  # The place of what came through `headway sync`.
LOCAL_PLATFORMS = ("terminal", "web")  # Whoever reaches these already has the machine, or its token.
OF_A_RUN = "run:"  # With its schedule's name, this is the speaker's id for an unattended run's prompt.
# An erased entry keeps its place. Without it, a "yes" would seem to answer an earlier question.
ERASED = "[This message was erased.]"
ARROW = "\n→ "
GOAL, DECISION, NEXT_STEP = "Goal", "Decision", "Next step"
