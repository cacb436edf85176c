"""A conversation's own git worktree: making it, bringing it to this machine, and removing it."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from headway.agent.shell import CommandFailed
from headway.config.settings import Agent
from headway.engine.live import LiveConversation
from headway.errors import HeadwayError
from headway.project import worktrees
from headway.project.checkpoints import restore_log
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.authorship import CLOCK_TICK
from headway.project.folder import ProjectError, explaining_failure
from headway.project.git import branch_names, branches, git_status, worktree_copies
from headway.project.git.branches import Base
from headway.project.git.process import first_few
from headway.project.git.worktree_copies import PackedWork
from headway.project.git.worktrees import WorktreeFolder, path_for
from headway.project.worktrees import Made, Removal
from headway.replies import words
from headway.replies.reply import Code, Reply, mono, say, say_lines
from headway.store import files
from headway.store.git_records import Worktree, WorktreeCopy
from headway.store.records import Address, InboxMessage

log = logging.getLogger(__name__)
T = TypeVar("T")

SETUP_SECONDS = 900
FORK_BYTES = 500 << 20
MOVED = "You now work in {new}. The earlier paths under {old} are not yours to use."


def site_of(agent: Agent) -> str:
    return f"{socket.gethostname()}:{agent.folder}"


def is_private(address: Address) -> bool:
    return address.is_direct or address.is_private_thread


def place_for(address: Address) -> str:
    """For a checkpoint that no message asked for. With no place, only its own conversation sees it."""
    return "" if is_private(address) else address.channel_id


class OwnWorktree:
    """Its methods are called beside the loop."""

    def __init__(self, live: LiveConversation) -> None:
        self._live = live
        self._workspaces = live.services.workspaces
        self._is_worker = live.services.worker is not None

    @property
    def path_here(self) -> Path | None:
        own = self._live.record.worktree
        return Path(own.path) if own and self.is_here else None

    @property
    def is_here(self) -> bool:
        own = self._live.record.worktree
        return bool(own and own.exists and self._was_made_here(own) and os.path.isdir(own.path))

    @property
    def is_missing(self) -> bool:
        """The conversation should have one, so the checkout's files are not its own."""
        record = self._live.record
        is_due = self._live.agent.isolation == "worktree" and record.session_id is None
        return bool(record.worktree or is_due) and not self.is_here

    async def prepare(self, message: InboxMessage) -> Path | None:
        """For a turn. A session that began in the shared folder stays there until it ends."""
        live, place = self._live, message.address.public()
        if self.is_missing:  # The turn was given the checkout's lock, and will not work there.
            live.reservation.unlock(self._workspaces[live.agent.folder])
        live.reservation.hold_as(live.record.id)
        await self._recover()
        if self.is_missing:
            await live.process.stop()  # Its folder is gone.
            if live.record.worktree is None:
                title = (live.record.title if message.job else None) or message.text
                title = "" if message.is_in_private_thread else title
                await self._store(await self._plan(title, live.record.id))
            await self._bring(place)
        if (own := live.record.worktree) and not own.is_set_up:
            await self._set_up(own, place)
        await self._warn_of_mixed_files(place)
        return Path(own.path) if own else None

    async def fork(self, title: str, conversation: str) -> Worktree:
        """A worktree for another conversation, with this one's commits and uncommitted changes."""
        live, checkout = self._live, self._live.agent.folder
        source, own = live.workspace.path, live.record.worktree
        await asyncio.to_thread(_refuse_conflict, source)
        new = await self._plan(title, conversation)
        copy = await asyncio.to_thread(worktree_copies.take, source, "HEAD", FORK_BYTES)
        assert copy
        await self._in_checkout(worktree_copies.receive, checkout, copy)
        made = await self._make(self._folder(new), new.branch, conversation, copy=copy, source=source)
        for warning in made.warnings:
            await self._tell(live.record.address, say(f"⚠️ In the fork: {warning}"), None)
        base = {"base": own.base, "base_branch": own.base_branch} if own else {}
        return new.changed(branch=made.branch, exists=True, **base)

    async def remove(self, only_if_untouched: bool = False) -> Removal | None:
        if removal := await self._recover():
            return removal
        own = self._live.record.worktree
        if not (own and self._was_made_here(own) and (own.exists or os.path.isdir(own.path))):
            raise HeadwayError(
                "This conversation has no worktree" + (" on this worker" if self._is_worker else "") + "."
            )
        if not self.is_here:  # What git still has of it needs the same care as any other.
            await self._bring(self._live.record.address)
            own = self._live.record.worktree or own
        path, base = Path(own.path), Base(own.base, own.base_branch)
        if only_if_untouched:
            if not await asyncio.to_thread(
                worktrees.is_untouched, path, base, self._live.agent.metadata_file
            ):
                return None
        else:  # To learn of a merge. If this fails, the branch is kept.
            await asyncio.to_thread(branches.fetch, self._live.agent.folder, own.base_branch)
        await self._live.process.stop()
        access = Access(self._live.record.id, place_for(self._live.record.address))
        removal = await self._workspaces[path].write(
            lambda _: worktrees.remove(self._folder(own), own.branch, base, not only_if_untouched, access)
        )
        await self._note_removal(own, removal)
        return removal

    async def copy_to_store(self) -> None:
        """At the end of a turn on a worker, so that the files outlive that worker."""
        if not (self._is_worker and self.is_here and (own := self._live.record.worktree)):
            return
        path, limit = Path(own.path), int(self._live.agent.worktree.max_transfer_mb * 2**20)
        stored = (own.copied.head, own.copied.tree) if own.copied and not own.why_not_copied else None
        try:
            copy = await asyncio.to_thread(
                lambda: worktree_copies.take(
                    path, worktree_copies.shared_commits(path, own.base), limit, stored
                )
            )
        except (ProjectError, OSError) as error:
            await self._live.steps.call(partial(self._note_no_copy, str(error)))
        else:
            if copy:
                await self._live.steps.call(partial(self._keep_copy, copy))

    async def _plan(self, title: str, conversation: str) -> Worktree:
        agent, name = self._live.agent, _folder_name()
        base = await asyncio.to_thread(branches.base_of, agent.folder)
        # Every agent in the repository can list its branches.
        text = "" if is_private(self._live.record.address) else self._live.work.scrub(title)
        return Worktree(
            branch=branch_names.branch_name(text, conversation),
            name=name,
            base=base.commit,
            base_branch=base.branch,
            site=site_of(agent),
            path=str(path_for(agent.folder, name)),
        )

    async def _recover(self) -> Removal | None:
        """After this it is whole or absent. For one that is whole, that takes no thread and no git."""
        own = self._live.record.worktree
        if not (own and self._was_made_here(own)):
            return None
        folder = self._folder(own)
        if folder.note and (removal := await self._in_checkout(worktrees.recover, folder)):
            await self._note_removal(own, removal)
            return removal
        if folder.top.exists() and folder.problem():
            await self._in_checkout(folder.check)
        return None

    async def _note_removal(self, own: Worktree, removal: Removal) -> None:
        saved_as = removal.checkpoint if removal.had_changes else None
        await self._change(exists=False, is_set_up=False, branch=removal.branch, saved_as=saved_as)
        if not removal.keeps_branch:
            await self._live.steps.call(partial(self._keep_copy, None))
        self._folder(own).drop_note()
        self._workspaces.release(Path(own.path))

    async def _bring(self, place: Address) -> None:
        own, checkout = self._live.record.worktree, self._live.agent.folder
        assert own
        folder, copy, saved_as, start = self._folder(own), None, own.saved_as, None
        if not self._was_made_here(own):
            name = own.name or _folder_name()
            await self._change(name=name)
            folder, saved_as = WorktreeFolder(checkout, path_for(checkout, name)), None
            await self._in_checkout(worktrees.recover, folder)
            copy = await self._fetch_copy(own, place)
            if copy and folder.path.is_dir():  # From an earlier stay on this worker.
                folder = await self._in_checkout(_vacate, folder, own)
        elif own.exists:
            saved_as = await self._in_checkout(worktrees.save_deleted, folder, own.branch)
            await self._change(exists=False, saved_as=saved_as)
            how = "as its last turn left it" if saved_as else "from its last commit"
            again = f"was deleted, and is made again {how}, without the files that git ignores."
            await self._tell(place, say(f"⚠️ This conversation's worktree {again}"), f"Your folder {again}")
        commit = await asyncio.to_thread(branches.commit_of, checkout, own.branch)
        if not (copy or commit or folder.top.exists()):
            start, branch = await self._fresh_base(place)
            await self._change(base=start, base_branch=branch)
        made = await self._make(
            folder, own.branch, self._live.record.id, start=start, copy=copy, saved_as=saved_as
        )
        for warning in made.warnings:
            await self._tell(place, say(f"⚠️ {warning}"), warning)
        if str(folder.path) != own.path:
            await self._tell(place, None, MOVED.format(new=folder.path, old=own.path))
        site, path = site_of(self._live.agent), str(folder.path)
        await self._change(
            exists=True, is_set_up=False, saved_as=None, branch=made.branch, site=site, path=path
        )
        folder.drop_note()

    async def _make(self, folder: WorktreeFolder, branch: str, conversation: str, **contents: Any) -> Made:
        """If its conversation never stores it, the next start knows by the note that it may clear it away."""
        note = {
            "conversation": conversation,
            "state": str(self._live.services.host.state_dir),
            "process": os.getpid(),
        }
        return await self._in_checkout(partial(worktrees.make, folder, branch, note=note, **contents))

    async def _fresh_base(self, place: Address) -> Base:
        checkout, name = self._live.agent.folder, self._live.agent.worktree.base
        problem = await asyncio.to_thread(branches.fetch, checkout, name)
        try:
            base = await asyncio.to_thread(branches.base_of, checkout, name)
        except ProjectError as error:
            raise ProjectError(f"{error} {problem or ''}".strip()) from error
        if problem:
            age = words.duration(
                time.time() - await asyncio.to_thread(branches.committed_at, checkout, base.commit)
            )
            text = (
                f"{name} could not be fetched. This branch starts from the copy here, "
                f"whose last commit is {age} old. {problem}"
            )
            await self._tell(place, say(f"⚠️ {text}"), text)
        return base

    async def _warn_of_mixed_files(self, place: Address) -> None:
        """Once for each conversation. The agent hears of it with its prompt."""
        if journal := restore_log.cut_short(self._live.workspace.folder):
            notice = say_lines(
                [f"⚠️ {restore_log.MIXED}. The turn goes on with them."],
                ["To finish it: ", mono(_in_chat(journal["command"], journal["checkpoint"]))],
                ["To go back to before it: ", mono(f"!restore {journal['undo']}")],
            )
            key = f"{self._live.record.id}/mixed/{journal['undo']}"
            await self._live.steps.call(partial(self._live.work.post, notice, place, key))

    async def _fetch_copy(self, own: Worktree, place: Address) -> PackedWork | None:
        pack = await self._live.work.query(files.get, own.copied.key) if own.copied else None
        copy = PackedWork(own.copied.head, own.copied.tree, pack) if own.copied and pack else None
        problem = own.why_not_copied
        if copy:
            try:
                await self._in_checkout(worktree_copies.receive, self._live.agent.folder, copy)
            except ProjectError as error:
                copy, problem = None, str(error)
        if problem or (own.exists and not copy):
            has = "the files of an earlier turn" if copy else "none of them"
            where = f"{own.path}, on {own.site.partition(':')[0]}"
            text = f"The latest files stayed in {where}. This worker has {has}. {problem or ''}".strip()
            await self._tell(place, say(f"⚠️ {text}"), text)
        return copy

    async def _set_up(self, own: Worktree, place: Address) -> None:
        """The kept files come back last, so that the setup cannot overwrite them."""
        path, ignored = Path(own.path), self._folder(own).ignored_files
        if command := self._live.agent.worktree.setup:
            began_at = time.time_ns() - CLOCK_TICK
            try:
                await self._live.process.run_as_agent(self._live.agent, command, path, SETUP_SECONDS)
            except CommandFailed as error:
                output = Code(text=error.output) if error.output else None
                notice = say(
                    "⚠️ ", mono("worktree.setup"), f" failed: {error}. The turn goes on.", code=output
                )
                await self._tell(
                    place, notice, f"The command that sets up your folder failed: {error}.\n{error.output}"
                )
            await asyncio.to_thread(_explained, ignored.note_made, path, began_at)
        if staying := await asyncio.to_thread(_explained, ignored.bring_back, path):
            text = (
                f"The ignored {first_few(staying)} did not come back, because something else has that name "
                f"now. Look in {ignored.kept_in}."
            )
            await self._tell(place, say(f"⚠️ {text}"), text)
        await self._change(is_set_up=True)

    def _keep_copy(self, copy: PackedWork | None) -> None:
        work, own, key = self._live.work, self._live.record.worktree, f"worktree/{self._live.record.id}"
        assert own
        if own.copied:
            work.stage(files.remove, own.copied.key)
        if copy:
            work.stage(files.put, key, copy.pack)
        own = own.changed(copied=copy and WorktreeCopy(key=key, head=copy.head, tree=copy.tree))
        if copy and copy.left_out:
            self._live.writer.keep_worktree(own)
            self._note_no_copy(worktree_copies.not_copied(copy.left_out))
        else:
            self._live.writer.keep_worktree(own.changed(why_not_copied=None))

    def _note_no_copy(self, problem: str) -> None:
        work, own = self._live.work, self._live.record.worktree
        assert own
        if problem != own.why_not_copied:
            self._live.writer.keep_worktree(own.changed(why_not_copied=problem))
            work.post(
                say(f"⚠️ This conversation's latest files are on this worker only. {problem}"),
                self._live.record.address,
            )

    def _folder(self, own: Worktree) -> WorktreeFolder:
        return WorktreeFolder(self._live.agent.folder, Path(own.path))

    def _was_made_here(self, own: Worktree) -> bool:
        return not self._is_worker or own.site == site_of(self._live.agent)

    async def _in_checkout(self, work: Callable[..., T], *arguments: object) -> T:
        """One at a time, because they all change the repository's list of worktrees and branches."""
        return await self._workspaces[self._live.agent.folder].write(lambda _: work(*arguments))

    async def _store(self, own: Worktree) -> None:
        def store() -> None:
            self._live.writer.keep_worktree(own)
            self._live.writer.move_to(None)

        await self._live.steps.call(store)

    async def _change(self, **fields: Any) -> None:
        assert self._live.record.worktree
        await self._store(self._live.record.worktree.changed(**fields))

    async def _tell(self, place: Address, notice: Reply | None, for_agent: str | None) -> None:
        def tell() -> None:
            if notice:
                self._live.work.post(notice, place)
            if for_agent:
                self._live.writer.tell_agent(for_agent)

        await self._live.steps.call(tell)


