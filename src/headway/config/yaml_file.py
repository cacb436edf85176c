"""Reading one YAML file into mappings, lists and text.

Scalars stay text and the settings' types convert them. So an unquoted id keeps every digit, `no` is
a word wherever a word is expected, and `${VARIABLE}` works in any field.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from headway.config.problems import Key, Place, Problems

MAX_BYTES = 256 * 1024
MAX_VALUES = 100_000  # With aliases expanded.


class _TooLarge(Exception):
    pass


def read_mapping(
    path: Path, problems: Problems, named_at: Place | None = None, max_bytes: int = MAX_BYTES
) -> dict[str, Any] | None:
    """The file's top-level mapping. None, and an error in `problems`, if it has none."""
    top = Place(path, 1)
    try:
        if path.stat().st_size > max_bytes:
            raise _TooLarge(f"the file is over the limit of {max_bytes // 1024:,} KiB")
        node = YAML(typ="safe", pure=True).compose(path.read_text(encoding="utf-8-sig"))
        data = node and _convert(node, path, problems, count())
    except OSError as error:
        problems.error(named_at or top, f"cannot read {path}: {error.strerror}")
    except UnicodeDecodeError:
        problems.error(top, "the file is not UTF-8 text. Save it as UTF-8.")
    except MarkedYAMLError as error:
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        problems.error(Place(path, error.problem_mark.line + 1), f"not valid YAML: {problem}.{hint}")
    except YAMLError as error:
        problems.error(top, f"not valid YAML: {str(error).splitlines()[0]}. Save it as UTF-8 text.")
    except RecursionError:
        problems.error(top, "the file nests too deeply, or an alias refers to itself")
    except _TooLarge as error:
        problems.error(top, str(error))
    else:
        if isinstance(data, dict):
            return data
        problems.error(top, "expected `key: value` lines" if data else "the file is empty")
    return None


def _convert(node: Node, path: Path, problems: Problems, values: Iterator[int]) -> Any:
    if next(values) > MAX_VALUES:
        raise _TooLarge(f"the file's aliases expand to more than {MAX_VALUES:,} values")
    if isinstance(node, SequenceNode):
        return [_convert(item, path, problems, values) for item in node.value]
    if not isinstance(node, MappingNode):
        return None if str(node.tag).endswith(":null") else node.value
    own: dict[str, Any] = {}
    inherited: dict[str, Any] = {}
    for key_node, value_node in node.value:
        place = Place(path, key_node.start_mark.line + 1)
        value = _convert(value_node, path, problems, values)
        if not isinstance(key_node, ScalarNode):
            problems.error(place, "a key must be plain text. Put quotes around a value that starts with {")
        elif key_node.value == "<<":
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    problems.error(place, "`<<` takes a mapping, or a list of them")
                    break
                inherited = merge_flat(source, inherited)
        elif key_node.value in own:
            problems.error(place, f"`{key_node.value}` is given twice. Keep one.")
        else:
            own[Key.at(key_node.value, place)] = value
    return merge_flat(inherited, own)


def merge_flat(low: dict[str, Any], high: dict[str, Any]) -> dict[str, Any]:
    """Like `low | high`, but the winning key, and so its place, is kept too."""
    return {key: value for key, value in low.items() if key not in high} | high


def merge(low: dict[str, Any], high: dict[str, Any]) -> dict[str, Any]:
    """Maps merge and everything else replaces."""
    merged = merge_flat(low, high)
    for key, value in high.items():
        if isinstance(value, dict) and isinstance(low.get(key), dict):
            merged[key] = merge(low[key], value)
    return merged
