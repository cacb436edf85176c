"""The context meter. Standard library only, and quick to import: hooks and the status line use it."""
