"""The coordinator on one core, driven over real connections as if by many nodes."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from ..case import Case, Contender, Limit, Ratio, Sample
from ..job import Warren, free_endpoint
from ..processes import Command, Daemon
from ..settings import Settings
from ..site import Site

NODES = (10, 1000)
PROCESSES = 8
FILES = 64_000
FILE_MEMORY_BYTES = 4096  # In the coordinator and its journal.
REQUEST_US = 10
GROWTH_RATIO = 0.5


def drive(nodes: int, site: Site) -> Sample:
    warren = site.settings.warren
    home = site.new_directory(site.tmpfs, "job")
    stored = site.new_directory(site.stored, "global")
    endpoint = free_endpoint()
    site.run(warren, "keygen", home / "key")
    job: Command = ["--job", "load", "--key", home / "key"]
    first, *others = sorted(os.sched_getaffinity(0))
    serve: Command = ["coordinator", *job, "--global", stored, "--state", home]
    coordinator = Daemon(
        ["taskset", "-c", str(first), warren, *serve, "--listen", endpoint], home / "log"
    )
    try:
        output = site.run(
            *("taskset", "-c", ",".join(map(str, others or [first]))),
            *(site.settings.tools / "bench-nodes", *job, f"--coordinator={endpoint}"),
            *(f"--pid={coordinator.pid}", f"--nodes={nodes}", f"--processes={PROCESSES}"),
            f"--files={site.settings.scaled(FILES // nodes // PROCESSES)}",
        )
    finally:
        coordinator.destroy()
        shutil.rmtree(home)
    requests, seconds, cpu_seconds, joining = map(float, output.split())
    return {
        "request_us": seconds * 1e6 / requests,
        "request_cpu_us": cpu_seconds * 1e6 / requests,
        "joining_s": joining,
    }


def cases(settings: Settings) -> Iterator[Case]:
    few, many = (f"warren-{nodes}-nodes" for nodes in NODES)
    yield Case(
        "checkpoint",
        f"{PROCESSES} processes a node create {settings.scaled(FILES):,} files, in 5 requests each",
        [Contender(f"warren-{n}-nodes", partial(drive, n), Warren.program) for n in NODES],
        [Ratio("request_cpu_us", many, few, GROWTH_RATIO)],
        [Limit("request_us", many, REQUEST_US), Limit("request_cpu_us", many, REQUEST_US)],
        size_bytes=settings.scaled(FILES) * FILE_MEMORY_BYTES,
    )
