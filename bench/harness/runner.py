"""Takes the samples of one case."""

import contextlib
import mmap
import os
import shutil
import statistics
from dataclasses import dataclass, field

from .case import Case, Contender, Sample
from .processes import BenchError
from .settings import Settings
from .site import open_site


@dataclass
class Outcome:
    warmup: list[Sample] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    medians: Sample = field(default_factory=dict)  # Empty unless every round succeeded.
    absent: str | None = None
    error: str | None = None


@dataclass
class Measurements:
    outcomes: dict[str, Outcome]
    error: str | None = None  # From outside any contender's turn.


def absence(contender: Contender) -> str | None:
    if contender.program in (None, "warren") or shutil.which(str(contender.program)):
        return None
    return f"{contender.program} is not on PATH"


def warm_memory(size_bytes: int) -> None:
    """Touches and frees the memory that a turn is about to fill.

    A virtual machine hands idle memory back to its host, and the next touch is several times
    slower. That would penalise whoever writes to the page cache, and spare a recycled stage.
    """
    pages = min(2 * size_bytes // mmap.PAGESIZE, os.sysconf("SC_AVPHYS_PAGES") // 2)
    if pages == 0:
        return
    with mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        # Only large free blocks are handed back, and small pages would come from the fragments.
        with contextlib.suppress(OSError):  # The kernel may have no huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(pages)


def take_rounds(case: Case, settings: Settings, on_nfs: bool, outcomes: dict[str, Outcome]) -> None:
    present = [contender for contender in case.contenders if not outcomes[contender.name].absent]
    with open_site(settings, on_nfs) as site:
        for number in range(-settings.warmup, settings.rounds):
            for turn in range(len(present)):
                contender = present[(number + turn) % len(present)]
                outcome = outcomes[contender.name]
                if outcome.error:
                    continue
                warm_memory(case.size_bytes)
                try:
                    sample = contender.measure(site)
                except (BenchError, OSError) as error:
                    outcome.error = str(error)
                else:
                    (outcome.warmup if number < 0 else outcome.samples).append(sample)


def measure(case: Case, settings: Settings, on_nfs: bool) -> Measurements:
    result = Measurements({c.name: Outcome(absent=absence(c)) for c in case.contenders})
    try:
        take_rounds(case, settings, on_nfs, result.outcomes)
    except (BenchError, OSError) as error:
        result.error = str(error)
    for outcome in result.outcomes.values():
        if len(outcome.samples) == settings.rounds:
            outcome.medians = {
                metric: statistics.median(sample[metric] for sample in outcome.samples)
                for metric in outcome.samples[0]
            }
    return result
