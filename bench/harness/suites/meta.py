"""Names and attributes: stat, listing, untar and a git checkout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..case import Case, Sample, on_each
from ..load import Action, Load
from ..mounts import Mount
from ..processes import Command, run_together, seconds_for
from ..settings import Settings
from ..source_tree import GIT, SourceTree
from ..workloads import Existing, against_peers, overlays

VISITS: dict[Action, int] = {"stat": 20_000, "list": 100_000, "list-stat": 100_000}
TREE_FILES = 2000


def visit(action: Action, load: Load, mount: Mount) -> Sample:
    name = mount.site.get(Existing(replace(load, workers=1)))
    return {"elapsed_s": load.run(action, mount, name)}


def untar(tree: Path, destination: Path) -> Command:
    archive = tree.with_suffix(".tar")
    return ["tar", "--no-same-owner", "-xf", archive, "-C", destination]


def clone(tree: Path, destination: Path) -> Command:
    return [*GIT, "clone", "--quiet", "--no-hardlinks", tree, destination]


def unpack(
    command: Callable[[Path, Path], Command], source: SourceTree, workers: int, mount: Mount
) -> Sample:
    site = mount.site
    tree = site.get(source)
    with mount.directory() as name:
        copies = [view / str(i) for i, view in enumerate(mount.views(name, workers))]
        site.run("mkdir", *copies)
        commands = [command(tree, copy) for copy in copies]
        blocked = seconds_for(partial(run_together, commands, site.settings.timeout))
        flushing = seconds_for(mount.flush)
        for copy in copies:
            result = mount.result(name) / copy.name
            site.run("diff", "-rq", "--no-dereference", "--exclude=.git", tree, result)
            if source.in_git:
                site.run(*GIT, "-C", result, "fsck")
    return {"blocked_s": blocked, "durable_s": blocked + flushing}


def cases(settings: Settings) -> Iterator[Case]:
    for workers, suffix in ((1, ""), (4, "-x4")):
        each = f", by each of {workers} processes" if workers > 1 else ""
        for action, files in VISITS.items():
            load = Load(1, records=0, files=settings.scaled(files), workers=workers, shared=True)
            yield Case(
                f"{action}{suffix}",
                f"{load.files:,} empty files in one directory of global{each}",
                on_each(overlays(workers), partial(visit, action, load)),
                against_peers("elapsed_s"),
                operations=load.files * workers,
            )
        for name, command in (("untar", untar), ("git-clone", clone)):
            source = SourceTree(settings.scaled(TREE_FILES), in_git=command is clone)
            yield Case(
                f"{name}{suffix}",
                f"a tree of {source.files:,} files{each}",
                on_each(overlays(workers), partial(unpack, command, source, workers)),
                against_peers("blocked_s") + against_peers("durable_s"),
                operations=source.files * workers,
            )
