"""The context meter. Standard library only, and quick to import: hooks and the status line use it."""

from typing import Any

Row = dict[str, Any]  # Of a transcript, or a frame of the stream.
