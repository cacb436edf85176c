"""`headway trigger`, `jobs`, `job`, `cancel` and `schedules`."""

import time
from typing import TYPE_CHECKING, Any

import click

from headway.cli import locating
from headway.cli.options import as_json, print_json, print_table
from headway.errors import HeadwayError
from headway.types import Json

if TYPE_CHECKING:
    from headway.app.installation import Installation
    from headway.store.database import Store
    from headway.store.run_records import Job

CANCEL_SECONDS = 30


@click.command()
@click.argument("agent")
@click.option("--schedule", metavar="NAME", help="Use this schedule's prompt and settings.")
@click.option("--prompt", metavar="TEXT", help="By default the schedule's, or else `default_prompt`.")
@locating.store_options
def trigger(agent: str, schedule: str | None, prompt: str | None, **place: Any) -> None:
    """Run an agent now, and print the result.

    It works with or without a gateway. The exit status is 1 unless the run completed.
    """
    import asyncio

    from headway.app import logs
    from headway.app import trigger as running
    from headway.app.installation import Installation
    from headway.status.runs import waiting_of

    installation = Installation.find(place["config_file"], place["state_dir"], place["database"])
    if (chosen := installation.config.agents.get(agent)) is None:
        raise HeadwayError(
            f"There is no agent named {agent}. There are: {', '.join(installation.config.agents)}."
        )
    logs.set_up(installation.secrets.scrub, "error")
    ended = asyncio.run(
        running.run(installation, chosen, schedule, prompt, lambda each: click.echo(each.id, err=True))
    )
    if ended.outcome and ended.outcome.output:
        click.echo(_printable(ended.outcome.output))
    for problem in ended.hook_problems:
        click.echo(_printable(problem), err=True)
    if waiting := waiting_of(ended):
        raise HeadwayError(
            f"The run is {waiting}. A gateway starts it then; `headway cancel {ended.id}` drops it."
        )
    if ended.outcome is None:
        raise HeadwayError(f"The run has not ended. `headway cancel {ended.id}` ends it.")
    if ended.status != "completed":
        raise HeadwayError(_printable(ended.outcome.error or "A hook failed."))


@click.command()
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=50, show_default=True, metavar="N", help="At most N."
)
@as_json
@locating.store_options
def jobs(agent: str | None, limit: int, as_json: bool, **place: Any) -> None:
    """List the unattended runs, the newest first."""
    from headway.app.installation import Installation
    from headway.store import jobs as stored

    found, described = [], []
    if Installation.find(place["config_file"], place["state_dir"], place["database"], False).has_store:
        with locating.existing_store(**place) as (installation, store):
            found = store.run_here(stored.latest, limit, agent=agent)
            described = _describe(installation, store, found)
    if as_json:
        print_json(described)
    elif found:
        rows = [
            (
                job.id,
                job.agent,
                job.schedule,
                each["waiting"] or job.status,
                _local(job.created_at),
                each["work"],
            )
            for job, each in zip(found, described, strict=True)
        ]
        print_table([("Job", "Agent", "Schedule", "Status", "Created", "Work"), *rows])
    else:
        click.echo("There have been no runs.")


@click.command()
@click.argument("key", metavar="ID")
@as_json
@locating.store_options
def job(key: str, as_json: bool, **place: Any) -> None:
    """Show one run, with its output and its webhook's body."""
    from headway.commands.run_control import body_of

    with locating.existing_store(**place) as (installation, store):
        [facts] = _describe(installation, store, [found := _find(store, key)], in_full=True)
        facts["body"] = store.run_here(body_of, found)
    if as_json:
        print_json(facts)
        return
    output, facts["hook_problems"] = facts.pop("output"), "; ".join(found.hook_problems)
    facts |= {"denied": ", ".join(facts["denied"]), "waits_until": None}
    facts["hooks"] = "not known to have finished" if found.hooks_until else None
    lines = [f"{name.replace('_', ' ').capitalize()}: {value}" for name, value in facts.items() if value]
    click.echo(_printable("\n".join([*lines, "", output or ""]).strip()))


@click.command()
@click.argument("key", metavar="ID")
@locating.store_options
def cancel(key: str, **place: Any) -> None:
    """Stop a run, drop one that waits, or remove a wake-up."""
    from headway.commands.run_control import stop
    from headway.store.schedules import remove, wake_ups

    with locating.existing_store(**place) as (installation, store):
        if any(each.id == key for each in store.run_here(wake_ups)):
            store.run_here(remove, key)
            click.echo(f"{key} is removed.")
            return
        store.run_here(stop, key)
        deadline = time.monotonic() + CANCEL_SECONDS
        while (
            (found := _find(store, key)).is_active
            and installation.gateway_is_running(store)
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)
    click.echo(
        f"{key} is marked to be cancelled, when a gateway gets to it."
        if found.is_active
        else f"{key}: {found.status}."
    )


@click.command()
@as_json
@locating.store_options
def schedules(as_json: bool, **place: Any) -> None:
    """List the schedules and wake-ups, and when each runs next."""
    from contextlib import closing

    from headway.app.installation import Installation
    from headway.status.schedules import entries

    installation = Installation.find(place["config_file"], place["state_dir"], place["database"])
    if not installation.has_store:
        installation.settle()
    with closing(installation.open_store()) as store:
        is_running = installation.gateway_is_running(store)
        found = store.run_here(entries, installation.config.agents.values(), has_gateway=is_running)
    if as_json:
        print_json([each.to_json() for each in found])
    elif found:
        rows = [
            (
                each.agent,
                each.name,
                each.timing,
                each.state,
                _local(each.next_at),
                each.last and each.last["status"],
            )
            for each in found
        ]
        print_table([("Agent", "Name", "When", "State", "Next", "Last run"), *rows])
        if not is_running:
            click.echo("No gateway is running, so none of these runs now.")
    else:
        click.echo("There are no schedules or wake-ups.")


def _describe(
    installation: "Installation", store: "Store", found: list["Job"], in_full: bool = False
) -> list[Json]:
    from headway.status.runs import job_json

    agents, is_running = installation.config.agents, installation.gateway_is_running(store)
    return [store.run_here(job_json, each, agents.get(each.agent), is_running, in_full) for each in found]


def _find(store: "Store", key: str) -> "Job":
    from headway.store import jobs as stored

    if found := store.run_here(stored.get, key):
        return found
    raise HeadwayError(f"There is no run {key}. `headway jobs` lists them.")


def _local(at: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at)) if at else ""


def _printable(text: str) -> str:
    """An agent's text must not control the terminal."""
    return "".join(each for each in text if each.isprintable() or each in "\n\t")
