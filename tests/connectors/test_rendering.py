import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.connectors.discord import rendering as discord
from headway.connectors.markup.pieces import size
from headway.connectors.slack import mrkdwn
from headway.connectors.terminal import ansi
from headway.conversation.reply import Code, Reply, mono, say

FRAGMENTS = [
    *(
        "```",
        "```python\n",
        "~~~",
        "`",
        "``",
        "**",
        "*",
        "_",
        "~~",
        "|",
        "\\",
        "[",
        "](",
        ")",
        "![",
        "<",
        ">",
        "&",
    ),
    *(
        "\n",
        "\n\n",
        " ",
        "    ",
        "> ",
        "# ",
        "- ",
        "1. ",
        "---",
        "| a | b |\n|---|---|\n",
        "😀",
        "&lt;",
        "&#64;here",
    ),
    *(
        "<!channel>",
        "<!here|x>",
        "<@U123>",
        "<@123>",
        "<@&9>",
        "@everyone",
        "@",
        "here",
        "[x](!channel)",
        "[x](@U1)",
    ),
    *("https://example.invalid/a_b", "[x](https://example.invalid/|><!here>)", "<https://example.invalid>"),
]
WORD = "\0"  # Stands for a numbered word, which must come out again.
RUNS = st.builds(
    str.__mul__, st.sampled_from([*FRAGMENTS, f"{WORD} ", "x"]), st.sampled_from([1, 1, 1, 2, 60, 1200])
)
LIVE = {
    "slack": re.compile(r"<(?!https?://|mailto:|!date\^)", re.IGNORECASE),
    "discord": re.compile(r"@everyone|@here|<@[!&]?\w"),
}
LIMITS = {"slack": 3000, "discord": 2000}
platforms = pytest.mark.parametrize("platform", LIMITS)


@st.composite
def markdown(draw):
    first, *rest = "".join(draw(st.lists(st.one_of(RUNS, st.just(WORD)), max_size=14))).split(WORD)
    return first + "".join(f" ж{number}ж {part}" for number, part in enumerate(rest))


def pieces(platform, reply):
    if platform == "slack":
        return [piece["text"] for piece in mrkdwn.render(reply, "coder")]
    return [piece.content for piece in discord.render(reply, "coder")]


def check(platform, texts):
    for text in texts:
        assert 0 < size(text) <= LIMITS[platform]
        assert text.count("```") % 2 == 0
        assert not LIVE[platform].search(text if platform == "slack" else "".join(text.split("```")[::2]))


@platforms
@given(markdown())
def test_any_markdown_fits_is_balanced_is_whole_and_pings_nobody(platform, text):
    texts = pieces(platform, Reply(markdown=text))
    check(platform, texts)
    shown = re.sub(r"\n?```[\w+#.-]*\n?", "", "".join(texts), flags=re.ASCII).replace("%D0%B6", "ж")
    assert set(re.findall(r"ж\d+ж", text)) <= set(re.findall(r"ж\d+ж", shown))


@platforms
@given(markdown(), st.floats(0, 1))
def test_a_draft_cut_anywhere_is_as_safe(platform, text, share):
    check(
        platform, pieces(platform, Reply(markdown=text[: int(len(text) * share)], is_draft=True, footer="…"))
    )


@platforms
@given(markdown())
def test_names_and_commands_stay_text(platform, text):
    check(platform, pieces(platform, say(text, mono(text), code=Code(text=text), footer=text)))


SAMPLE = """## Plan
A **bold** _move_, `a<b`, snake_case and [docs](https://example.invalid/?a=1&b=2).

- one
  - two

| Name | N |
|---|--:|
| ab | 10 |
"""
TABLE = "```\nName │ N\n─────┼───\nab   │ 10\n```"


def test_markdown_in_slack():
    line = "A *bold* _move_, `a&lt;b`, snake_case and <https://example.invalid/?a=1&amp;b=2|docs>."
    assert pieces("slack", Reply(markdown=SAMPLE)) == [f"*Plan*\n\n{line}\n\n• one\n    • two\n\n{TABLE}"]


def test_markdown_in_discord():
    line = "A **bold** *move*, `a<b`, snake_case and [docs](<https://example.invalid/?a=1&b=2>)."
    assert pieces("discord", Reply(markdown=SAMPLE)) == [f"**Plan**\n\n{line}\n\n• one\n    • two\n\n{TABLE}"]


def test_an_agent_cannot_drive_the_terminal():
    assert "\x1b" not in ansi.render(Reply(markdown="\x1b]52;c;eA==\x07 and &#27;[2J"))


@pytest.mark.parametrize("path", ["~a_/b_c~d", "wiki/Foo_(bar)", "?q=YQ=="])
def test_a_bare_address_is_a_link_and_is_not_escaped(path):
    reply = Reply(markdown=f"See (https://example.invalid/{path}).")
    assert pieces("slack", reply) == [f"See (<https://example.invalid/{path}>)."]
    assert pieces("discord", reply) == [reply.markdown]
