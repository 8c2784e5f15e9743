"""`warren cp` and `warren sync` beside other copiers, to stable storage."""

import json
import os
import random
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..case import Case, Contender, Limit, Ratio, Sample
from ..load import Load
from ..processes import Command, seconds_for
from ..settings import GIB, KIB, MIB, Settings
from ..site import Site
from .drain import fio

SMALL_BYTES = 4 * KIB
SMALL_FILES = 20_000
FILES_PER_DIRECTORY = 100
NFS_FILES = 1000
NFS_FILES_PER_DIRECTORY = 20
MANY_FILES = 1_000_000

WORKERS = 4
WORKER_RATE = 100 * MIB
MEMORY_MIB = 300

MPIRUN = (
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "plm", "isolated", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    *("--mca", "oob_tcp_if_include", "lo"),
)


@dataclass(frozen=True)
class Tree:
    """Starting it gives the tree, on the local disk and in the page cache."""

    small_files: int = 0
    large_files: int = 0
    large_bytes: int = 0
    small_bytes: int = SMALL_BYTES
    per_directory: int = FILES_PER_DIRECTORY

    @property
    def total_bytes(self) -> int:
        return self.small_files * self.small_bytes + self.large_files * self.large_bytes

    @contextmanager
    def start(self, site: Site) -> Iterator[Path]:
        root = site.new_directory(site.disk, "tree")
        generator = random.Random(self.total_bytes)
        for number in range(self.small_files):
            directory = root / f"dir{number // self.per_directory}"
            if number % self.per_directory == 0:
                directory.mkdir()
            (directory / f"file{number}").write_bytes(generator.randbytes(self.small_bytes))
        block = generator.randbytes(MIB - 8)
        for number in range(self.large_files):
            with (root / f"large{number}").open("wb") as file:
                for _ in range(self.large_bytes // MIB):
                    file.write(generator.randbytes(8) + block)
        site.sync()
        yield root


@dataclass(frozen=True)
class Copier:
    name: str
    words: tuple[str, ...]  # Before the source and the destination.
    ranks: int = 0

    @property
    def program(self) -> str:
        return self.words[0]

    def copy(self, site: Site, source: Path, target: Path) -> float:
        """Returns the seconds until the copy is on stable storage."""
        program = str(site.settings.warren) if self.program == "warren" else self.program
        launcher = (*MPIRUN, "-n", str(self.ranks)) if self.ranks else ()
        command: Command = (*launcher, program, *self.words[1:], f"{source}/", target)
        seconds = seconds_for(lambda: site.run(*command))
        return seconds + seconds_for(lambda: site.run("sync", "--file-system", target))


@dataclass(frozen=True)
class Launch:
    """Starting it gives the seconds that MPI takes to start and end, which do not count."""

    copier: Copier

    @contextmanager
    def start(self, site: Site) -> Iterator[float]:
        def copy_nothing() -> float:
            empty = site.new_directory(site.disk, "empty")
            return self.copier.copy(site, empty, site.clients[0] / site.new_name("empty"))

        yield min(copy_nothing(), copy_nothing()) if self.copier.ranks else 0


@dataclass(frozen=True)
class EarlierCopy:
    """Starting it gives the name of a copy that the copier has made."""

    tree: Tree
    copier: Copier

    @contextmanager
    def start(self, site: Site) -> Iterator[str]:
        name = site.new_name("copy")
        self.copier.copy(site, site.get(self.tree), site.clients[0] / name)
        yield name


def copiers(ranks: int) -> list[Copier]:
    return [
        Copier("warren-cp", ("warren", "cp", "-p")),
        Copier("warren-sync", ("warren", "sync")),
        Copier("dcp", ("dcp", "-p"), ranks),
        Copier("dsync", ("dsync",), ranks),
        Copier("cp", ("cp", "-aTu")),
        Copier("rsync", ("rsync", "-aHAX")),
        Copier("rclone", ("rclone", "sync", "--metadata", "--ignore-checksum", "--config=")),
    ]


def verify(site: Site, tree: Tree, name: str) -> None:
    """Small files stay until the case ends: ext4 is slow to reuse inodes that were just freed."""
    site.run("diff", "--recursive", "--brief", site.get(tree), site.stored / name)
    for path in (site.stored / name).glob("large*"):
        path.unlink()
    site.sync()


def copy(tree: Tree, copier: Copier, again: bool, site: Site) -> Sample:
    source, launch = site.get(tree), site.get(Launch(copier))
    name = site.get(EarlierCopy(tree, copier)) if again else site.new_name("copy")
    seconds = copier.copy(site, source, site.clients[0] / name)
    verify(site, tree, name)
    return {"durable_s": seconds - launch}


def disk_limit(tree: Tree, site: Site) -> Sample:
    """The same volume in one file, with nothing to read."""
    return {"durable_s": fio(Load(MIB, tree.total_bytes // MIB), site)["drain_s"]}


def race(
    name: str, tree: Tree, field: Sequence[Copier], required: dict[str, float], again: bool = False
) -> Case:
    contenders = [Contender(c.name, partial(copy, tree, c, again), c.program) for c in field]
    ours = [c.name for c in field if c.program == "warren"]
    ratios = [
        Ratio("durable_s", subject, peer.name, required.get(peer.name, 1))
        for subject in ours
        for peer in field
        if peer.name not in ours
    ]
    if tree.large_files:
        contenders.append(Contender("fio", partial(disk_limit, tree), "fio"))
        ratios += [Ratio("durable_s", subject, "fio", goal=0.9) for subject in ours]
    description = f"{tree.small_files:,} files of 4 KiB and {tree.large_files} large"
    if again:
        return Case(name, f"{description}, unchanged", contenders, ratios, (), tree.small_files)
    return Case(name, description, contenders, ratios, (), tree.small_files, tree.total_bytes)


def share(tree: Tree, site: Site) -> Sample:
    name = site.new_name("copy")
    command: Command = (
        *(*MPIRUN, "-n", str(WORKERS), site.settings.warren, "sync", "--json"),
        *(f"--rate={WORKER_RATE}", site.get(tree), site.stored / name),
    )
    summary = json.loads(site.run(*command))
    verify(site, tree, name)
    least_busy = min(worker["busy_seconds"] for worker in summary["workers"])
    return {
        "durable_s": summary["seconds"],
        "of_ideal_ratio": summary["seconds"] * WORKERS * WORKER_RATE / tree.total_bytes,
        "most_idle_pct": 100 * (1 - least_busy / summary["seconds"]),
    }


def grow(tree: Tree, site: Site) -> Sample:
    source, target = site.get(tree), site.stored / site.new_name("copy")
    peak = site.disk / "peak"
    command = ("time", "--format=%M", f"--output={peak}", site.settings.warren, "sync")
    sample = {}
    for run in ("copy", "rerun"):
        seconds = seconds_for(lambda: site.run(*command, source, target))
        sample[f"{run}_per_file_us"] = seconds * 1e6 / tree.small_files
        sample[f"{run}_peak_mib"] = int(peak.read_text()) * KIB / MIB
    site.run("diff", "--recursive", "--brief", source, target)
    shutil.rmtree(target)
    return sample


def growth(files: int) -> Case:
    sizes = {"warren-tenth": max(1, files // 10), "warren": files}
    contenders = [
        Contender(name, partial(grow, Tree(count, small_bytes=100, per_directory=1000)), "time")
        for name, count in sizes.items()
    ]
    runs = ("copy", "rerun")
    ratios = [Ratio(f"{run}_per_file_us", "warren", "warren-tenth", 0.7) for run in runs]
    limits = [Limit(f"{run}_peak_mib", "warren", MEMORY_MIB) for run in runs]
    return Case(
        "growth", f"{files:,} files of 100 B, and a tenth as many", contenders, ratios, limits
    )


def nfs_cases(settings: Settings) -> Iterator[Case]:
    files = settings.scaled(NFS_FILES)
    field = [c for c in copiers(WORKERS) if c.name in ("warren-sync", "dsync")]
    yield race("copy", Tree(files, per_directory=NFS_FILES_PER_DIRECTORY), field, {"dsync": 3})
    yield race("copy-flat", Tree(files, per_directory=files), field, {})


def cases(settings: Settings) -> Iterator[Case]:
    field = copiers(len(os.sched_getaffinity(0)))
    small = Tree(settings.scaled(SMALL_FILES))
    large_bytes = settings.scaled(GIB // MIB) * MIB
    mixed = Tree(small.small_files, 2, large_bytes)
    yield race("mixed", mixed, field, {"dcp": 2, "dsync": 2})
    yield race("small-files", small, field, {})
    yield race("large-file", Tree(0, 1, large_bytes), field, {})
    # The two plain copiers would copy everything again.
    yield race("rerun", small, [c for c in field if c.name not in ("warren-cp", "dcp")], {}, True)
    yield Case(
        "four-workers",
        f"The mixed tree, by {WORKERS} tasks of mpirun at {WORKER_RATE // MIB} MiB/s each",
        [Contender("warren", partial(share, mixed), "mpirun")],
        limits=[Limit("of_ideal_ratio", "warren", 1.1), Limit("most_idle_pct", "warren", 5)],
        size_bytes=mixed.total_bytes,
    )
    yield growth(settings.scaled(MANY_FILES))
