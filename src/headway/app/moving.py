"""Moving from one machine's SQLite store to PostgreSQL."""

from contextlib import closing

from headway.app.installation import Installation
from headway.context.locating import find_transcript
from headway.store import conversations, transcripts
from headway.store.copying import copy
from headway.store.schema import open_store
from headway.store.state_dir import GATEWAY


def move_to_database(local: Installation, url: str) -> dict[str, int]:
    """The current sessions' transcripts go along, so that any worker can resume them."""
    with (
        closing(local.open_existing_store(verify=True)) as source,
        local.state.claim(GATEWAY, "headway start"),
        closing(open_store(url)) as target,
    ):
        counts = copy(source, target) | {"transcripts": 0}
        for conversation, session, *_ in source.run_here(conversations.most_urgent):
            agent = local.config.agents.get(conversation.address.agent)
            if not (agent and session) or target.run_here(transcripts.load, session.id, ""):
                continue
            if path := find_transcript(session.id, local.claude_home(agent.name)):
                target.run_here(transcripts.append, session.id, "", transcripts.read_file(path))
                counts["transcripts"] += 1
    return counts
