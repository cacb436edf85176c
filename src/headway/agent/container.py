"""Running Claude Code in a container, through the `docker` command.

The SDK starts a small script in place of Claude Code, and the script runs `docker run`. Everything else
travels over standard input and output, so the meter, approvals, hooks and tools work as on the host.
"""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from headway.agent import container_host
from headway.agent.launch import Launch, StartFailed
from headway.agent.reaper import LABEL, VARIABLE
from headway.config.settings import Agent, Docker
from headway.project.folder import UNTRUSTED_REPOSITORY, Folder

DEFAULT_IMAGE = "headway-agent"
DOCKERFILE = Path(__file__).with_name("Dockerfile")
HOME = "/home/agent"
ROOTLESS = re.compile(r'name=rootless|"rootless": ?true')  # As Docker says it, and as Podman does.
# By name only: Docker takes each value from its own environment, so none is ever an argument.
PASSED_ON = rf"$(env | sed -n -E 's/^((ANTHROPIC|CLAUDE|DISABLE)_[A-Z0-9_]*|{VARIABLE})=.*/--env \1/p')"


def image_of(docker: Docker) -> str:
    return docker.image or docker.base_image or DEFAULT_IMAGE


def check_engine(docker: Docker) -> None:
    """An agent that asks for a container never falls back to the host."""
    if shutil.which("docker") is None:
        raise StartFailed("`docker.enabled` is set, but there is no `docker` command. Install Docker.")
    if problem := _failure_of("version", "--format", "{{.Server.Version}}"):
        raise StartFailed(f"`docker.enabled` is set, but no Docker engine answers: {problem}")
    if _failure_of("image", "inspect", image := image_of(docker)):
        build = f"docker build --tag {image} {shlex.quote(str(DOCKERFILE.parent))}"
        raise StartFailed(f"Docker has no image {image}. Pull it, or build Headway's own: {build}")


def environment(launch: Launch) -> dict[str, str]:
    """The folder has one path inside and out, so that the SDK and we find the transcripts."""
    return {"CLAUDE_CONFIG_DIR": str(launch.claude_home)}


def write_launcher(launch: Launch, scratch: Path, tags: list[str], program: str = "claude") -> Path:
    docker = launch.agent.docker
    if any("\n" in value for value in docker.env.values()):
        raise StartFailed("Docker cannot pass a `docker.env` value that has a line break.")
    env_file = scratch / "env"
    env = {"HOME": HOME, **container_host.git_variables(launch.agent, launch.folder)}
    user = container_host.user_for(launch.agent, is_rootless := _is_rootless())
    if is_rootless:
        env["IS_SANDBOX"] = "1"  # Or Claude Code refuses bypassPermissions to a root that is not the host's.
    env_file.write_text("".join(f"{name}={value}\n" for name, value in (env | docker.env).items()))
    passed_on = container_host.network_variables(launch.agent)
    flags = [
        *("--name", f"headway-{tags[-1]}", "--user", user, "--workdir", str(launch.folder)),
        *("--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--env-file", str(env_file)),
        *_repeated("--label", [f"{name}={value}" for name, value in docker.labels.items()]),
        *_repeated("--label", [f"{LABEL}{tag}" for tag in tags]),
        *_repeated("--env", passed_on),
        *_limits(docker),
        *_mounts(launch, scratch, container_host.files_named_by(passed_on)),
    ]
    # The SDK moves the config folder when it resumes from a database, so the script reads it late.
    home = '--mount "type=bind,\\"source=$CLAUDE_CONFIG_DIR\\",\\"target=$CLAUDE_CONFIG_DIR\\""'
    hand_over = f'chown -R {shlex.quote(user)} "$CLAUDE_CONFIG_DIR"\n' if os.getuid() == 0 else ""
    script = scratch / "claude"
    run = f"docker run --rm --interactive --init {PASSED_ON} {shlex.join(flags)} {home}"
    script.write_text(f'#!/bin/sh\n{hand_over}exec {run} {shlex.quote(image_of(docker))} {program} "$@"\n')
    script.chmod(0o700)
    return script


