"""The agent's task list. A TASKS entry has a line for each task that a call changed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from headway.context.entries import HistoryEntry

REPLACES_THE_LIST = "TodoWrite"
TASK_TOOLS = (REPLACES_THE_LIST, "TaskCreate", "TaskUpdate")
CLOSED = ("completed", "deleted")
NO_TASKS = "-"


class Task(NamedTuple):
    """An empty field stays as it was."""

    id: str
    status: str = ""
    subject: str = ""


def changed_by(tool: str, given: object) -> list[Task]:
    match tool, given:
        case "TodoWrite", {"todos": list(todos)}:
            return [
                Task(str(index), str(todo.get("status")), str(todo.get("content")))
                for index, todo in enumerate(todos)
                if isinstance(todo, dict) and todo.get("status") not in CLOSED
            ]
        case "TaskCreate", {"subject": subject}:
            return [Task("", "pending", str(subject))]
        case "TaskUpdate", {"taskId": key, **fields}:
            return [Task(str(key), str(fields.get("status", "")), str(fields.get("subject", "")))]
    return []


def as_text(tasks: Iterable[Task], result: object = None) -> str:
    """A new task has its id from the call's `result`."""
    match result:
        case {"task": {"id": key}}:
            tasks = (each._replace(id=each.id or str(key)) for each in tasks)
    return "\n".join("\t".join(" ".join(field.split()) for field in each) for each in tasks) or NO_TASKS


def open_tasks(changes: Iterable[HistoryEntry]) -> list[str]:
    tasks: dict[str, Task] = {}
    for entry in changes:
        tasks = {} if entry.speaker == REPLACES_THE_LIST else tasks
        for new in (Task(*line.split("\t")) for line in entry.text.split("\n") if line.count("\t") == 2):
            old = tasks.get(new.id, new)
            tasks[new.id] = Task(new.id, new.status or old.status, new.subject or old.subject)
    return [
        each.subject + (" (in progress)" if each.status == "in_progress" else "")
        for each in tasks.values()
        if each.subject and each.status not in CLOSED
    ]


def from_activity(stored: dict[str, Any]) -> str:
    """For upgrades. The text of an entry, from the task list that a session's record once held."""
    tasks = stored.get("tasks", {}).items()
    return as_text(Task(key, str(each.get("status")), str(each.get("subject"))) for key, each in tasks)
