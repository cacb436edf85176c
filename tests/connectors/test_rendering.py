import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.connectors.discord import rendering as discord
from headway.connectors.markup.pieces import size
from headway.connectors.slack import rendering as slack
from headway.connectors.terminal import ansi
from headway.connectors.web import rendering as web
from headway.replies.reply import Button, Code, Reply, Section, mono, say
from tests.peers import discord_rules, slack_rules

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
        "言",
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
        rendered = slack.render(reply, "coder")
        for piece in rendered:
            for blocks in (piece.blocks, piece.rich_blocks or []):
                slack_rules.check_message({"text": piece.text, "blocks": blocks}, is_edit=True)
                check_blocks(blocks)
        return [piece.text for piece in rendered]
    return [piece.content for piece in discord.render(reply, "coder")]


def check_blocks(blocks):
    """Only a section is parsed, so that is the one place where a mention could come alive."""
    for block in blocks:
        assert block["type"] in ("section", "header", "table", "actions")
        if block["type"] == "section":
            assert block["text"]["verbatim"] and not LIVE["slack"].search(block["text"]["text"])
        elif block["type"] == "header":
            assert not set(block["text"]["text"]) & set("<@")
        for cell in (cell for row in block.get("rows", []) for cell in row):
            assert {each["type"] for each in cell["elements"][0]["elements"]} <= {"text", "link"}


def check(platform, texts):
    for text in texts:
        assert 0 < size(text) <= LIMITS[platform]
        assert text.count("```") % 2 == 0
        if platform == "discord":  # An address is left whole. `allowed_mentions` keeps it from notifying.
            text = re.sub(r"https?://[^\s<>]+", "", "".join(text.split("```")[::2]))
        assert not LIVE[platform].search(text)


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


def shown_everywhere(reply):
    """The text that a reader gets on each platform, and the page's links."""

    def flat(node):
        return node if isinstance(node, str) else "".join(map(flat, node["children"]))

    page = {"children": web.render(reply)["markdown"]}
    return [
        html.unescape("".join(pieces("slack", reply))),
        "".join(pieces("discord", reply)),
        ansi.render(reply),
        flat(page),
    ]


STEPS = [
    "__init__",
    "_",
    "*",
    "**",
    "~",
    "~~",
    "/",
    ".",
    "a",
    "я",
    "%41",
    "@here",
    "&copy;",
    "&amp;",
    "(b)",
    "[1]",
    "#",
    "?q=",
]
ADDRESSES = st.builds(
    lambda steps, end: f"https://example.invalid/{''.join(steps)}{end}",
    st.lists(st.sampled_from([*STEPS, "x" * 150]), max_size=8),
    st.sampled_from(["z", "/", "=", ".py"]),
)
SETTINGS = [
    "{}",
    "See {}.",
    "({})",
    "**{}**, then",
    "_a {} b_",
    "~~{}~~",
    "- {}",
    "> {}",
    "# {}",
    "<{}>",
    "| h |\n|-|\n| {} |",
]


@given(ADDRESSES, st.sampled_from(SETTINGS))
def test_rendering_never_changes_an_address(address, setting):
    for text in shown_everywhere(Reply(markdown=setting.format(address))):
        assert re.search(re.escape(address) + r"(?![\w/])", text)
    for text in shown_everywhere(say(f"See {address} now", footer=address))[:3]:
        assert text.count(address) == 2


@pytest.mark.parametrize(
    "text", ["2*3*4", "2**3**4", "a*b*c", "pkg/__init__.py", "src/**/*.py and lib/**/*.js"]
)
def test_sums_and_names_are_not_emphasis(text):
    shown = shown_everywhere(Reply(markdown=text))
    assert {each.replace("\u200b", "").replace("\\", "") for each in shown} == {text}


def test_emphasis_still_works_beside_letters():
    assert pieces("slack", Reply(markdown="**A**pple, これは**大事**です, *2*3*")) == [
        "*A*pple, これは*大事*です, _2*3_"
    ]


def test_a_long_table_is_cut_into_real_ones_that_each_have_the_header():
    rows = [f"| row {number} | {'x' * 40} |" for number in range(150)]
    rendered = slack.render(Reply(markdown="\n".join(["| Name | N |", "|---|--:|", *rows])), "coder")
    tables = [block for piece in rendered for block in piece.rich_blocks]
    firsts = [[slack_rules.texts_in(row)[0] for row in table["rows"]] for table in tables]
    assert [each for names in firsts for each in names[1:]] == [f"row {number}" for number in range(150)]
    assert {names[0] for names in firsts} == {"Name"} and len(tables) == len(rendered) == 3
    assert [each["align"] for each in tables[0]["column_settings"]] == ["left", "right"]


def test_labels_titles_and_footers_are_within_their_limits():
    assert pieces("slack", say("a", buttons=[Button(label="😀" * 75, command="!a")])) == ["a"]
    for title, footer in (("t" * 300, None), ("t", "f" * 2100), ("t" * 250, "f" * 2000)):
        sections = [Section(title=title, lines=[["x" * 900]])] * 4
        for piece in discord.render(Reply(title="T", sections=sections, footer=footer), "coder"):
            embeds = [piece.embed.to_dict()] if piece.embed else []
            assert discord_rules.is_message({"content": piece.content, "embeds": embeds})
