"""A conversation's brief, for the agent that is owed it and for people who want to see it."""

import asyncio

from headway.context.activity import Activity
from headway.conversation.workspace import Workspace
from headway.project.brief import build_brief
from headway.project.pins import project_pins
from headway.store.records import Conversation, PendingBrief, Session


def left_by(session: Session) -> PendingBrief:
    activity = Activity(**session.activity)
    return PendingBrief(
        request=session.latest_request,
        tasks=activity.open_tasks,
        files=activity.files,
        is_planning=session.is_planning or None,
    )


def all_pins(workspace: Workspace, record: Conversation) -> list[str]:
    return list(dict.fromkeys([*project_pins(workspace.folder), *record.pins]))


async def brief(workspace: Workspace, pins: list[str], owed: PendingBrief) -> str:
    return await asyncio.to_thread(build_brief, workspace.folder, pins, owed.request, owed.tasks, owed.files)


async def preview(workspace: Workspace, record: Conversation, session: Session | None) -> str:
    owed = left_by(session) if session else record.pending_brief or PendingBrief()
    return await brief(workspace, all_pins(workspace, record), owed)
