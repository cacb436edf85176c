"""The `headway` command."""


def main() -> None:
    from headway.cli.root import headway

    headway(prog_name="headway")
