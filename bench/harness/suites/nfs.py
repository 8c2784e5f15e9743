"""Four nodes on four NFS clients. These cases run in the guest."""

import shutil
from collections.abc import Iterator
from functools import partial

from ..case import Case, Contender, Ratio, Sample, on_each
from ..guest import CLIENTS
from ..job import Warren
from ..load import SMALL_FILE_BYTES, Load
from ..mounts import Direct, Filesystem, Mount
from ..processes import seconds_for
from ..settings import KIB, Settings
from ..site import Site
from ..workloads import load_case, write_and_verify
from . import copy
from .read import OF_DIRECT, read_twice

JOB = Warren(nodes=CLIENTS, stage="disk")

# Record size, records, and for the time until durable, the required ratio and the goal.
INTERLEAVED = [(1000, 4000, 3, 5), (3001, 4000, 3, 5), (4096, 4000, 3, 5), (47_008, 2000, 2, 2.5)]
BLOCKED_RATIO = 4
SMALL_FILES = 1000
CREATE_GOAL = 3
INPUT_RECORDS = 1024


def interleave(load: Load, filesystem: Filesystem, mode: str, site: Site) -> Sample:
    mount = site.get(filesystem)
    tool = (site.settings.tools / "interleave", str(load.record), str(load.records))
    with mount.directory() as name:
        blocked = float(site.run(*tool, mode, *mount.views(f"{name}/file", load.workers)))
        sample = {"blocked_s": blocked, "durable_s": blocked}  # A direct write is stable on return.
        if mode != "direct":
            sample["durable_s"] += seconds_for(mount.flush)
            sample["empty_drain_ms"] = seconds_for(mount.flush) * 1e3
        site.run(*tool, "check", mount.result(name) / "file")
    return sample


def create(load: Load, mount: Mount) -> Sample:
    # The files stay until the case ends: deleting them over NFS takes longer than the sample.
    sample = write_and_verify(load, mount, mount.make_directory())
    if mount.roots == mount.site.clients:
        sample["durable_s"] = sample["blocked_s"]  # An NFS client commits on close.
    return sample


def read_unchanged(load: Load, mount: Mount) -> Sample:
    """The file is new to the client each time, and in the server's memory."""
    site = mount.site
    name = site.new_name("input")
    (site.stored / name).mkdir()
    load.run_in(site, "write", [site.stored / name])
    site.sync()
    cold, warm = read_twice(load, mount, mount.views(name, 1))
    shutil.rmtree(site.stored / name)
    return {"cold_s": cold, "warm_s": warm}


def cases(settings: Settings) -> Iterator[Case]:
    for size, records, required, goal in INTERLEAVED:
        load = Load(size, settings.scaled(records), workers=CLIENTS, shared=True, order="strided")
        contenders = [Contender("direct", partial(interleave, load, Direct(), "direct"))]
        ratios = []
        for mode in ("wronly", "rdwr"):
            name = f"warren-{mode}"
            contenders.append(Contender(name, partial(interleave, load, JOB, mode), JOB.program))
            ratios.append(Ratio("blocked_s", name, "direct", BLOCKED_RATIO))
            ratios.append(Ratio("durable_s", name, "direct", required, goal))
        yield load_case(f"interleave-{size}", load, contenders, ratios)

    load = Load(SMALL_FILE_BYTES, files=settings.scaled(SMALL_FILES // CLIENTS), workers=CLIENTS)
    ratios = [
        Ratio("blocked_s", JOB.name, "direct", goal=CREATE_GOAL),
        Ratio("durable_s", JOB.name, "direct"),
    ]
    yield load_case("create", load, on_each([Direct(), JOB], partial(create, load)), ratios)

    load = Load(128 * KIB, settings.scaled(INPUT_RECORDS))
    ratios = [Ratio(metric, JOB.name, "direct", goal=OF_DIRECT) for metric in ("cold_s", "warm_s")]
    yield load_case("read", load, on_each([Direct(), JOB], partial(read_unchanged, load)), ratios)
    yield from copy.nfs_cases(settings)
