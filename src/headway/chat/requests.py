"""How a request for approval is shown: exactly what would run, with nothing hidden."""

import json
import re
from typing import Literal, NamedTuple

from headway.agent.launch import Request, granted_rules
from headway.replies import words
from headway.replies.reply import Button, Code, File, Line, Reply, mono, say, say_lines
from headway.types import Json

TOKEN_PREFIX = "req-"
QUESTION_TOOL = "AskUserQuestion"
PLAN_TOOL = "ExitPlanMode"
SHOWN_CHARACTERS = 6000
OUTCOME_CHARACTERS = 300
TICK = re.compile(r"([+-])(\d)")  # What the buttons of a question with several choices send.
DONE = "done"
WITHDRAWN = "⏹️ No longer open, and nothing was allowed: the turn has ended."
# These can make a command look like another one.
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")


class Decision(NamedTuple):
    verb: Literal["allow", "deny", "answer"]
    text: str


def permission(request: Request, token: str, minutes: float, people: Line) -> tuple[Reply, str | None]:
    """The reply, and the content of its file if what would run is too long for a message."""
    is_plan = request.tool == PLAN_TOOL
    scope = [] if is_plan else _scope(request.grants)
    buttons = [
        Button(label="Allow", command=f"!allow {token}"),
        *([Button(label="Allow for this session", command=f"!allow {token} session")] if scope else []),
        Button(label="Deny", command=f"!deny {token}", danger=True),
    ]
    footer = f"Answer with !allow{', !allow session' if scope else ''} or !deny. {_deadline(minutes)}"
    if is_plan:
        plan = str(request.input.get("plan") or "")
        return say_lines(
            ["📋 ", *_calling(people), "The agent asks you to approve its plan."],
            markdown=plan,
            footer=footer,
            buttons=buttons,
        ), None
    lines: list[Line] = [["🔐 ", *_calling(people), "The agent asks to use ", mono(request.tool)]]
    if path := request.input.get("file_path"):
        lines[0] += [" on ", mono(_visible(str(path)))]
    if request.warning:
        lines.append([f"⚠️ {_visible(request.warning)}"])
    if scope:
        lines.append(["For this session would also allow: ", mono(_visible(", ".join(scope)))])
    code = _exactly(request)
    if len(code.text) <= SHOWN_CHARACTERS:
        return say_lines(*lines, code=code, footer=footer, buttons=buttons), None
    lines.append(
        [f"It has {len(code.text):,} characters. This is the start; the attached file has all of it."]
    )
    file = File(name="request.txt", key=f"request/{token}")
    start = Code(text=code.text[: SHOWN_CHARACTERS // 4], language=code.language)
    return say_lines(*lines, code=start, footer=footer, buttons=buttons, file=file), code.text


def question(asked: Json, token: str, minutes: float, people: Line, ticked: set[str]) -> Reply:
    lines: list[Line] = [["❓ ", *_calling(people), asked["question"]]]
    buttons = []
    for number, option in enumerate(asked.get("options", []), 1):
        label, choice = option["label"], str(number)
        lines.append(
            [f"{number}. {label}" + (f": {option['description']}" if option.get("description") else "")]
        )
        if asked.get("multiSelect"):
            label, choice = (f"☑ {label}", f"-{number}") if choice in ticked else (label, f"+{number}")
        buttons.append(Button(label=label, command=f"!answer {token} {choice}"))
    how = "Press one, or reply with its number"
    if asked.get("multiSelect"):
        buttons.append(Button(label="Done", command=f"!answer {token} {DONE}"))
        how = "Press all that apply and then Done, or reply with numbers such as 1,2"
    return say_lines(*lines, footer=f"{how} or in your own words. {_deadline(minutes)}", buttons=buttons)


def closed(card: Reply, outcome: str) -> Reply:
    return card.changed(buttons=[], footer=words.one_line(outcome, OUTCOME_CHARACTERS))


def approves_nothing() -> Reply:
    return say(
        "☝️ That approves nothing, and the request above is still open. Use its buttons, or send ",
        mono("!allow"),
        " or ",
        mono("!deny REASON"),
        ".",
    )


def chosen(asked: Json, text: str) -> str:
    """Option numbers become their labels. Anything else is the person's own answer."""
    labels = {str(number): option["label"] for number, option in enumerate(asked.get("options", []), 1)}
    picks = re.split(r"[,\s]+", text)
    return ", ".join(labels[pick] for pick in picks) if set(picks) <= labels.keys() else text


def _exactly(request: Request) -> Code:
    match request.tool, request.input:
        case "Bash", {"command": str(command)} if not request.input.get("dangerouslyDisableSandbox"):
            return Code(text=_visible(command), language="sh")
        case "Edit", {"old_string": str(old), "new_string": str(new)}:
            every = ["@@ every occurrence @@"] if request.input.get("replace_all") else []
            return Code(
                text=_visible("\n".join([*every, *_signed("-", old), *_signed("+", new)])), language="diff"
            )
        case "Write", {"content": str(content)}:
            return Code(text=_visible("\n".join(_signed("+", content))), language="diff")
    return Code(text=_visible(json.dumps(request.input, indent=2, ensure_ascii=False)), language="json")


def _scope(grants: list[Json]) -> list[str]:
    modes = [f"mode {grant['mode']}" for grant in grants if "mode" in grant]
    return [
        *granted_rules(grants),
        *modes,
        *(path for grant in grants for path in grant.get("directories", [])),
    ]


def _signed(sign: str, text: str) -> list[str]:
    return [sign + line for line in text.split("\n")]


def _visible(text: str) -> str:
    return INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _calling(people: Line) -> Line:
    return [*people, " "] if people else []


def _deadline(minutes: float) -> str:
    return f"No answer within {words.duration(minutes * 60)} is a denial."
