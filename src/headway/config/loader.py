"""Finding the fleet file and resolving it, with its agent files and sub-fleets, into one `Config`."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, get_args

from dotenv import dotenv_values

from headway.config.finding import find_config
from headway.config.problems import ConfigError, Key, Place, Problems, listed, place_of
from headway.config.settings import (
    FLEET_ONLY_DOCKER_KEYS,
    Agent,
    Fleet,
    FleetReference,
    GatewaySettings,
    Web,
    WorkingDirectory,
)
from headway.config.unattended import Webhooks
from headway.config.validation import ACCESS_LISTS, Validator
from headway.config.yaml_file import merge, read_mapping
from headway.context.locating import claude_home

DEFAULT_AGENT = "claude"
MAX_FILES = 1000

Layer = dict[str, Any]


@dataclass(frozen=True)
class Config:
    folder: Path
    agents: dict[str, Agent]
    file: Path | None = None
    title: str | None = None
    web: Web = field(default_factory=Web)
    gateway: GatewaySettings = field(default_factory=GatewaySettings)
    webhooks: Webhooks = field(default_factory=Webhooks)
    dotenv: dict[str, str] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list)
    files: tuple[Path, ...] = ()  # All that it is read from, with the `.env` beside it.

    @property
    def uses_containers(self) -> bool:
        return any(agent.docker.enabled for agent in self.agents.values())

    @property
    def working_directories(self) -> list[Path]:
        return [agent.folder for agent in self.agents.values()]

    def agent(self, name: str | None) -> Agent:
        """The named agent, or the only one."""
        if name is None and len(self.agents) == 1:
            return next(iter(self.agents.values()))
        if name is None or name not in self.agents:
            problem = f"There is no agent named {name}." if name else "There are several agents."
            raise ConfigError(f"{problem} Choose one with --agent: {', '.join(self.agents)}.")
        return self.agents[name]


def user_dotenv() -> Path:
    """For the tokens of a config that lies where its agents can read. The `.env` beside a config wins."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "headway", ".env")


def load_config(file: Path | None = None, environment: Mapping[str, str] = os.environ) -> Config:
    """Load `file`, or the nearest fleet file. With neither, run one agent in the current folder."""
    file = file or find_config(Path.cwd())
    if file is None:
        # Someone's own terminal, so their own Claude Code settings apply.
        agent = Agent(
            name=DEFAULT_AGENT,
            working_directory=WorkingDirectory(root=Path.cwd()),
            setting_sources=["user", "project", "local"],
            permission_mode=_own_permission_mode(Path.cwd()),
        )
        return Config(Path.cwd(), {agent.name: agent})
    file = file.resolve()
    dotenv = _read_dotenv(user_dotenv()) | _read_dotenv(file.parent / ".env")
    resolver = _Resolver({**dotenv, **environment})
    fleet = resolver.add_fleet(file, _Lineage())
    if not resolver.agents and not resolver.problems.errors:
        resolver.problems.error(Place(file, 1), "there are no agents. Add one under `agents`.")
    resolver.problems.raise_errors()
    assert fleet is not None
    title = " · ".join(filter(None, [fleet.fleet.name, fleet.fleet.description])) or None
    return Config(
        file.parent,
        resolver.agents,
        file,
        title,
        fleet.web,
        fleet.gateway,
        fleet.webhooks,
        dotenv,
        listed(resolver.problems.warnings),
        (*resolver.files, file.parent / ".env"),
    )


def _own_permission_mode(folder: Path) -> Any:
    """`permissions.defaultMode`, by Claude Code's order of precedence. A repository cannot set a bypass."""
    field, own = Agent.model_fields["permission_mode"], Path(claude_home(), "settings.json")
    for file in (folder / ".claude/settings.local.json", folder / ".claude/settings.json", own):
        with suppress(OSError, ValueError, LookupError, TypeError):
            mode = json.loads(file.read_bytes())["permissions"]["defaultMode"]
            if mode in ("bypassPermissions", "auto") and file != own:
                continue
            return mode if mode in get_args(field.annotation) and mode != "delegate" else "default"
    return field.default


