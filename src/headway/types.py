"""The type aliases that every package uses."""

import os
from typing import Any

Json = dict[str, Any]
StrPath = str | os.PathLike[str]
