"""Checking raw mappings against the settings, and wording what is wrong."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from headway.config.problems import Place, Problems, place_of
from headway.config.sections import NAME_PATTERN, NOT_ACTED_ON, ConfigSection
from headway.config.settings import Agent, Fleet

SectionT = TypeVar("SectionT", bound=ConfigSection)
Path = tuple[str | int, ...]

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
# Written with no entries, these admit nobody. Taking the default would admit everybody.
ACCESS_LISTS = ("allowed_users", "approvers")
# These hold agents' settings. Their variables are expanded after the merge, when the unused keys are known.
LAYERS = ("defaults", "agents", "overrides")
WORDING = {
    "missing": "is missing",
    "list_type": "must be a list, such as [one, two]",
    "dict_type": "must hold `key: value` lines",
    "model_type": "must hold `key: value` lines",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
}


class Validator:
    def __init__(self, env: Mapping[str, str], problems: Problems) -> None:
        self._env = env
        self._problems = problems

    def clean(self, section: type[ConfigSection], data: Any, place: Place, path: Path = ()) -> Any:
        """Expand variables, and drop the keys that are empty, unknown or not acted on."""
        if isinstance(data, list):
            return [self.clean(section, item, place, path) for item in data]
        if not isinstance(data, dict):
            return self.expand(data, place)
        kept: dict[str, Any] = {}
        for key, value in data.items():
            here, where = (*path, key), getattr(key, "place", place)
            field = section.model_fields.get(key)
            if field is None:
                self._problems.error(where, f"unknown key `{_dotted(here)}`. {_suggest_key(key, section)}")
            elif field.description == NOT_ACTED_ON:
                self._problems.warn(where, f"`{_dotted(here)}` is a herdctl key that Headway does not act on")
            elif value is None:
                kept.update({key: []} if key in ACCESS_LISTS else {})
            elif key in LAYERS:
                kept[key] = value
            elif (inner := section_in(field.annotation)) is None:
                kept[key] = self.expand(value, where)
            elif get_origin(field.annotation) is dict and isinstance(value, dict):
                kept[key] = {
                    name: self.clean(inner, each, where, (*here, name))
                    for name, each in value.items()
                    if each is not None
                }
            else:
                kept[key] = self.clean(inner, value, where, here)
        return kept

    def expand(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(each, getattr(key, "place", place)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.expand(each, place) for each in value]
        if not isinstance(value, str):
            return value

        def look_up(match: re.Match[str]) -> str:
            name, default = match.groups()
            if default is not None:
                return self._env.get(name) or default
            if name not in self._env:
                self._problems.error(place, f"${{{name}}} is not set. Set it in the environment or in .env.")
            return self._env.get(name, match[0])

        return VARIABLE.sub(look_up, value)

    def build(self, section: type[SectionT], data: dict[str, Any], place: Place) -> SectionT | None:
        try:
            return section.model_validate(data)
        except ValidationError as failure:
            for error in failure.errors():
                if isinstance(error["input"], str) and VARIABLE.search(error["input"]):
                    continue  # Already reported as not set.
                where = place_of(data, error["loc"], place)
                self._problems.error(where, f"`{_dotted(error['loc'])}` {_explain(error)}")
        return None


def _explain(error: ErrorDetails) -> str:
    given, context = error["input"], error.get("ctx", {})
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f"cannot be {given!r}. {_suggest(str(given), choices)}Choose from: {', '.join(choices)}."
    if error["type"] == "string_pattern_mismatch":
        # The value is not repeated: a common mistake here is a token in place of a variable's name.
        if error["loc"][-1] == "url":
            return "must begin with http:// or https://"
        if str(error["loc"][-1]).endswith("_env"):
            return "must be the name of an environment variable, such as MY_BOT_TOKEN, not the token itself"
        if context["pattern"] == NAME_PATTERN:
            return "may have only letters, digits, `-` and `_`, and starts with a letter or digit"
        if error["loc"][-1] == "id" or isinstance(error["loc"][-1], int):
            return f"must be an id, such as C0123ABCD or 1234567890, not {given!r}"
    if error["type"] == "value_error":
        return f"is not complete: {context['error']}"
    wording = WORDING.get(error["type"]) or re.sub("^(Input|String) should", "must", error["msg"])
    return f"{wording}, not {given!r}" if isinstance(given, str) and len(given) < 30 else wording


def _suggest_key(key: str, section: type[ConfigSection]) -> str:
    if section is Fleet and key in Agent.model_fields:
        return "It belongs to an agent: move it under one, or under `defaults`."
    known = [name for name, field in section.model_fields.items() if field.description != NOT_ACTED_ON]
    return _suggest(key, section.model_fields).strip() or f"Known keys: {', '.join(known)}."


def _suggest(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word, list(choices), n=1)
    return f"Did you mean `{close[0]}`? " if close else ""


def section_in(annotation: Any) -> type[ConfigSection] | None:
    if isinstance(annotation, type) and issubclass(annotation, ConfigSection):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _dotted(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str) and step != "[key]")
