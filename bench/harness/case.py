"""What a suite declares: cases, their contenders and their targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .mounts import Filesystem, Mount
from .site import Site

# Metrics are costs, so less is better. Each name ends in its unit.
Sample = dict[str, float]


@dataclass(frozen=True)
class Contender:
    name: str
    measure: Callable[[Site], Sample]  # Takes one sample and verifies it, or raises BenchError.
    program: str | None = None


@dataclass(frozen=True)
class Ratio:
    """How many times better the subject is: the baseline's median cost over the subject's."""

    metric: str
    subject: str
    baseline: str
    required: float | None = None
    goal: float | None = None


@dataclass(frozen=True)
class Limit:
    """A ceiling on the subject's median."""

    metric: str
    subject: str
    at_most: float


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    contenders: Sequence[Contender]
    ratios: Sequence[Ratio] = ()
    limits: Sequence[Limit] = ()
    # The work behind each metric in seconds, from which the table derives rates.
    operations: int = 0
    size_bytes: int = 0


def on_each(
    filesystems: Iterable[Filesystem], measure: Callable[[Mount], Sample]
) -> list[Contender]:
    """Makes contenders that do the same thing, each on a filesystem kept for the whole case."""

    def contender(filesystem: Filesystem) -> Contender:
        return Contender(
            filesystem.name, lambda site: measure(site.get(filesystem)), filesystem.program
        )

    return [contender(filesystem) for filesystem in filesystems]