def write_problem(agent: Agent) -> str | None:
    """Why the container could not write its folder. That happens only when Headway runs as root."""
    folder, docker = agent.folder.stat(), agent.docker
    is_root_s = agent.isolation == "worktree" or (folder.st_uid == 0 and not folder.st_mode & 0o002)
    if os.getuid() or not is_root_s or docker.user or docker.workspace_mode == "ro" or _is_rootless():
        return None
    return (
        "Its container does not run as root, so it cannot write a folder or a worktree that is root's. "
        f"Give {agent.folder} to another user and run Headway as that user, or set `docker.user`."
    )


def _is_rootless() -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        info = subprocess.run(
            ["docker", "info", "--format", "{{json .}}"], capture_output=True, text=True, timeout=20
        )
        return bool(ROOTLESS.search(info.stdout))
    return False


def _limits(docker: Docker) -> list[str]:
    limits = {
        "--network": docker.network,
        "--memory": docker.memory,
        "--cpu-shares": docker.cpu_shares,
        "--cpu-period": docker.cpu_period,
        "--cpu-quota": docker.cpu_quota,
        "--pids-limit": docker.pids_limit,
    }
    flags = [part for flag, value in limits.items() if value for part in (flag, str(value))]
    return flags + _repeated("--publish", docker.ports)


def _mounts(launch: Launch, scratch: Path, files: list[Path]) -> list[str]:
    agent, config, folder = launch.agent, launch.host.config, launch.worktree or launch.agent.folder
    home = launch.claude_home
    assert home is not None
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    read_only = agent.docker.workspace_mode == "ro"
    shown = [*files, *(each.path for each in agent.plugins)]
    for settings in scratch.glob("*.json"):
        settings.chmod(0o644)  # Its folder keeps it private on the host.
        shown.append(settings)
    binds = _worktree_binds(folder, read_only) if launch.worktree else [_bind(folder, folder, read_only)]
    binds += [_bind(path, path, True) for path in shown]
    # What the host acts on must not be the agent's to change, and what it keeps secret not its to read.
    trusted = [config.file, folder / ".git/config", folder / ".git/hooks", folder / ".epct/local"]
    (store := Folder.find(folder).store).mark(UNTRUSTED_REPOSITORY)
    trusted.append(Path(store.path()).parent)  # Every checkpoint.
    binds += [_bind(path, path, True) for path in trusted if path and _is_in(path, folder)]
    if _is_in(dotenv := config.folder / ".env", folder):
        binds.append(_bind(Path(os.devnull), dotenv, True))
    if _is_in(state := launch.host.state_dir, folder):
        binds.append(_bind(_empty_copy(state, [home, *shown], scratch / "empty"), state, True))
    return [
        *_repeated("--mount", binds),
        *_repeated("--tmpfs", [f"{HOME}:exec,mode=1777", *agent.docker.tmpfs]),
        *_repeated("--volume", agent.docker.volumes),
    ]


def _empty_copy(folder: Path, mount_points: list[Path], copy: Path) -> Path:
    """An empty folder to mount over `folder`. A tmpfs would get mode 0700, and Podman would fill it."""
    copy.mkdir()
    for path in (each for each in mount_points if each.is_relative_to(folder)):
        (inner := copy / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        inner.mkdir() if path.is_dir() else inner.touch()
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755)
    return copy


def _worktree_binds(folder: Path, read_only: bool) -> list[str]:
    """A worktree needs its repository's git directory, but none of the main checkout's files."""
    project = Folder.find(folder)
    assert project.repository
    top, own, common = map(Path, project.repository)
    checkpoints = Path(project.store.make_directory("")).parent
    trusted = [top / ".git", own / "commondir", common / "config", common / "hooks", checkpoints]
    return [_bind(each, each, read_only) for each in (top, common)] + [
        _bind(each, each, True) for each in trusted if each.exists()
    ]


def _is_in(path: Path, folder: Path) -> bool:
    return path.exists() and not path.is_symlink() and path.is_relative_to(folder)


def _bind(source: Path, target: Path, read_only: bool) -> str:
    """The value is one CSV record, so a path with a comma is quoted."""
    fields = (f"source={source}", f"target={target}")
    quoted = ('"{}"'.format(field.replace('"', '""')) for field in fields)
    return ",".join(["type=bind", *quoted, *(["readonly"] if read_only else [])])


def _repeated(flag: str, values: list[str]) -> list[str]:
    return [part for value in values for part in (flag, value)]


def _failure_of(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=20)
    except subprocess.TimeoutExpired:
        return "it did not answer in 20 seconds"
    return done.stderr.strip() or "it gave no reason" if done.returncode else None
