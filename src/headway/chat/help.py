"""`!help`: the few commands that most people need, all of them, or one with an example."""

from difflib import get_close_matches

from headway.chat.call import Call
from headway.chat.table import COMMANDS, COMMON, GROUPS, Command
from headway.replies.reply import Button, Line, Reply, Section, mono, say, say_lines

TITLE = "Headway commands"


async def show_help(call: Call) -> Reply:
    return help_reply(call.argument)


def help_reply(topic: str) -> Reply:
    if not (name := topic.strip().lstrip("!/").lower()):
        footer = "!help all lists the rest, and !help undo explains one. Anything else goes to the agent."
        button = Button(label="All commands", command="!help all")
        return Reply(title=TITLE, sections=_sections(COMMON), footer=footer, buttons=[button])
    if name == "all":
        return Reply(title=f"All {TITLE}", sections=_sections(set(COMMANDS)))
    if not (command := COMMANDS.get(name)):
        return unknown(name)
    others: list[Line] = [["Also: ", mono(f"!{alias}")] for alias in command.aliases]
    typed, _, effect = command.example.partition(" → ")
    return say_lines(_line(command), ["For example, ", mono(typed), f" {effect}."], *others)


def unknown(name: str) -> Reply:
    close = get_close_matches(name, COMMANDS, n=1)
    guess: Line = [" Did you mean ", mono(f"!{close[0]}"), "?"] if close else []
    return say("Unknown command ", mono(f"!{name[:40]}"), ".", *guess, " ", mono("!help"), " lists them.")


def _sections(names: set[str]) -> list[Section]:
    lines = {title: [_line(each) for each in group if each.name in names] for title, group in GROUPS.items()}
    return [Section(title=title, lines=each) for title, each in lines.items() if each]


def _line(command: Command) -> Line:
    return [mono(command.usage), f" {command.summary}"]
