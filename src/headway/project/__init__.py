"""Project state, checkpoints and recovery, as plain files under `.epct/`.

The names in `__all__` are Headway's public Python API. They load on first use, because hooks import
this package's smallest modules and must start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headway.project.checkpoints.checkpoint import Checkpoint
    from headway.project.checkpoints.previews import Restore
    from headway.project.folder import ProjectError
    from headway.project.project import Project

__all__ = ["Checkpoint", "Project", "ProjectError", "Restore"]
_MODULES = {
    "Checkpoint": "checkpoints.checkpoint",
    "Project": "project",
    "ProjectError": "folder",
    "Restore": "checkpoints.previews",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
