"""Steps that several suites share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from .case import Case, Contender, Limit, Ratio, Sample, on_each
from .job import Warren
from .load import Load
from .mounts import Direct, Filesystem, Mergerfs, Mount
from .processes import seconds_for
from .site import Site


def load_case(
    name: str,
    load: Load,
    contenders: Sequence[Contender],
    ratios: Sequence[Ratio] = (),
    limits: Sequence[Limit] = (),
) -> Case:
    work = (load.total_records, load.total_bytes)
    return Case(name, load.describe(), contenders, ratios, limits, *work)


def write_and_verify(load: Load, mount: Mount, name: str) -> Sample:
    blocked = load.run("write", mount, name)
    flushing = seconds_for(mount.flush)
    load.verify(mount, name)
    return {"blocked_s": blocked} | ({"durable_s": blocked + flushing} if mount.can_flush else {})


def burst(load: Load, mount: Mount) -> Sample:
    with mount.directory() as name:
        return write_and_verify(load, mount, name)


def burst_case(
    name: str, load: Load, filesystems: Sequence[Filesystem], ratios: Sequence[Ratio]
) -> Case:
    return load_case(name, load, on_each(filesystems, partial(burst, load)), ratios)


def overlays(nodes: int) -> list[Filesystem]:
    """The contenders that show existing files of global through any number of nodes."""
    return [Direct(), Mergerfs(nodes), Warren(nodes=nodes)]


def against_peers(
    metric: str, subject: str = "warren", of_direct: float | None = None
) -> list[Ratio]:
    return [Ratio(metric, subject, "direct", of_direct), Ratio(metric, subject, "mergerfs")]


@dataclass(frozen=True)
class Existing:
    """A load's files, put on global once for all contenders. Starting it gives their directory."""

    load: Load

    @contextmanager
    def start(self, site: Site) -> Iterator[str]:
        direct = site.get(Direct())
        name = direct.make_directory()
        self.load.run("write", direct, name)
        site.sync()
        yield name
