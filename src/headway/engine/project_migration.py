"""The part of a project's migration that needs the gateway's store. It runs once for each checkout.

Checkpoints once had no owner, and a private conversation's branch was named after its first message.
"""

from pathlib import Path

from sqlalchemy import Connection, select

from headway.config.settings import Agent
from headway.engine.worktree import is_private, place_for, site_of
from headway.project import worktrees
from headway.project.checkpoints import plain_copies
from headway.project.checkpoints.catalog import Catalog
from headway.project.git.git_status import working_folder
from headway.project.git.worktrees import WorktreeFolder
from headway.store import conversations, erasing, key_value
from headway.store.database import Store
from headway.store.records import Conversation
from headway.store.tables import marks


def migrate(agent: Agent, store: Store) -> None:
    if store.run_here(key_value.get, done := f"project-migration/{agent.name}/{site_of(agent)}"):
        return
    by_worktree: dict[str | None, Conversation] = {}
    for record in store.run_here(conversations.with_worktrees, agent=agent.name, removed_too=True):
        if (own := record.worktree) and record.runs_here and agent.folder.is_dir():
            by_worktree[WorktreeFolder(agent.folder, Path(own.path)).name] = record
            if is_private(record.address):
                _, branch = worktrees.rename_branch(agent.folder, own.branch, record.id)
                if branch != own.branch:
                    store.run_here(erasing.rename_branch, record.id, own.branch, branch)
    _give_owners(agent, store.run_here(_asked_for, agent.name), by_worktree)
    store.run_here(key_value.put, done, {"done": True})


def _asked_for(db: Connection, agent: str) -> dict[str, Conversation]:
    """By a checkpoint's name, the conversation in which `!checkpoint` took it."""
    query = select(marks.c.conversation, marks.c.body).where(marks.c.kind == "checkpoint")
    loaded = ((body["label"], conversations.load(db, key)) for key, body in db.execute(query).all())
    return {name: each[0] for name, each in loaded if each and each[0].address.agent == agent}


def _give_owners(
    agent: Agent, by_name: dict[str, Conversation], by_worktree: dict[str | None, Conversation]
) -> None:
    if not (by_name or by_worktree) or not (folder := working_folder(agent.folder)).store.exists():
        return
    with folder.store.lock("history"):
        for each in list((catalog := Catalog(folder)).newest_first()):
            record = (
                by_name.get(each.name) or by_name.get(each.restore_of or "") or by_worktree.get(each.worktree)
            )
            if record and each.owner is None:
                plain_copies.erase_label(folder, each.name)
                catalog.replace(each._replace(owner=record.id, place=place_for(record.address)))
