"""A warren job: a coordinator and its nodes, each a process of its own."""

import json
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from .load import Load
from .mounts import Mount
from .processes import BenchError, Command, Daemon, seconds_for
from .settings import MIB
from .site import Site

Medium = Literal["tmpfs", "disk"]
MEDIA: tuple[Medium, ...] = ("tmpfs", "disk")

# Generous guesses, used only to make a stage too large to fill.
RECORD_OVERHEAD_BYTES = 256
STAGE_RESERVE_BYTES = 512 * MIB


@dataclass(frozen=True)
class Warren:
    name: str = "warren"
    nodes: int = 1
    stage: Medium = "tmpfs"
    options: tuple[str, ...] = ()
    preload: bool = False
    program = "warren"

    def holding(self, load: Load) -> Self:
        """Gives each node room for the whole load, so that nothing drains during a pause."""
        size = load.total_bytes + load.total_records * RECORD_OVERHEAD_BYTES
        capacity = (size * 3 // 2 + STAGE_RESERVE_BYTES) // MIB
        return replace(self, options=(*self.options, "--capacity", f"{capacity}M"))

    @contextmanager
    def start(self, site: Site) -> Iterator["Job"]:
        with ExitStack() as stack:
            job = Job(site, self, stack)
            try:
                yield job
            finally:
                job.require_alive()  # A crash explains a failure better than its symptom does.
            job.finish()


def preload_library(warren: Path) -> Path:
    for library in warren.resolve().parent.parent.glob("lib*/**/libwarren_preload.so"):
        return library
    raise BenchError(f"there is no libwarren_preload.so beside {warren}; build it")


def free_endpoint() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Job(Mount):
    def __init__(self, site: Site, spec: Warren, stack: ExitStack) -> None:
        """Starts the job. Closing `stack` kills whatever is left of it."""
        home = site.new_directory(site.tmpfs if spec.stage == "tmpfs" else site.disk, "job")
        stack.callback(shutil.rmtree, home)
        super().__init__(site, [site.new_directory(site.disk, "mount") for _ in range(spec.nodes)])
        self._stack = stack
        self._home = home
        self._stages = [site.new_directory(home, "stage") for _ in self.roots]
        self._state = site.new_directory(home, "state")
        self._running = True
        if spec.preload:
            self.launcher = ["env", f"LD_PRELOAD={preload_library(site.settings.warren)}"]

        endpoint = free_endpoint()
        self._warren("keygen", home / "key")
        self.coordinator = self._start(
            ["coordinator", *self._identity(0), "--listen", endpoint, "--state", self._state]
        )
        options = ["--coordinator", endpoint, *spec.options, *site.settings.warren_options]
        self.nodes = []
        for i, root in enumerate(self.roots):
            own: Command = [*self._identity(i), "--node", f"node{i}", "--stage", self._stages[i]]
            self.nodes.append(self._start(["mount", root, *own, *options], root))
        for node, root in zip(self.nodes, self.roots, strict=True):
            node.await_mount(site.settings.timeout, self.coordinator)
            site.run("stat", root)

    def _identity(self, node: int) -> list[str | Path]:
        client = self.site.clients[node % len(self.site.clients)]
        return ["--global", client, "--job", self._home.name]

    def _start(self, arguments: Command, mountpoint: Path | None = None) -> Daemon:
        log = self._home / self.site.new_name("log")
        command = [self.site.settings.warren, *arguments, "--key", self._home / "key"]
        daemon = Daemon(command, log, mountpoint)
        self._stack.callback(daemon.destroy)
        return daemon

    def _warren(self, *arguments: str | Path) -> str:
        return self.site.run(self.site.settings.warren, *arguments)

    @property
    def daemons(self) -> list[Daemon]:
        return [self.coordinator, *self.nodes]

    def flush(self) -> None:
        self._warren("drain", self.roots[0])

    def pause(self) -> None:
        self._warren("pause", self.roots[0])

    def resume(self) -> None:
        self._warren("resume", self.roots[0])

    def drained_bytes(self) -> int:
        statuses = (self._warren("status", root, "--json") for root in self.roots)
        return sum(int(json.loads(status)["drained_bytes"]) for status in statuses)

    @contextmanager
    def undrained(self) -> Iterator[None]:
        """Pauses the job, and fails if it has drained anything by the end of the block."""
        self.pause()
        before = self.drained_bytes()
        yield
        if self.drained_bytes() != before:
            raise BenchError("the job drained while paused; try a larger --capacity")

    def time_drain(self) -> float:
        seconds = seconds_for(self.flush)
        self.resume()
        return seconds

    def kill(self) -> None:
        self._running = False
        for daemon in self.daemons:
            daemon.kill()
        for daemon in self.daemons:
            daemon.destroy()

    def recover(self) -> None:
        stages: list[str | Path] = []
        for stage in self._stages:
            stages += ["--stage", stage]
        self._warren("recover", *self._identity(0), "--state", self._state, *stages)

    def require_alive(self) -> None:
        if self._running:
            for daemon in self.daemons:
                daemon.require_alive()

    def finish(self) -> None:
        if not self._running:
            return
        for node, root in zip(self.nodes, self.roots, strict=True):
            self._warren("unmount", root)
            node.await_exit()
        self.coordinator.terminate()
