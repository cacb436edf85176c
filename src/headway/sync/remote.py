"""Reaching the remote from Headway's own repository, with the checkout's credentials and URL rewrites."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from headway.errors import HeadwayError, Outdated
from headway.project.git.origin import URL, address_of
from headway.project.git.process import Git, GitError, fields, git
from headway.redaction import hide
from headway.sync.mirror import REFS, Mirror, machines_in

NAME = "headway-sync"  # The remote's name, in the config that each command gets.
OF_TRANSPORT = re.compile(r"(?:credential|http|protocol|ssh|url)\.|core\.(?:askpass|gitproxy|sshcommand)\b")
OF_A_REMOTE = ("proxy", "proxyauthmethod", "receivepack", "uploadpack", "vcs")
LISTING_SECONDS = 30
LOGIN = re.compile(r"(?<=://)[^/\s]*@")

Config = list[tuple[str, str]]


def checked(target: str, checkout: str) -> str:
    """What to remember of a remote that a person named. A folder is relative to the current one."""
    if f"remote.{target}.url" in dict(_config_in(git(checkout, "config", "--list", "-z"))):
        return target
    if not target.startswith("-") and (URL.fullmatch(target) or target.startswith("file://")):
        return target
    if "/" in target or (target and os.path.exists(os.path.join(target, "HEAD"))):
        return os.path.abspath(os.path.expanduser(target))
    raise HeadwayError(
        f"There is no remote named “{target}” here. Give one that `git remote` lists, or a URL."
    )


def without_login(text: str) -> str:
    return LOGIN.sub("", text)


class Remote:
    def __init__(self, mirror: Mirror, checkout: str, target: str, seconds: float | None) -> None:
        """With no time limit in `seconds`, a person is there, and git may ask for a password."""
        self._mirror, self._checkout, self._target = mirror, checkout, target
        self._deadline = seconds and time.monotonic() + seconds
        listings = Git(checkout, "config", "--list", "-z"), mirror.git("config", "--list", "-z")
        config, own = (_config_in(each.output()) for each in listings)
        self._urls = self._urls_in(config)
        # The global config applies by itself, but not what it includes only for the checkout.
        self._env = _as_variables(
            [
                *(each for each in config if OF_TRANSPORT.match(each[0]) and each not in own),
                *(
                    (f"remote.{NAME}.{key}", value)
                    for key in OF_A_REMOTE
                    for value in _values(config, f"remote.{target}.{key}")
                ),
                (f"remote.{NAME}.url", self._urls[0]),
                *((f"remote.{NAME}.pushurl", each) for each in self._urls[1:2]),
            ]
        )

    def destination(self) -> str:
        """Where a push really goes. It must be the place that is fetched from."""
        if len({address_of(each, self._checkout) for each in self._urls}) > 1:
            raise HeadwayError(
                f"The remote {self._target} fetches from and pushes to different places: "
                f"{without_login(', '.join(self._urls))}. Give the URL of one to `headway sync --to`."
            )
        listed = os.fsdecode(self._mirror.git("remote", "-v", env=self._env).output())
        url = without_login(re.findall(rf"(?m)^{NAME}\t(.*) \(push\)$", listed)[0])
        return url if _is_a_url(self._target) else f"{self._target} ({url})"

    def ask_for_refs(self) -> Git:
        """Its answer is for `refs`. The caller can do other work meanwhile."""
        return self._git("ls-remote", NAME, f"{REFS}*")

    def refs(self, asking: Git) -> dict[str, str]:
        """Each machine's commit."""
        return machines_in(self._wait(asking, "Cannot reach", LISTING_SECONDS))

    def fetch(self, refs: Mapping[str, str]) -> dict[str, str]:
        """Makes the mirror like the remote. Returns git's reason for each ref that could not be fetched."""
        here, failures = self._mirror.refs(), {}
        self._mirror.remove(here.keys() - refs.keys())
        if changed := [machine for machine, commit in refs.items() if here.get(machine) != commit]:
            with suppress(GitError):
                self._fetch(changed)
                return {}
        for machine in changed:  # One damaged ref must not keep the others away.
            try:
                self._fetch([machine])
            except GitError as error:
                failures[machine] = str(error)
        return failures

    def push(self, machine: str, commit: str, replaces: str | None) -> None:
        ref = REFS + machine
        options = ["--quiet", "--no-signed", "--no-follow-tags", f"--force-with-lease={ref}:{replaces or ''}"]
        try:
            self._wait(self._git("push", *options, NAME, f"{commit}:{ref}"), "Could not send to")
        except GitError:
            with suppress(GitError):
                if self.refs(self.ask_for_refs()).get(machine) != replaces:
                    raise Outdated from None
            raise
        self._mirror.set_ref(machine, commit)

    def _fetch(self, machines: list[str]) -> None:
        """With a depth, the remote leaves out the files that are here already, and any commit's parents."""
        self._mirror.expect_changes()
        options = ["--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"]
        refspecs = (f"+{REFS}{each}:{REFS}{each}" for each in machines)
        self._wait(self._git("fetch", *options, NAME, *refspecs), "Could not fetch from")

    def _git(self, *arguments: str) -> Git:
        return self._mirror.git(*arguments, env=self._env, may_ask=not self._deadline)

    def _wait(self, running: Git, failure: str, most: float = float("inf")) -> bytes:
        try:
            left = self._deadline and max(round(self._deadline - time.monotonic()), 1)
            return running.output(seconds=left and min(left, most))
        except GitError as error:
            raise GitError(hide(without_login(f"{failure} {self._target}: {error}"))) from error

    def _urls_in(self, config: Config) -> list[str]:
        """The one to fetch from, and then any to push to."""
        if urls := _values(config, f"remote.{self._target}.url"):
            return [urls[0], *_values(config, f"remote.{self._target}.pushurl")]
        if _is_a_url(self._target):
            return [self._target]
        raise HeadwayError(
            f"This checkout has no remote named {self._target}. Add it, or give `headway sync --to` one."
        )


def _is_a_url(target: str) -> bool:
    return ":" in target or os.path.isabs(target)


def _config_in(listing: bytes) -> Config:
    pairs = (each.partition("\n") for each in fields(listing))
    return [(key, value if has_one else "true") for key, has_one, value in pairs]


def _values(config: Config, key: str) -> list[str]:
    return [value for each, value in config if each == key]


def _as_variables(config: Config) -> dict[str, str]:
    """Other users can read a command's options, and these may hold a token."""
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(config))}
    for number, (key, value) in enumerate(config, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
