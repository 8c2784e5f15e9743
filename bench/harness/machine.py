"""Describes the hardware and the programs that were measured."""

import os
import platform
from pathlib import Path

from .processes import BenchError, Command, run
from .results import Record
from .settings import REPOSITORY, Settings


def first_line(command: Command, settings: Settings) -> str | None:
    try:
        return run(command, settings.timeout).strip().partition("\n")[0]
    except (BenchError, OSError):
        return None


def describe_machine(settings: Settings) -> Record:
    cpu_info = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in cpu_info if line.startswith("model name"))
    return {
        "kernel": platform.release(),
        "cpu": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "load_average": os.getloadavg()[0],
        "filesystems": {
            role: first_line(["findmnt", "-no", "FSTYPE", "--target", path], settings)
            for role, path in (("disk", settings.disk), ("tmpfs", settings.tmpfs))
        },
    }


def describe_versions(settings: Settings, programs: set[str]) -> Record:
    """A program that is absent or does not tell has the version None."""
    commands: dict[str, Command] = {
        "repository": ["git", "-C", REPOSITORY, "describe", "--always", "--dirty"],
        "libfuse": ["pkg-config", "--modversion", "fuse3"],
    }
    for program in sorted(programs):
        path = str(settings.warren) if program == "warren" else program
        commands[program] = [path, "--version"]
    return {name: first_line(command, settings) for name, command in commands.items()}
