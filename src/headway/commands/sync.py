"""Sharing this repository's history through a git remote, and taking in what colleagues have shared."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import blake2s
from typing import NamedTuple

from headway.commands import headings
from headway.commands.caller import Caller, Preview
from headway.commands.filters import parse_time
from headway.context.locating import UNDER_GATEWAY, is_an_agent_s_shell
from headway.errors import HeadwayError, NotUnderstood
from headway.memory.local.history import LocalHistory
from headway.memory.local.identity import Repository
from headway.project.folder import Folder
from headway.replies.reply import Code, Reply, Section, say_all
from headway.replies.words import one_line, plural
from headway.sync import format, incoming, own_sessions, remote, settings, syncing
from headway.sync.format import Manifest
from headway.sync.incoming import Arrivals
from headway.sync.mirror import REFS
from headway.sync.outgoing import Change, Plan
from headway.sync.settings import Settings
from headway.sync.sharing import MAY_REMAIN

UNATTENDED_SECONDS = 600
MOST_REFUSALS, LINE_CHARACTERS = 50, 600
WHAT_IS_SHARED = (
    "It has what people wrote, the agent's answers, titles, branches, outcomes, and the paths and line "
    "checksums of edits. It has no tool output, no files and nothing that was rewound."
)
WHAT_MAY_REMAIN = f"What was withdrawn leaves each colleague's history at their next sync. {MAY_REMAIN}"


class Options(NamedTuple):
    to: str | None = None
    after: str | None = None
    exclude: Sequence[str] = ()
    dry_run: bool = False
    fetch_only: bool = False
    may_ask: bool = False  # A person is there, so git may ask for a password.


def sync(caller: Caller, options: Options) -> Reply | Preview:
    """It fetches at once. What it would send is the preview."""
    folder, seconds = caller.viewer.folder, None if options.may_ask else UNATTENDED_SECONDS
    chosen, remarks = _choose(caller, options)
    if not chosen.remote:
        return say_all([*remarks, "No remote is set, so nothing was sent or fetched."])
    with syncing.opened(folder, chosen, seconds) as running:
        arrivals = running.fetch(not options.dry_run, caller.progress)
        remarks += _about_arrivals(arrivals, options.dry_run)
        if options.fetch_only:
            return say_all(remarks)
        plan = running.plan()
        remarks += (f"Session {key} cannot be sent: {why}." for key, why in plan.held_back.items())
        if not options.dry_run:
            running.note(plan)
        if not plan.changes:
            return say_all([*remarks, "There is nothing new to send."])
        destination = running.remote.destination()
        preview = Reply(sections=[*say_all(remarks).sections, *_described(plan, chosen, destination)])
        if options.dry_run:
            files = Code(text="\n".join(_files(plan, chosen, running.manifest())))
            return preview.changed(code=files, footer="This was a dry run. Nothing was sent or remembered.")

    def carry_out() -> Reply:
        with syncing.opened(folder, chosen, seconds) as running:
            running.send(plan)
        return _sent(plan, destination)

    facts = repr((destination, plan.changes)).encode(errors="replace")
    return Preview(preview, blake2s(facts, digest_size=8).hexdigest(), carry_out, "Send")


def _choose(caller: Caller, options: Options) -> tuple[Settings, list[str]]:
    """The options are remembered before the remote is reached, so that they hold even if it cannot be."""
    changes_settings = options.to is not None or options.after is not None or options.exclude
    if UNDER_GATEWAY in os.environ or (
        is_an_agent_s_shell() and (changes_settings or not options.fetch_only)
    ):
        raise HeadwayError("A person decides what is shared, and where. Run this in a terminal of your own.")
    if options.dry_run and options.fetch_only:
        raise NotUnderstood("--dry-run shows what would be sent, so it does not go with --fetch-only.")
    if not (repository := Repository(caller.viewer.folder)).git:
        raise HeadwayError("This folder is in no git repository, and a sync needs one.")
    before = settings.load(repository)
    to = None if options.to is None else remote.checked(options.to, repository.git.top)
    if options.after is not None and not options.after.strip():
        raise NotUnderstood("--after needs a date.")
    after, excluded = parse_time(options.after), _sessions_named(caller, options.exclude, before)
    if not (to or before.remote or changes_settings):
        raise HeadwayError("No remote is set. `headway sync --to REMOTE` takes a remote's name or a git URL.")

    def changed(old: Settings) -> Settings:
        since = old.after if after is None else after
        return old._replace(remote=to or old.remote, after=since, excluded=old.excluded | excluded)

    if options.dry_run:
        return changed(before), []
    remarks = [f"Session {each} is excluded from now on." for each in sorted(excluded)]
    if to and before.remote not in (None, to):
        old = remote.without_login(str(before.remote))
        remarks.append(
            f"The remote is no longer {old}. Whatever was sent there stays, even if you forget it. "
            f"`git push {old} :{REFS}{before.machine}` removes it."
        )
    return settings.change(repository, changed), remarks


def _sessions_named(caller: Caller, starts: Sequence[str], chosen: Settings) -> set[str]:
    """Also those that only the remote still has, and colleagues'."""
    if not starts:
        return set()
    folder, named = caller.viewer.folder, set()
    with (
        closing(LocalHistory(folder)) as history,
        own_sessions.sources(history, Folder.find(folder, True)) as own,
    ):
        history.refresh(progress=caller.progress)
        known = {*own_sessions.listed(own), *incoming.sessions_taken_in(history), *chosen.excluded}
    for start in starts:
        found = (
            [start] if start in known else sorted(each for each in known if start and each.startswith(start))
        )
        if not found:
            raise HeadwayError(
                f"No session that can be shared begins with “{start}”. `headway log` lists them."
            )
        if found[1:]:
            raise HeadwayError(f"Several sessions begin with {start}: {', '.join(found[:5])}.")
        named.add(found[0])
    return named


