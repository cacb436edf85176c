"""What the agent is doing, read from its tool calls."""

from headway.context import Row

EDITING_TOOLS = {
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "Write": "file_path",
    "NotebookEdit": "notebook_path",
}
SUBJECT_KEYS = (
    "command",
    "file_path",
    "notebook_path",
    "path",
    "pattern",
    "url",
    "query",
    "description",
    "subject",
)


def describe_call(tool: str, given: Row, folder: str) -> str:
    """The tool, with its file or command."""
    subject = next((str(given[key]) for key in SUBJECT_KEYS if given.get(key)), "").replace(f"{folder}/", "")
    return f"{tool}: {' '.join(subject.split())}" if subject else tool


def blocks(row: Row) -> list[Row]:
    match row:
        case {"type": "assistant" | "user", "message": {"content": list(content)}}:
            return [block for block in content if isinstance(block, dict)]
    return []
