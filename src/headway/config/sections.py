"""What all settings are made of."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

NOT_ACTED_ON = "A herdctl key that Headway accepts, warns about and does not act on."
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"

Ignored = Annotated[Any, Field(description=NOT_ACTED_ON, exclude=True)]
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Id = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_-]+$"),
    WithJsonSchema({"type": ["string", "integer"]}),
]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]


class ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _take_choices_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        choices = {each.lower(): each for each in _choices(cls.model_fields[str(info.field_name)].annotation)}

        def chosen(given: Any) -> Any:
            return choices.get(given.lower(), given) if isinstance(given, str) else given

        return list(map(chosen, value)) if isinstance(value, list) else chosen(value)


def _choices(annotation: Any) -> Iterator[str]:
    for each in get_args(annotation):
        yield from [each] if get_origin(annotation) is Literal else _choices(each)
