"""What the command line chose."""

from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Settings:
    rounds: int
    warmup: int
    scale: float
    timeout: float
    warren: Path
    warren_options: list[str]
    tools: Path
    disk: Path
    tmpfs: Path
    nfs_version: str

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))
