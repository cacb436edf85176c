"""`headway init`."""

import json
import os
import re
import subprocess
from pathlib import Path

import click

from headway.connectors.slack.manifest import manifest
from headway.project import location, worktrees
from headway.project.folder import ProjectError
from headway.project.state.state_file import warn_on_stderr

CONFIG = """\
# yaml-language-server: $schema=headway.schema.json
version: 1
agents:
  - name: {name}
    working_directory: .          # The repository that the agent works in.
    permission_mode: acceptEdits  # Edits, rm and mv go ahead; other commands ask in the chat first.
{for_a_team}{base}    # model: sonnet
    # budget: {{daily_usd: 20}}
    # approvers: [U0123ABCD]      # Who may approve a command in Slack or Discord. Name yourself.
    # allowed_users: [U0123ABCD]  # Who is heard. Without it, every member of the channels is.
    # chat:                       # Without it, the agent is on the web page and in the terminal.
    #   slack:
    #     channels:
    #       - id: C0123ABCD
    #         mode: mention       # Or mention_only, also in threads; or auto, to answer every message.
    #   discord:
    #     guilds:
    #       - id: 123456789012345678
    #         channels:
    #           - id: 123456789012345679
"""
FOR_A_TEAM = """\
    isolation: worktree           # Each conversation gets its own git worktree and branch. Or shared.
    scope: thread                 # Each thread is a conversation. Or channel.
    instances:
      max_concurrent: 3           # Turns at once.
"""
BASE = """\
    worktree:
      base: {branch}  # Fetched before each new worktree, so that it starts from the team's latest code.
"""
REMOTE_SECONDS = 5
ENV_EXAMPLE = """\
# Copy this to {place}, and fill in what you use.
# Headway does not start with a chat token in a file that its agent can read.
# ANTHROPIC_API_KEY=     # Not needed with a Claude Code login.
# SLACK_BOT_TOKEN=       # xoxb-…
# SLACK_APP_TOKEN=       # xapp-…
# DISCORD_BOT_TOKEN=
# HEADWAY_WEB_TOKEN=     # By default, the first start makes one and keeps it.
"""
NEXT_STEPS = """
Next:
  1. headway start      Prints a link to the web page, where you can chat at once.
  2. For Slack, create an app from slack-manifest.json at https://api.slack.com/apps,
     and fill in `chat` in headway.yaml.
  3. Put the tokens where the agent cannot read them: copy .env.example to
     {place}
  4. Put your own id under `approvers` in headway.yaml. Until somebody is named there,
     nobody in Slack or Discord can approve a command.
  5. headway doctor     Checks the login, the tokens and the channels."""


@click.command()
@click.option("--name", default="coder", show_default=True, help="The agent's name.")
def init(name: str) -> None:
    """Write a config, .env.example and a Slack app manifest here.

    A file that exists is left as it is.
    """
    from headway.config.finding import FILE_NAMES, find_config
    from headway.config.loader import user_dotenv
    from headway.config.schema import json_schema
    from headway.config.sections import NAME_PATTERN

    if not re.fullmatch(NAME_PATTERN, name):
        raise click.BadParameter("use letters, digits, `-` and `_`.", param_hint="--name")
    # A new headway.yaml would hide a herdctl.yaml.
    config = next((each for each in FILE_NAMES if Path(each).exists()), FILE_NAMES[0])
    if (above := find_config(Path.cwd())) and above.parent != Path.cwd():
        warn_on_stderr(f"In this folder, the new config takes the place of {above}.")
    is_outside = location.repository_of(str(Path.cwd())) is None
    for_a_team = is_outside or _has_commit()
    base = _default_branch() if for_a_team and not is_outside and not Path(config).exists() else None
    place = str(user_dotenv()).replace(f"{Path.home()}/", "~/", 1)
    files = {
        config: CONFIG.format(
            name=name,
            for_a_team=FOR_A_TEAM if for_a_team else "",
            base=BASE.format(branch=_in_yaml(base)) if base else "",
        ),
        ".env.example": ENV_EXAMPLE.format(place=place),
        "slack-manifest.json": json.dumps(manifest(name), indent=2) + "\n",
        "headway.schema.json": json.dumps(json_schema()) + "\n",
    }
    for file, content in files.items():
        try:
            with open(file, "x", encoding="utf-8") as new:
                new.write(content)
            click.echo(f"Wrote {file}")
        except FileExistsError:
            click.echo(f"Kept {file}, which already exists")
        except OSError as error:
            raise click.ClickException(f"Cannot write {file}: {error.strerror}.") from error
    if is_outside:
        click.echo(
            f"\nThis folder is no git repository. In {config}, set `working_directory` to the agent's,\n"
            "and add `worktree: {base: origin/main}` so that each thread starts from its latest code."
        )
    click.echo(NEXT_STEPS.format(place=place))


def _has_commit() -> bool:
    try:
        return bool(worktrees.base_of(Path.cwd()))
    except ProjectError:
        return False


def _default_branch() -> str | None:
    """The remote is asked first, since a clone's record of it may be missing or out of date."""
    if not (remotes := _ask_git("remote").split()):
        return None
    remote = "origin" if "origin" in remotes else remotes[0]
    if found := re.match(r"ref: refs/heads/(\S+)", _ask_git("ls-remote", "--symref", "--", remote, "HEAD")):
        return f"{remote}/{found[1]}"
    for name in ("HEAD", "main", "master"):
        full_name = _ask_git("rev-parse", "--verify", "--symbolic-full-name", f"refs/remotes/{remote}/{name}")
        if full_name:
            return full_name.removeprefix("refs/remotes/")
    warn_on_stderr(f"The default branch of {remote} was not found. Set `worktree.base` to it yourself.")
    return None


def _ask_git(*arguments: str) -> str:
    """Empty if it fails. With no terminal of its own, neither git nor ssh can ask for a password."""
    try:
        return subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            errors="replace",
            timeout=REMOTE_SECONDS,
            start_new_session=True,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _in_yaml(text: str) -> str:
    return text if re.fullmatch(r"\w[\w./-]*", text) else json.dumps(text)