def _read_dotenv(path: Path) -> dict[str, str]:
    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class _Lineage:
    """What a sub-fleet takes from the fleets above it."""

    files: tuple[Path, ...] = ()
    prefix: str = ""
    defaults: Layer = field(default_factory=dict)
    overrides: Layer = field(default_factory=dict)


class _Resolver:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.problems = Problems()
        self.agents: dict[str, Agent] = {}
        self._validator = Validator(env, self.problems)
        self._fleet_names: set[str] = set()
        self.files: list[Path] = []

    def add_fleet(
        self,
        file: Path,
        above: _Lineage,
        reference: FleetReference | None = None,
        named_at: Place | None = None,
    ) -> Fleet | None:
        if (data := self._read(file, named_at)) is None:
            return None
        top, prefix, overrides = Place(file, 1), above.prefix, above.overrides
        if reference:
            # A sub-fleet's overrides change its file. Those that are agent keys go to each of its agents.
            given = _layer(reference.overrides)
            for_agents = {key: each for key, each in given.items() if key in Agent.model_fields}
            data = merge(data, {key: each for key, each in given.items() if key not in for_agents})
            overrides = merge(for_agents, overrides)
        data = self._validator.clean(Fleet, data, top)
        fleet = self._validator.build(Fleet, data, top)
        if reference:
            prefix += f"{reference.name or (fleet and fleet.fleet.name) or file.parent.name}."
            self._check_sub_fleet(prefix, data, named_at or top)
        defaults = merge(above.defaults, _layer(data.get("defaults")))
        lineage = _Lineage((*above.files, file), prefix, defaults, overrides)
        for index, entry in enumerate(data["agents"] if isinstance(data.get("agents"), list) else []):
            if isinstance(entry, dict):
                self._add_agent(entry, place_of(data, ("agents", index), top), lineage)
        for index, child in enumerate(fleet.fleets if fleet else []):
            place = place_of(data, ("fleets", index), top)
            path = (file.parent / os.path.expanduser(child.path)).resolve()
            if path in lineage.files:
                chain = " → ".join(os.path.relpath(each) for each in (*lineage.files, path))
                self.problems.error(place, f"the fleets form a cycle: {chain}")
            else:
                # Validation copies mappings. The raw one has the keys that know their lines.
                raw = child.model_copy(update={"overrides": data["fleets"][index].get("overrides", {})})
                self.add_fleet(path, lineage, raw, place)
        return fleet

    def _check_sub_fleet(self, prefix: str, data: Layer, place: Place) -> None:
        if prefix in self._fleet_names:
            self.problems.error(place, f"two fleets are named `{prefix[:-1]}`. Give one another `name`.")
        self._fleet_names.add(prefix)
        for key in data.keys() & {"web", "gateway", "webhooks"}:
            self.problems.warn(
                place_of(data, (key,), place), f"`{key}` is acted on only in the top fleet file"
            )

    def _add_agent(self, entry: Layer, place: Place, lineage: _Lineage) -> None:
        own, overrides = entry, {}
        if "path" in entry:
            for key in entry.keys() - {"path", "overrides"}:
                message = f"`{key}` cannot stand beside `path`. Put it under `overrides`."
                self.problems.error(place_of(entry, (key,), place), message)
            if not isinstance(entry.get("overrides") or {}, dict):
                self.problems.error(place, "`overrides` must hold `key: value` lines")
            path = os.path.expanduser(str(self._validator.expand(entry["path"], place)))
            file = (place.file.parent / path).resolve()
            if (data := self._read(file, place)) is None:
                return
            own, overrides, place = data, _layer(entry.get("overrides")), Place(file, 1)
            self._check_docker_keys(own, lineage.defaults, place)
        merged = merge(merge(merge(lineage.defaults, _layer(own)), overrides), lineage.overrides)
        names_folder = "working_directory" in merged
        merged = _anchor_paths(self._validator.clean(Agent, merged, place), place)
        if (agent := self._validator.build(Agent, merged, place)) is None:
            return
        name = lineage.prefix + agent.name
        if name in self.agents:
            self.problems.error(place_of(merged, ("name",), place), f"two agents are named `{name}`")
        if agent.permission_mode == "delegate":
            message = "Claude Code no longer has the permission mode `delegate`; `default` is used"
            self.problems.warn(place_of(merged, ("permission_mode",), place), message)
            agent = agent.model_copy(update={"permission_mode": "default"})
        needs_repository = agent.isolation == "worktree" and names_folder
        if needs_repository and _is_still_to_be_set(agent.folder, lineage.files[0].parent):
            message = (
                "set `working_directory` to a git repository. Until then, conversations get no worktrees"
            )
            self.problems.warn(place_of(merged, ("isolation",), place), message)
            agent = agent.model_copy(update={"isolation": "shared"})
        for key in agent.schedules:
            self._check_schedule(agent, key, partial(place_of, merged, fallback=place))
        self.agents[name] = agent.model_copy(update={"name": name})

    def _check_schedule(self, agent: Agent, name: str, line_of: Callable[[tuple[str, ...]], Place]) -> None:
        schedule, path = agent.schedules[name], ("schedules", name)
        if schedule.post_to and not agent.channel_named(schedule.post_to):
            message = "`post_to` must be the id or the name of one channel that the agent lists"
            self.problems.error(line_of((*path, "post_to")), message)
        if schedule.has_other_days_in_herdctl:
            self.problems.warn(
                line_of((*path, "cron" if schedule.cron else "expression")),
                f"`schedules.{name}` runs on other days than under herdctl, because it sets both day fields. "
                "Write `*` for one of them, or make it two schedules.",
            )

    def _check_docker_keys(self, own: Layer, defaults: Layer, place: Place) -> None:
        """An agent may be able to edit its own file, so that file cannot loosen its container."""
        docker, granted = _layer(own.get("docker")), _layer(defaults.get("docker"))
        widening = [key for key in docker if key in FLEET_ONLY_DOCKER_KEYS]
        for key, narrow in (("enabled", "true"), ("workspace_mode", "ro")):
            if key in granted and str(docker.get(key, narrow)).lower() not in (narrow, granted[key]):
                widening.append(key)
        for key in widening:
            message = (
                f"`docker.{key}` widens access, so only the fleet file may set it: use `overrides` there"
            )
            self.problems.error(place_of(own, ("docker", key), place), message)

    def _read(self, file: Path, named_at: Place | None) -> Layer | None:
        self.files.append(file)
        if len(self.files) > MAX_FILES:
            raise ConfigError(f"The config reads more than {MAX_FILES} files, which is the limit.")
        return read_mapping(file, self.problems, named_at)


