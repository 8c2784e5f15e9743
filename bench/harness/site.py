"""The directories and mounts of one case."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from . import processes
from .settings import Settings

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

NFS_EXPORT = Path("/mnt/export")  # Where tests/tools/nfs-guest shows the server's own disk.


class Resource(Protocol[T_co]):
    """A hashable description of something that can be started on a site."""

    def start(self, site: "Site") -> AbstractContextManager[T_co]: ...


@dataclass
class Site:
    """All contenders of a case use one global directory, so they read the very same blocks."""

    settings: Settings
    disk: Path  # Scratch space.
    tmpfs: Path
    stored: Path  # Global, as the machine that holds it sees it.
    clients: list[Path]  # Global, through each of the ways to reach it.
    _stack: ExitStack
    _started: dict[Resource[Any], Any] = field(default_factory=dict)
    _names: Iterator[int] = field(default_factory=itertools.count)

    def get(self, resource: Resource[T]) -> T:
        """Starts the resource on first use and keeps it until the case ends."""
        if resource not in self._started:
            self._started[resource] = self._stack.enter_context(resource.start(self))
        return cast(T, self._started[resource])

    def new_name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._names)}"

    def new_directory(self, parent: Path, prefix: str) -> Path:
        path = parent / self.new_name(prefix)
        path.mkdir()
        return path

    def run(self, *command: str | Path) -> str:
        return processes.run(command, self.settings.timeout)

    def sync(self) -> None:
        """Writes out dirty pages, which would otherwise slow whoever runs next."""
        self.run("sync", "--file-system", self.stored, self.disk)


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix="warren-bench-", dir=parent))
    try:
        yield path
    finally:
        shutil.rmtree(path)


@contextmanager
def open_site(settings: Settings, on_nfs: bool) -> Iterator[Site]:
    with ExitStack() as stack:
        disk = stack.enter_context(scratch_directory(settings.disk))
        tmpfs = stack.enter_context(scratch_directory(settings.tmpfs))
        stored = stack.enter_context(scratch_directory(NFS_EXPORT if on_nfs else settings.disk))
        roots = os.environ["NFS_MOUNTS"].split() if on_nfs else [str(settings.disk)]
        yield Site(settings, disk, tmpfs, stored, [Path(r, stored.name) for r in roots], stack)