def _explained(work: Callable[..., T], path: Path, *arguments: object) -> T:
    with explaining_failure(str(path)):
        return work(*arguments)


def _vacate(folder: WorktreeFolder, own: Worktree) -> WorktreeFolder:
    """The same place, or a new one if what is there must stay."""
    try:
        worktrees.remove(folder, own.branch, Base(own.base, own.base_branch))
    except ProjectError as error:
        log.warning("%s is left as it is. %s", folder.top, error)
        return WorktreeFolder(folder.checkout, path_for(folder.checkout, _folder_name()))
    return folder


def _folder_name() -> str:
    """The path is in every model call and cannot be changed later, so it has nobody's words."""
    return secrets.token_hex(5)


def _refuse_conflict(folder: Path) -> None:
    status, operation = git_status.inspect(folder), git_status.operation_in(folder)
    if operation or (status and status.conflicted):
        what = (
            f"A `git {operation}` is unfinished here" if operation else "There are unresolved conflicts here"
        )
        where = f", in {first_few(status.conflicted)}" if status and status.conflicted else ""
        raise HeadwayError(
            f"{what}{where}. A fork cannot take that along. Finish or abort it, and then fork."
        )


def _in_chat(command: str, checkpoint: str) -> str:
    """The same as a shell's command."""
    verb = command.split()[1].replace("checkpoint", "restore")
    return f"!{verb} {checkpoint}{command.partition(checkpoint)[2].replace(' --files', '')}"