def _is_still_to_be_set(working_directory: Path, config_folder: Path) -> bool:
    """Whether it is still what `headway init` writes outside a repository. That config must start."""
    folders = (config_folder, *config_folder.parents)
    return working_directory == config_folder and not any((each / ".git").exists() for each in folders)


def _layer(data: object) -> Layer:
    """One layer of an agent's settings, with herdctl's old key name brought up to date."""
    if not isinstance(data, dict):
        return {}
    renamed = {Key.at("working_directory", key.place): data[key] for key in data if key == "workspace"}
    # An empty section changes nothing below it. An empty access list does: it admits nobody.
    kept = {key: value for key, value in data.items() if value is not None or key in ACCESS_LISTS}
    return {key: value for key, value in (renamed | kept).items() if key != "workspace"}


def _anchor_paths(agent: Layer, place: Place) -> Layer:
    """Make each path absolute, from the folder of the file that declares it."""

    def anchored(value: Any, key: str, inner: str) -> Any:
        text = value.get(inner) if isinstance(value, dict) else value
        if not isinstance(text, str):
            return value
        folder = place_of(agent, (key, inner), place).file.parent
        path = str((folder / os.path.expanduser(text)).resolve())
        return {**value, inner: path} if isinstance(value, dict) else path

    folder = agent.get("working_directory", {})
    if isinstance(folder, dict):
        folder = {"root": str(place.file.parent), **folder}
    result = {**agent, "working_directory": anchored(folder, "working_directory", "root")}
    if isinstance(agent.get("plugins"), list):
        result["plugins"] = [anchored(plugin, "plugins", "path") for plugin in agent["plugins"]]
    return result
