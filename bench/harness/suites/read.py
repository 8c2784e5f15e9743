"""Sequential reads, of unchanged files on global and of undrained data."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..case import Case, Contender, Sample, on_each
from ..job import Warren
from ..load import Action, Load
from ..mounts import Direct, Mergerfs, Mount
from ..settings import GIB, KIB, MIB, Settings
from ..site import Site
from ..workloads import Existing, against_peers, load_case, overlays

# Record size and volume.
SIZES = {"4k": (4 * KIB, 128 * MIB), "128k": (128 * KIB, GIB), "1m": (MIB, GIB)}
OF_DIRECT = 0.9


def read_twice(load: Load, mount: Mount, views: list[Path]) -> tuple[float, float]:
    actions: list[Action] = ["read", "read", "check"]
    first, second, _ = (load.run_in(mount.site, a, views, mount.launcher) for a in actions)
    return first, second


def unchanged(load: Load, mount: Mount) -> Sample:
    site = mount.site
    name = site.get(Existing(load))
    load.run("evict", mount, name)
    load.run("evict", site.get(Direct()), name)
    cold, warm = read_twice(load, mount, mount.views(name, load.workers))
    return {"cold_s": cold, "warm_s": warm}


def write_then_read(load: Load, mount: Mount, name: str) -> Sample:
    load.run("write", mount, name)
    # With several nodes, each worker reads its file through the next one.
    first, second = read_twice(load, mount, mount.views(name, load.workers + 1)[1:])
    return {"first_s": first, "second_s": second}


def just_written(load: Load, mount: Mount) -> Sample:
    with mount.directory() as name:
        return write_then_read(load, mount, name)


def undrained(load: Load, spec: Warren, site: Site) -> Sample:
    job = site.get(spec.holding(load))
    with job.directory() as name, job.undrained():
        return write_then_read(load, job, name)


def cases(settings: Settings) -> Iterator[Case]:
    for workers, suffix in ((1, ""), (4, "-x4")):
        preloaded = Warren("preload", workers, preload=True)
        for size, (record, volume) in SIZES.items():
            load = Load(record, settings.scaled(volume // record // workers), workers=workers)
            yield load_case(
                f"global-{size}{suffix}",
                load,
                on_each([*overlays(workers), preloaded], partial(unchanged, load)),
                [
                    ratio
                    for subject in ("warren", preloaded.name)
                    for metric in ("cold_s", "warm_s")
                    for ratio in against_peers(metric, subject, OF_DIRECT)
                ],
            )

            load = Load(record, max(load.records // 4, 1), workers=workers)
            jobs = [
                Warren("warren-same-node"),
                Warren("preload-same-node", preload=True),
                Warren("warren-other-node", max(workers, 2)),
            ]
            yield load_case(
                f"undrained-{size}{suffix}",
                load,
                on_each([Direct(), Mergerfs()], partial(just_written, load))
                + [Contender(j.name, partial(undrained, load, j), j.program) for j in jobs],
                [
                    r
                    for j in jobs
                    for m in ("first_s", "second_s")
                    for r in against_peers(m, j.name)
                ],
            )
