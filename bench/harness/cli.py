"""Chooses the cases, runs them and keeps the report."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from .case import Case
from .guest import run_in_guest
from .machine import describe_machine, describe_versions
from .options import make_parser, settings_from
from .processes import BenchError
from .results import Record, case_record, has_failed
from .runner import measure
from .settings import Settings
from .suites import all_cases
from .table import print_case, print_summary

TOOLS = ("bench-load", "bench-discard", "bench-nodes", "interleave")
INTERRUPTED = 130


class UsageError(Exception):
    """The command line asks for something that cannot be done."""


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def require_matches(patterns: Iterable[str], names: list[str], kind: str) -> None:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(f"no {kind} matches {pattern!r}; --list shows them")


def choose(arguments: argparse.Namespace, settings: Settings) -> list[Case]:
    wanted = [name if "/" in name else f"{name}/*" for name in arguments.cases] or ["*"]
    cases = all_cases(settings)
    require_matches(wanted, [case.name for case in cases], "case")
    names = [contender.name for case in cases for contender in case.contenders]
    require_matches(arguments.only + arguments.skip, names, "contender")

    kept = {n for n in names if matches(n, arguments.only) and not matches(n, arguments.skip)}
    chosen = [
        replace(case, contenders=contenders)
        for case in cases
        if matches(case.name, wanted)
        if (contenders := [contender for contender in case.contenders if contender.name in kept])
    ]
    if not chosen:
        raise UsageError("--only and --skip leave these cases no contender; --list shows them")
    return chosen


def check_setup(settings: Settings, programs: set[str], output: Path) -> None:
    needed = [settings.tools / tool for tool in TOOLS]
    for path in needed + ([settings.warren] if "warren" in programs else []):
        if not (path.is_file() and os.access(path, os.X_OK)):
            raise UsageError(
                f"there is no program {path}; build the targets warren and bench-tools, "
                "or give --warren and --tools"
            )
    directories = {"--disk": settings.disk, "--tmpfs": settings.tmpfs, "--output": output.parent}
    for option, path in directories.items():
        if not (path.is_dir() and os.access(path, os.W_OK)):
            raise UsageError(f"{path} is not a writable directory; choose another {option}")


def run_cases(cases: list[Case], settings: Settings, report: Record, inside_guest: bool) -> None:
    on_nfs = [case for case in cases if case.name.startswith("nfs/")]
    for case in cases:
        if inside_guest or case not in on_nfs:
            print(f"{case.name}: {case.description}", flush=True)
            record = case_record(case, measure(case, settings, on_nfs=inside_guest))
            report["cases"].append(record)
            print_case(record)
    if on_nfs and not inside_guest:
        inner = run_in_guest(on_nfs, settings)
        report["guest_machine"] = inner["machine"]
        report["cases"] += inner["cases"]


def benchmark(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    cases = choose(arguments, settings)
    if arguments.list:
        for case in cases:
            names = " ".join(contender.name for contender in case.contenders)
            print(f"{case.name:<28} {case.description}\n{'':<28}   {names}")
        return 0

    programs = {c.program for case in cases for c in case.contenders if c.program}
    check_setup(settings, programs, arguments.output)
    report: Record = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": describe_machine(settings),
        "versions": {} if arguments.inside_guest else describe_versions(settings, programs),
        "settings": asdict(settings),
        "cases": [],
    }
    try:
        run_cases(cases, settings, report, arguments.inside_guest)
    finally:  # An interrupted run keeps the cases it finished.
        arguments.output.write_text(json.dumps(report, indent=1, default=str) + "\n")
    if not arguments.inside_guest:
        print_summary(report["cases"])
        print(f"Wrote {arguments.output}")
    return 1 if any(map(has_failed, report["cases"])) else 0


def main() -> int:
    # Both signals unwind like Ctrl-C, so that nothing stays mounted.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return benchmark(make_parser().parse_intermixed_args())
    except (UsageError, BenchError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
