"""Writing the current sessions as herdctl's version 3 files, so that people can go back."""

from collections import defaultdict
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from ruamel.yaml import YAML

from headway.agent import session_folders
from headway.context.locating import find_transcript, folder_name
from headway.context.usage import read
from headway.errors import HeadwayError
from headway.herdctl.session_files import PLATFORMS
from headway.project.folder import replace_file, timestamp
from headway.store import conversations, transcripts
from headway.store.database import Store
from headway.store.records import Session
from headway.types import Json


def export_sessions(store: Store, folder: Path, warn: Callable[[str], None]) -> list[Path]:
    by_file: defaultdict[tuple[str, str], Json] = defaultdict(dict)
    listed = store.run_here(conversations.most_urgent)
    for conversation, session, *_ in sorted(listed, key=lambda each: -each.conversation.updated_at):
        address = conversation.address
        if session is None or address.platform not in PLATFORMS:
            continue
        # To herdctl a Discord thread is a channel, and a Slack channel has one session.
        is_thread = address.platform == "discord" and conversation.id.endswith(f":{address.thread}")
        channels = by_file[address.platform, address.agent]
        key = str(address.thread if is_thread else address.channel)
        if key in channels:
            warn(
                f"{conversation.id} was left out: herdctl keeps one session a channel, and a newer one has it"
            )
        else:
            channels[key] = _entry(session, conversation.updated_at)
            _hand_back(session)
    return [
        _write(
            folder / f"{platform}-sessions/{agent}.yaml",
            {"version": 3, "agentName": agent, "channels": channels},
        )
        for (platform, agent), channels in by_file.items()
    ]


def _hand_back(session: Session) -> None:
    """herdctl looks for a transcript in the folder that is named after the working directory."""
    if not (path := find_transcript(session.id)):
        return
    cwd = next((row["cwd"] for row in transcripts.read_file(path) if row.get("cwd")), None)
    if cwd and Path(path).parent != (usual := Path(path).parents[1] / folder_name(cwd)):
        session_folders.move(Path(path), usual)


def _entry(session: Session, updated_at: float) -> Json:
    meter, setup = session.meter, session.setup
    entry: Json = {
        "sessionId": session.id,
        "sessionStartedAt": timestamp(meter.started_at or updated_at),
        "lastMessageAt": timestamp(updated_at),
        "messageCount": meter.messages,
    }
    if reading := read(meter):
        entry["contextUsage"] = {
            "inputTokens": reading.tokens,
            "outputTokens": 0,  # herdctl adds the two, and the context is the input alone.
            "totalTokens": reading.tokens,
            "contextWindow": reading.window,
            "lastUpdated": timestamp(meter.measured_at or updated_at),
        }
    if setup and setup.model and setup.permission_mode:
        servers = list(setup.mcp_servers)
        entry["agentConfig"] = {
            "model": setup.model,
            "permissionMode": setup.permission_mode,
            "mcpServers": servers,
        }
    return entry


def _write(path: Path, data: Json) -> Path:
    YAML().dump(data, text := BytesIO())
    original = path.with_name(f"{path.name}.bak")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not original.exists():
            original.write_bytes(path.read_bytes())
        replace_file(str(path), text.getvalue(), str(path.parent))
    except OSError as error:
        raise HeadwayError(f"Cannot write {path}: {error.strerror}.") from error
    return path
