"""`headway demo`."""

import asyncio

import click


@click.command()
@click.option("--web", is_flag=True, help="Open the web page instead, until Ctrl-C.")
@click.option(
    "--web-port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="By default a free one."
)
def demo(web: bool, web_port: int) -> None:
    """Take a tour on a scripted model. It needs no account."""
    from headway.demo import page, tour

    asyncio.run(page.run(web_port) if web else tour.run())
