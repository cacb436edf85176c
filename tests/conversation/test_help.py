import pytest

from headway.chat.help import help_reply
from headway.chat.table import COMMANDS, COMMON, command_of, parse


def text(topic):
    return str(help_reply(topic).to_json())


def test_it_shows_a_dozen_and_all_on_request():
    shown = {name for name, each in COMMANDS.items() if f"'{each.usage}'" in text("") and name == each.name}
    assert shown == COMMON and len(shown) == 12
    assert all(f"'{each.usage}'" in text("ALL") for each in COMMANDS.values())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_it_takes(name):
    command, typed = COMMANDS[name], COMMANDS[name].example.partition(" → ")[0]
    assert command_of(typed) is command and command.takes(parse(typed)[1]) and len(command.summary) <= 100
    assert f"'{typed}'" in text(f"!{name}")


def test_a_mistyped_topic_gets_a_suggestion():
    assert "'!recall'" in text("recal")
