"""Bursts of writes on the host, as a matrix of patterns and record sizes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .. import unifyfs
from ..case import Case, Ratio, on_each
from ..job import MEDIA, Warren
from ..load import SMALL_FILE_BYTES, Load
from ..mounts import Direct, Discard, Filesystem, Mergerfs, Rclone
from ..settings import GIB, KIB, MIB, Settings
from ..workloads import burst, load_case

SIZES = {"100": 100, "4k": 4 * KIB, "47008": 47_008, "1m": MIB, "16m": 16 * MIB}

BURST_BYTES = 256 * MIB
BURST_RECORDS = 20_000
LONG_BURST_BYTES = 4 * GIB
SYNCED_RECORDS = 200
SMALL_FILES = 4000

# Each row gives a pattern, whose record size and count are filled in later, and its sizes.
PATTERNS = {
    "seq": (Load(0), list(SIZES)),
    "unaligned": (Load(0, buffer_offset=16), ["1m"]),  # Where malloc puts a large buffer.
    "strided": (Load(0, order="strided"), ["4k", "47008"]),
    "random": (Load(0, order="random"), ["4k", "47008", "1m"]),
    "per-process": (Load(0, workers=4), ["4k", "1m"]),
    "shared-seq": (Load(0, workers=4, shared=True), ["4k", "1m"]),
    "shared-strided": (Load(0, workers=4, shared=True, order="strided"), ["4k", "47008", "1m"]),
    "fsync": (Load(0, fsync="each"), ["4k", "1m"]),
}

# By case and baseline: the required ratio of blocked time, and the goal.
Targets = dict[str, tuple[float | None, float | None]]
LARGE_WRITE_TARGETS: Targets = {"mergerfs": (1.3, 2), "rclone": (5, None)}
TARGETS: dict[str, Targets] = {
    "seq-4k": {"discard": (1 / 1.15, None), "mergerfs": (None, 1.1), "rclone": (None, 6)},
    "seq-1m": LARGE_WRITE_TARGETS,
    "long-1m": LARGE_WRITE_TARGETS,
    "create": {"mergerfs": (None, 1)},
}
SMALL_PRELOAD_TARGETS: Targets = {"direct": (None, 4), "unifyfs": (None, 10)}
LARGE_PRELOAD_TARGETS: Targets = {"direct": (None, 2), "unifyfs": (None, 3)}
PRELOAD_TARGETS = {
    "seq-100": SMALL_PRELOAD_TARGETS,
    "seq-4k": SMALL_PRELOAD_TARGETS,
    "seq-47008": LARGE_PRELOAD_TARGETS,
    "seq-1m": LARGE_PRELOAD_TARGETS,
}


def make_case(name: str, load: Load) -> Case:
    peers: list[Filesystem] = [Direct(), Discard(), Mergerfs(), Rclone()]
    jobs = [Warren(f"warren-{medium}", stage=medium) for medium in MEDIA]
    if load.workers > 1:
        jobs.append(Warren(f"warren-{load.workers}-nodes", nodes=load.workers))
    preloaded = [
        replace(job, name=job.name.replace("warren", "preload"), preload=True) for job in jobs
    ]
    contenders = on_each([*peers, *jobs, *preloaded], partial(burst, load))
    rivals = ["direct"]
    if name.startswith("seq-"):
        contenders.append(unifyfs.contender(load))
        rivals.append("unifyfs")
    ratios = [
        Ratio("blocked_s", job.name, baseline, *targets.get(name, {}).get(baseline, ()))
        for subjects, baselines, targets in (
            (jobs, [peer.name for peer in peers], TARGETS),
            (preloaded, rivals, PRELOAD_TARGETS),
        )
        for job in subjects
        for baseline in baselines
    ]
    return load_case(name, load, contenders, ratios)


def cases(settings: Settings) -> Iterator[Case]:
    for pattern, (shape, sizes) in PATTERNS.items():
        most = SYNCED_RECORDS if shape.fsync == "each" else BURST_RECORDS
        for size in sizes:
            records = settings.scaled(min(BURST_BYTES // SIZES[size], most) // shape.total_files)
            yield make_case(
                f"{pattern}-{size}", replace(shape, record=SIZES[size], records=records)
            )
    for size in ("47008", "1m"):
        records = settings.scaled(LONG_BURST_BYTES // SIZES[size])
        yield make_case(f"long-{size}", Load(SIZES[size], records))
    yield make_case("create", Load(SMALL_FILE_BYTES, files=settings.scaled(SMALL_FILES)))
