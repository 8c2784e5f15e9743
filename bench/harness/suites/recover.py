"""The speed of recovery, and the price of the options that guard against loss."""

from collections.abc import Iterator
from functools import partial

from ..case import Case, Contender, Ratio, Sample
from ..job import Warren
from ..load import SMALL_FILE_BYTES, Load
from ..mounts import Direct, Filesystem
from ..processes import seconds_for
from ..settings import GIB, KIB, MIB, Settings
from ..site import Site
from ..workloads import burst_case, load_case

FILES = 100_000
OF_DRAIN = 0.5


def empty_backlog(load: Load, killed: bool, site: Site) -> Sample:
    direct = site.get(Direct())
    with Warren().holding(load).start(site) as job:
        name = job.make_directory()
        with job.undrained():
            load.run("write", job, name)
            site.sync()
        if killed:
            job.kill()
        seconds = seconds_for(job.recover if killed else job.flush)
        load.verify(job, name)
    direct.remove(name)
    return {"drain_s": seconds}


def recovery(name: str, load: Load) -> Case:
    contenders = [
        Contender(f"warren-{way}", partial(empty_backlog, load, way == "recover"), Warren.program)
        for way in ("drain", "recover")
    ]
    ratio = Ratio("drain_s", "warren-recover", "warren-drain", OF_DRAIN)
    return load_case(name, load, contenders, [ratio])


def redundancy(name: str, load: Load) -> Case:
    jobs = [
        Warren(f"warren-{scheme}", nodes=2, options=("--redundancy", scheme))
        for scheme in ("single", "partner")
    ]
    ratios = [Ratio(m, "warren-partner", "warren-single") for m in ("blocked_s", "durable_s")]
    return burst_case(name, load, jobs, ratios)


def fsync_modes(name: str, load: Load) -> Case:
    on_stage = ("--fsync", "stage")
    jobs = [
        Warren("warren-global", stage="disk", options=("--fsync", "global")),
        Warren("warren-stage-disk", stage="disk", options=on_stage),
        Warren("warren-stage-tmpfs", options=on_stage),
        Warren("warren-stage-partner", 2, "disk", (*on_stage, "--redundancy", "partner")),
    ]
    filesystems: list[Filesystem] = [Direct(), *jobs]
    return burst_case(name, load, filesystems, [Ratio("blocked_s", j.name, "direct") for j in jobs])


def cases(settings: Settings) -> Iterator[Case]:
    scaled = settings.scaled
    yield recovery("large-file", Load(MIB, scaled(GIB // MIB)))
    yield recovery("small-files", Load(SMALL_FILE_BYTES, files=scaled(FILES)))
    yield redundancy("partner-4k", Load(4 * KIB, scaled(20_000)))
    yield redundancy("partner-1m", Load(MIB, scaled(512)))
    yield fsync_modes("fsync-log", Load(4 * KIB, scaled(500), fsync="each"))
    yield fsync_modes("fsync-checkpoint", Load(MIB, scaled(64), files=4, fsync="close"))
