"""The status of stored conversations, for whoever is not the engine: the shell and the web page."""

import asyncio
import time

from headway.config.loader import Config
from headway.status.report import ConnectionStatus, StatusReport
from headway.status.workspace import Workspaces
from headway.store.conversations import Listed
from headway.store.records import ConversationState
from headway.store.state_dir import StateDir, chat_role
from headway.types import Json


async def describe(
    listed: list[Listed],
    config: Config,
    workspaces: Workspaces,
    state: StateDir,
    gateway_is_running: bool,
    patience: float | None,
) -> list[StatusReport]:
    """Each working directory is looked at once, however many conversations share it."""
    asked_at = time.time()
    # A worker's folder is on its own machine. What it last reported is all that we know.
    here = {
        record.id: workspaces.of(agent, record)
        for record, *_ in listed
        if (agent := config.agents.get(record.address.agent))
        and record.runs_here
        and agent.folder.is_dir()
        # With a worktree each, that would be a `git status` for every one that has ever run.
        and not (
            record.worktree
            and len(listed) > 1
            and record.state is ConversationState.IDLE
            and record.workspace
        )
    }
    distinct = set(here.values())
    seen = dict(zip(distinct, await asyncio.gather(*(each.look(patience) for each in distinct)), strict=True))
    described = []
    for conversation, session, queued, cost in listed:
        agent, workspace = config.agents.get(conversation.address.agent), here.get(conversation.id)
        snapshot, project = seen[workspace] if workspace else (conversation.workspace, None)
        if conversation.worktree and not conversation.worktree.exists:  # What was seen is the checkout.
            snapshot = conversation.workspace or snapshot
        title, is_chat = conversation.address.agent, conversation.address.platform == "terminal"
        link = ConnectionStatus(state.is_claimed(chat_role(title)) if is_chat else gateway_is_running)
        described.append(
            StatusReport(
                title, session, conversation, agent, link, snapshot, project, queued, asked_at, cost=cost
            )
        )
    return described


def to_json(described: list[StatusReport], total: int) -> Json:
    return {"conversations": [each.to_json() for each in described], "total": total}