def _about_arrivals(arrivals: Arrivals, is_dry: bool) -> Iterator[str]:
    if taken := arrivals.taken:
        people = ", ".join(f"{count:,} from {one_line(name, 80)}" for name, count in taken.most_common())
        yield f"Fetched {plural(taken.total(), 'session')}: {people}."
    if arrivals.withdrawn:
        yield f"Removed {plural(arrivals.withdrawn, 'session')} that had been withdrawn or excluded."
    if not (taken or arrivals.withdrawn or is_dry):
        yield "Nothing new has arrived."
    yield from (f"Refused {one_line(each, LINE_CHARACTERS)}." for each in arrivals.refused[:MOST_REFUSALS])
    if more := arrivals.refused[MOST_REFUSALS:]:
        yield f"Refused {len(more):,} more."


def _described(plan: Plan, chosen: Settings, destination: str) -> list[Section]:
    secrets = sum(each.secrets for each in plan.changes)
    facts = [
        WHAT_IS_SHARED,
        f"{plural(secrets, 'secret')} {'was' if secrets == 1 else 'were'} hidden in what is new. "
        "A secret of no known form is not found.",
        chosen.after and f"Sessions that began before {headings.in_utc(chosen.after)} are held back.",
        "--dry-run prints it all, and --exclude SESSION holds a session back.",
    ]
    return [
        Section(lines=[[f"Destination: {destination}"], ["Anyone who can read that remote can read this."]]),
        Section(lines=[[each] for each in dict.fromkeys(map(_line_of, plan.changes))]),
        Section(lines=[[each] for each in facts if isinstance(each, str)]),
    ]


def _line_of(change: Change) -> str:
    action = "withdraw" if not change.content else "send" if change.is_new else "update"
    taken_back = (
        f" (withdraws {plural(change.withdrawn, 'message')})" if change.content and change.withdrawn else ""
    )
    day = headings.in_utc(change.started).split()[0]
    return f"  {action:8}  {change.session[:8]}  {day}  {change.title}{taken_back}"


def _files(plan: Plan, chosen: Settings, manifest: Manifest) -> Iterator[str]:
    if any(each.machine == chosen.machine for each in plan.changes):
        yield f"\n==> {format.MANIFEST} <==\n{format.write_manifest(manifest).decode().rstrip()}"
    for change in (each for each in plan.changes if each.content):
        yield f"\n==> {format.path_of(change.session)} <==\n{change.content.decode().rstrip()}"


def _sent(plan: Plan, destination: str) -> Reply:
    sent = {each.session for each in plan.changes if each.content}
    withdrawn = {each.session for each in plan.changes} - sent
    lines = [
        sent and f"Sent {plural(len(sent), 'session')} to {destination}.",
        withdrawn and f"Withdrew {plural(len(withdrawn), 'session')} from {destination}.",
        any(each.withdrawn for each in plan.changes) and WHAT_MAY_REMAIN,
    ]
    return say_all(each for each in lines if isinstance(each, str))
