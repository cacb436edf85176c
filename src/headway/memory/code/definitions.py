"""Finding a function or a class in a file, by its name and by indentation.

Unless a project configures it, git's own search takes only what begins a line, so it finds no method.
"""

import re

KEYWORDS = "def|class|func|fn|fun|function|sub|type|struct|enum|interface|trait|impl|module|object|record"
TYPES = r"(?:[\w<>\[\],*&:]+ +)*[*&]?"
CLOSES = re.compile(r"[)\]}{]|end\b")


def lines_defining(lines: list[str], name: str) -> range | None:
    """`name` may be `Class.method`."""
    within = range(len(lines))
    *outer, inner = re.split(r"\.|::", name)
    for each in outer:
        around = _definition(lines, within, each)
        if around and _definition(lines, around, inner):  # In Go, methods stand apart.
            within = around
    return _definition(lines, within, inner)


def _definition(lines: list[str], within: range, name: str) -> range | None:
    word = rf"{re.escape(name)}(?![\w$])"
    forms = (
        rf"\s*(?:[\w()]+ )*?(?:{KEYWORDS})\*? +(?:\([^)]*\) *)?(?:self\.)?{word}",
        rf"\s*(?:export )?(?:const|let|var|val) +{word}",
        rf"\s*(?!(?:return|if|while|for|await|else|new)\b){TYPES}{word} *\([^;]*(?:\{{|[,(])\s*$",
        rf"{TYPES}{word} *(?:\([^;]*$|[:=])",
    )
    having = [at for at in within if name in lines[at] and len(lines[at]) < 500]
    start = next((at for form in forms for at in having if re.match(form, lines[at])), None)
    return None if start is None else range(start, _end(lines, start))


def _end(lines: list[str], start: int) -> int:
    end, depth = start + 1, _indentation(lines[start])
    for at in range(start + 1, len(lines)):
        if text := lines[at].strip():
            own = _indentation(lines[at])
            if own < depth or (own == depth and not CLOSES.match(text)):
                break
            end = at + 1
    return end


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
