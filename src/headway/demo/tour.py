"""The tour in the terminal: an old decision is found, a context fills, and the work survives."""

import shutil
from pathlib import Path

import click

from headway.app.services import gateway_of
from headway.connectors.terminal.connector import TerminalConnector
from headway.connectors.terminal.piped import exchange
from headway.demo.model import ScriptedModel, Step
from headway.demo.stage import LOGIN, NOTICE, earlier_session, staged
from headway.errors import HeadwayError
from headway.project.git.process import git

OLD_REQUEST = "End a session after 20 minutes. The shop's tills are shared, and people walk away."
OLD_ANSWER = "It now ends after 20 idle minutes, so an open till cannot be used by the next person."
EXPIRY = """IDLE_LIMIT = timedelta(minutes=20)


def has_expired(session, now):
    return now - session.last_used_at > IDLE_LIMIT
"""
FIRST_REQUEST = "End a session when its cookie expires, after a day."
COOKIE = """def set_cookie(response, session):
    lifetime = timedelta(days=1).total_seconds()
    response.set_cookie("session", session.id, max_age=lifetime)
"""
RULE = "Never log a password."
DECISION = "Add a rate limit to the login: five tries a minute, and never lock an account."
ERROR_CODE = "E4021"
OLD_OUTPUT = f"{ERROR_CODE}: clock skew in legacyLogin.py"
LIMITED = LOGIN.replace("    return", "    limiter.admit(user)\n    return")


async def run() -> None:
    click.secho("Headway demo\n", bold=True)
    click.echo(NOTICE + "\n")
    async with staged() as (installation, model):
        agent = installation.config.agent("coder")
        login = agent.folder / "login.py"
        (agent.folder / "callers.log").write_text(f"14 callers checked\n{OLD_OUTPUT}\n")
        await _two_earlier_sessions(agent.folder, model)
        terminal = TerminalConnector(agent, installation.state.path / "files")
        async with gateway_of(installation, lambda _: [terminal], grace=0) as (_, store):

            async def say(text: str, *steps: Step) -> None:
                model.plan(*steps)
                click.secho(f"> {text}", bold=True, fg="green")
                await exchange(terminal, store, text)

            _chapter("Two earlier sessions of plain Claude Code said that they were done. Only one landed")
            await say("!recall end session")
            await say("!why HEAD")

            _chapter("The agent answers a question from those sessions")
            await say(
                "Why are people logged out so soon?",
                Step(
                    tools=[("mcp__headway__recall", {"query": "session minutes"})],
                    tokens=19_800,
                ),
                Step(
                    "You asked for 20 minutes twelve days ago, because the tills are shared.", tokens=20_400
                ),
            )
            _check(
                "people walk away" in "".join(model.calls[-1].texts), "`recall` gave the model that request."
            )

            _chapter("A rule is pinned, and the work begins")
            await say(f"!pin {RULE}")
            await say(
                DECISION,
                Step(tools=[("Read", {"file_path": str(login)})], tokens=24_410),
                Step(tools=[("Write", {"file_path": str(login), "content": LIMITED})], tokens=48_950),
                Step("Each login now passes the limiter first.", tokens=71_200),
            )
            await say(
                "Check every caller.",
                Step(tools=[("Bash", {"command": "cat callers.log"})], tokens=90_500),
                Step("All 14 callers handle a refusal.", tokens=122_003),
            )
            await say("!status")

            _chapter("The context fills. People are warned, and the model is not")
            await say("Review the sessions module.", Step("It needs no change.", tokens=131_800))
            await say("Review the password reset.", Step("It should share the limiter.", tokens=152_400))
            await say("Make it share the limiter.", Step("It does now.", tokens=166_990))

            _chapter("Claude Code compacts. Headway checkpoints first, and puts the brief back")
            await say("Now write the tests.", Step("Six tests cover the limiter.", tokens=27_300))
            _chapter("A second compaction. The early decision is still there, word for word")
            await say("!compact")
            await say("go on", Step("I will tidy up next.", tokens=26_000))
            _show_brief(model)

            _chapter("The agent looks up a line of tool output that its context has lost")
            had_lost_it = ERROR_CODE not in "".join(model.calls[-1].texts)
            await say(
                "What was that warning about the clock?",
                Step(tools=[("mcp__headway__recall", {"query": "clock warning"})], tokens=26_500),
                Step(f"It was {OLD_OUTPUT}.", tokens=27_400),
            )
            _check(
                had_lost_it and ERROR_CODE in "".join(model.calls[-1].texts),
                "`recall` gave the model that line.",
            )

            _chapter("A shell command loses a file, after an approval. One command undoes the turn")
            await say(
                "Clear out the build files.",
                Step(tools=[("Bash", {"command": "git rm --force --quiet login.py"})], tokens=28_100),
                Step("Removed.", tokens=28_400),
            )
            await say("!allow")
            await say("!undo")
            await say("!confirm")
            _check(
                login.is_file() and login.read_text() == LIMITED,
                "login.py is back, with its uncommitted edit.",
            )

            _chapter("A handoff moves the work to a fresh session")
            await say(
                "!handoff finish the tests",
                Step("Done: the limiter and six tests. Next: test the reset path.", tokens=29_000),
                Step("The limiter is in. I will test the reset path next.", tokens=21_700),
            )
    click.echo(
        "Next: `headway install` brings this into your Claude Code, and `headway demo --web` shows the page."
    )


async def _two_earlier_sessions(folder: Path, model: ScriptedModel) -> None:
    """The first one's work is thrown away, and the second one's is committed."""
    for name, code, request, answer, days_ago in (
        ("cookies.py", COOKIE, FIRST_REQUEST, "Done! All tests pass.", 20),
        ("sessions.py", EXPIRY, OLD_REQUEST, OLD_ANSWER, 12),
    ):
        model.plan(Step(tools=[("Write", {"file_path": str(folder / name), "content": code})]), Step(answer))
        await earlier_session(folder, request, days_ago)
    (folder / "cookies.py").unlink()
    git(folder, "add", "sessions.py")
    git(
        folder,
        "-c",
        "user.name=Headway",
        "-c",
        "user.email=",
        "commit",
        "-m",
        "End idle sessions",
    )


def _chapter(title: str) -> None:
    click.secho(f"── {title} ".ljust(min(shutil.get_terminal_size().columns, 100), "─") + "\n", fg="yellow")


def _show_brief(model: ScriptedModel) -> None:
    *_, compaction, first = model.calls
    sent = "\n".join(first.texts)
    brief = sent[sent.find("<headway-brief>") : sent.find("</headway-brief>")].partition("\n\n")[2]
    _check(
        compaction.is_compaction and RULE in brief and DECISION in brief,
        "The first call after the compaction held this brief:",
    )
    click.secho("\n".join(f"  {line}" for line in brief.splitlines()) + "\n", fg="cyan")


def _check(holds: bool, claim: str) -> None:
    if not holds:
        raise HeadwayError(f"The demo went wrong. This is not so: {claim}")
    click.echo(f"✓ {claim}\n")
