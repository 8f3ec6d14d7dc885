"""The `hlmgrowth` command."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from hlmgrowth.demo import demo


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="hlmgrowth", description="Hierarchical linear models of change."
    )
    parser.add_argument("--version", action="version", version=f"hlmgrowth {version('hlmgrowth')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="run Bryk & Raudenbush's analysis on simulated data")
    parser.parse_args(argv)
    print(demo())
    return 0
