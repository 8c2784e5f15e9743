"""The command line."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from .settings import REPOSITORY, Settings

Number = TypeVar("Number", int, float)


def at_least(lowest: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = type(lowest)(text)
        if not lowest <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {lowest:g}")
        return value

    return number


def absolute(text: str) -> Path:
    return Path(text).resolve()


def patterns(text: str) -> list[str]:
    return text.split(",")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures warren beside its peers, prints tables and writes JSON.",
        epilog=Path(__file__).with_name("method.txt").read_text(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def option(
        name: str, metavar: str, kind: Callable[[str], object], default: str, text: str
    ) -> None:
        help_text = f"{text} (default: %(default)s)"
        parser.add_argument(name, metavar=metavar, type=kind, default=default, help=help_text)

    build = REPOSITORY / "build"
    parser.add_argument("cases", nargs="*", metavar="SUITE[/CASE]", help="names or shell patterns")
    parser.add_argument("--list", action="store_true", help="show the chosen cases; run nothing")
    option("--only", "NAMES", patterns, "*", "contenders to run: patterns, separated by commas")
    parser.add_argument("--skip", metavar="NAMES", type=patterns, default=[], help="and to omit")
    option("--rounds", "N", at_least(1), "5", "rounds that count")
    option("--warmup", "N", at_least(0), "1", "rounds before those")
    option("--scale", "FACTOR", at_least(1e-6), "1", "multiplies the numbers of records and files")
    option("--warren", "FILE", absolute, f"{build}/bin/warren", "the program to measure")
    parser.add_argument(
        "--warren-option",
        metavar="WORD",
        dest="warren_options",
        action="append",
        default=[],
        help="passed to every node, as in --warren-option=--drain-rate=1G; may be repeated",
    )
    option("--tools", "DIR", absolute, f"{build}/bin", "holds the programs of bench-tools")
    option("--disk", "DIR", absolute, "/var/tmp", "on the disk for global and for disk stages")
    option("--tmpfs", "DIR", absolute, "/dev/shm", "on the tmpfs for the other stages")
    parser.add_argument("--nfs-version", choices=["3", "4.2"], default="4.2", help="(default: 4.2)")
    option("--timeout", "SECONDS", at_least(1.0), "600", "for any one command")
    option("--output", "FILE", absolute, f"{build}/bench.json", "where the JSON goes")
    parser.add_argument("--inside-guest", action="store_true", help=argparse.SUPPRESS)
    return parser


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings(**{field.name: getattr(arguments, field.name) for field in fields(Settings)})
