"""The status of stored conversations, for whoever is not the engine: the shell and the web page."""

import asyncio
import time

from headway.config.loader import Config
from headway.conversation.status.facts import Facts, Link
from headway.conversation.workspace import Workspaces
from headway.store.conversations import Listed
from headway.store.records import Json
from headway.store.state_dir import StateDir, chat_role


async def describe(
    listed: list[Listed],
    config: Config,
    workspaces: Workspaces,
    state: StateDir,
    gateway_is_running: bool,
    patience: float | None,
) -> list[Facts]:
    """Each working directory is looked at once, however many conversations share it."""
    asked_at = time.time()
    agents = {each.conversation.address.agent for each in listed} & config.agents.keys()
    folders = [folder for folder in {config.agents[name].folder for name in agents} if folder.is_dir()]
    looks = await asyncio.gather(*(workspaces[folder].look(patience) for folder in folders))
    seen = dict(zip(folders, looks, strict=True))
    described = []
    for conversation, session, queued in listed:
        agent = config.agents.get(conversation.address.agent)
        # A worker's folder is on its own machine. What it last reported is all that we know.
        is_here = agent and agent.folder in seen and conversation.runs_here
        snapshot, project = seen[agent.folder] if agent and is_here else (conversation.workspace, None)
        title, is_chat = conversation.address.agent, conversation.address.platform == "terminal"
        link = Link(state.is_claimed(chat_role(title)) if is_chat else gateway_is_running)
        described.append(
            Facts(title, session, conversation, agent, link, snapshot, project, queued, asked_at)
        )
    return described


def to_json(described: list[Facts], total: int) -> Json:
    return {"conversations": [each.to_json() for each in described], "total": total}
