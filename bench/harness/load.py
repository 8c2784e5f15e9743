"""The interface to bench-load, which holds the measured loops."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .mounts import Mount
from .processes import Command
from .site import Site

Action = Literal["write", "read", "check", "evict", "stat", "list", "list-stat"]

SMALL_FILE_BYTES = 3901


@dataclass(frozen=True)
class Load:
    """The fields are bench-load's options."""

    record: int
    records: int = 1
    files: int = 1
    workers: int = 1
    shared: bool = False
    order: Literal["sequential", "strided", "random"] = "sequential"
    fsync: Literal["never", "close", "each"] = "never"
    buffer_offset: int = 0

    @property
    def total_files(self) -> int:
        return self.files if self.shared else self.files * self.workers

    @property
    def total_records(self) -> int:
        return self.total_files * self.records

    @property
    def total_bytes(self) -> int:
        return self.total_records * self.record

    def describe(self) -> str:
        parts = [
            f"{self.total_files:,} x {self.records:,} x {self.record:,} B",
            self.order if self.records > 1 else "",
            f"{self.workers} processes" if self.workers > 1 else "",
            "shared" if self.shared else "",
            {"never": "", "close": "fsync before close", "each": "fsync each"}[self.fsync],
            f"buffer {self.buffer_offset} B into a page" if self.buffer_offset else "",
        ]
        return ", ".join(filter(None, parts))

    def run_in(
        self, site: Site, action: Action, directories: list[Path], launcher: Command = ()
    ) -> float:
        """Returns the seconds taken. Contents depend on the name, so stale data never passes."""
        options = [
            f"--record={self.record}",
            f"--records={self.records}",
            f"--files={self.files}",
            f"--order={self.order}",
            f"--fsync={self.fsync}",
            f"--buffer-offset={self.buffer_offset}",
            f"--seed={zlib.crc32(directories[0].name.encode())}",
            *(["--shared"] if self.shared else []),
        ]
        tool = site.settings.tools / "bench-load"
        return float(site.run(*launcher, tool, action, *options, *directories))

    def run(self, action: Action, mount: Mount, name: str) -> float:
        return self.run_in(mount.site, action, mount.views(name, self.workers), mount.launcher)

    def verify(self, mount: Mount, name: str) -> None:
        """Checks that the directory holds the load's files and nothing else, byte for byte."""
        result = mount.result(name)
        everything = replace(self, files=self.total_files, workers=1)
        actions: list[Action] = ["list", "check"] if mount.keeps_bytes else ["stat"]
        for action in actions:
            everything.run_in(mount.site, action, [result])
