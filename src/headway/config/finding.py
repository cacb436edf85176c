"""Where the config file is. This imports nothing slow, so that a hook can learn that there is none."""

from pathlib import Path

FILE_NAMES = ("headway.yaml", "headway.yml", "herdctl.yaml", "herdctl.yml")


def find_config(start: Path) -> Path | None:
    candidates = (folder / name for folder in (start, *start.parents) for name in FILE_NAMES)
    return next(filter(Path.is_file, candidates), None)
