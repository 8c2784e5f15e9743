"""Runs cases on NFS, by starting bench/run again inside tests/tools/nfs-guest."""

import json
import subprocess
import sys
from collections.abc import Sequence
from typing import cast

from .case import Case
from .processes import BenchError
from .results import Record
from .settings import REPOSITORY, Settings
from .site import scratch_directory

CLIENTS = 4
DELAY = "2500us"  # Emulation slows the processor so much that this stands for an ordinary LAN.


def run_in_guest(cases: Sequence[Case], settings: Settings) -> Record:
    """Returns the report of the inner run, which prints its own tables."""
    names = sorted({contender.name for case in cases for contender in case.contenders})
    turns = sum(len(case.contenders) for case in cases) * (settings.warmup + settings.rounds)
    guest = [
        str(REPOSITORY / "tests/tools/nfs-guest"),
        *("-n", str(CLIENTS), "-d", DELAY, "-v", settings.nfs_version),
        *("-t", str(round(settings.timeout * (turns + 1)))),
    ]
    inner = [
        *(sys.executable, str(REPOSITORY / "bench/run"), *(case.name for case in cases)),
        "--inside-guest",
        "--output=report.json",
        "--disk=/mnt/scratch",
        f"--only={','.join(names)}",
        f"--rounds={settings.rounds}",
        f"--warmup={settings.warmup}",
        f"--scale={settings.scale}",
        f"--timeout={settings.timeout}",
        f"--tools={settings.tools}",
        f"--warren={settings.warren}",
        *(f"--warren-option={option}" for option in settings.warren_options),
    ]
    with scratch_directory(settings.disk) as shared:
        with subprocess.Popen([*guest, "--", *inner], cwd=shared) as process:
            try:
                status = process.wait()
            finally:
                process.terminate()
        report = shared / "report.json"
        if status not in (0, 1) or not report.exists():
            raise BenchError(f"the NFS guest exited with {status}; see its messages above")
        return cast(Record, json.loads(report.read_text()))
