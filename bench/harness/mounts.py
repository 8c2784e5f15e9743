"""The ways to reach global other than warren."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .processes import Command, Daemon
from .site import Site


class Mount:
    """A running filesystem. This base class is global itself."""

    keeps_bytes = True
    can_flush = True
    launcher: Command = ()  # What a program that uses it is started with.

    def __init__(self, site: Site, roots: list[Path]) -> None:
        self.site = site
        self.roots = roots

    def views(self, name: str, workers: int) -> list[Path]:
        """The path that each worker uses; workers are dealt out to the nodes in turn."""
        return [root / name for root in itertools.islice(itertools.cycle(self.roots), workers)]

    def result(self, name: str) -> Path:
        """Where to verify what was written, after a flush."""
        return self.site.stored / name

    def flush(self) -> None:
        """Returns once all that was written is durable on global."""
        self.site.run("sync", "--file-system", self.site.stored)

    def remove(self, name: str) -> None:
        self.site.run("rm", "-r", "--interactive=never", self.roots[0] / name)
        self.flush()

    def make_directory(self) -> str:
        name = self.site.new_name("sample")
        self.site.run("mkdir", self.roots[0] / name)
        return name

    @contextmanager
    def directory(self) -> Iterator[str]:
        """Names an empty directory for one sample, and leaves the disk quiet afterwards."""
        name = self.make_directory()
        yield name
        self.remove(name)
        self.site.sync()


class Filesystem(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def program(self) -> str | None:
        """What must be installed."""

    def start(self, site: Site) -> AbstractContextManager[Mount]: ...


@dataclass(frozen=True)
class Direct:
    name: str = "direct"
    program = None

    @contextmanager
    def start(self, site: Site) -> Iterator[Mount]:
        yield Mount(site, site.clients)


@contextmanager
def serve(site: Site, command: Command) -> Iterator[Path]:
    """Runs a FUSE server that takes its mountpoint as the last argument."""
    mountpoint = site.new_directory(site.disk, "mount")
    daemon = Daemon([*command, mountpoint], mountpoint.with_suffix(".log"), mountpoint)
    try:
        daemon.await_mount(site.settings.timeout)
        yield mountpoint
    finally:
        daemon.destroy()


@dataclass(frozen=True)
class Mergerfs:
    nodes: int = 1
    name: str = "mergerfs"
    program = "mergerfs"

    @contextmanager
    def start(self, site: Site) -> Iterator[Mount]:
        command: Command = ["mergerfs", "-f", "-o", "cache.files=off,minfreespace=0", site.stored]
        with ExitStack() as stack:
            yield Mount(
                site, [stack.enter_context(serve(site, command)) for _ in range(self.nodes)]
            )


class UnflushableMount(Mount):
    """Offers no way to wait for global, so its results are verified through the mount."""

    can_flush = False

    def result(self, name: str) -> Path:
        return self.roots[0] / name

    def flush(self) -> None:
        pass


@dataclass(frozen=True)
class Rclone:
    name: str = "rclone"
    program = "rclone"

    @contextmanager
    def start(self, site: Site) -> Iterator[Mount]:
        cache = site.new_directory(site.disk, "cache")
        options: Command = ["--config", "/dev/null", "--vfs-cache-mode", "writes"]
        # With uploads put off, none runs during another contender's turn. This only favours rclone.
        delay = ["--vfs-write-back", "24h"]
        command: Command = ["rclone", "mount", *options, *delay, "--cache-dir", cache, site.stored]
        with serve(site, command) as mountpoint:
            yield UnflushableMount(site, [mountpoint])
        shutil.rmtree(cache)


class DiscardMount(UnflushableMount):
    keeps_bytes = False

    def remove(self, name: str) -> None:
        """The server has no unlink, and holds nothing worth freeing."""


@dataclass(frozen=True)
class Discard:
    name: str = "discard"
    program = None

    @contextmanager
    def start(self, site: Site) -> Iterator[Mount]:
        with serve(site, [site.settings.tools / "bench-discard"]) as mountpoint:
            yield DiscardMount(site, [mountpoint])
