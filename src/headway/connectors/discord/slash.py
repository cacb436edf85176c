"""Discord's slash commands, made from the one table of commands."""

from collections.abc import Awaitable, Callable
from typing import Any

import discord
from discord import app_commands

from headway.chat.table import COMMANDS, Command, Order

Take = Callable[[discord.Interaction, str, bool], Awaitable[None]]
PUBLIC = "Show the answer to everyone here"


def slash_commands(take: Take) -> list[app_commands.Command[Any, ..., None]]:
    """`take` gets the interaction, the command as it would be typed, and whether to answer in private."""
    return [_slash(name, command, take) for name, command in COMMANDS.items()]


def _slash(name: str, command: Command, take: Take) -> app_commands.Command[Any, ..., None]:
    only_looks = command.order is Order.LOOKS

    # discord.py reads a command's options from its callback's signature, so each shape needs its own.
    async def bare(interaction: discord.Interaction) -> None:
        await take(interaction, f"!{name}", False)

    @app_commands.describe(text=command.arguments or "-")
    async def with_text(interaction: discord.Interaction, text: str = "") -> None:
        await take(interaction, f"!{name} {text}", False)

    @app_commands.describe(public=PUBLIC)
    async def look(interaction: discord.Interaction, public: bool = False) -> None:
        await take(interaction, f"!{name}", not public)

    @app_commands.describe(text=command.arguments or "-", public=PUBLIC)
    async def look_at(interaction: discord.Interaction, text: str = "", public: bool = False) -> None:
        await take(interaction, f"!{name} {text}", not public)

    shapes: tuple[Any, Any] = (look, look_at) if only_looks else (bare, with_text)
    summary = command.summary if name == command.name else f"The same as /{command.name}"
    return app_commands.Command(name=name, description=summary, callback=shapes[bool(command.arguments)])
