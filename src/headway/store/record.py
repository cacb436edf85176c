"""What all stored records have in common. A new field needs a default, or old ones would not load."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from headway.types import Json


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json")

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
