"""Each module here is a suite, whose function `cases` declares what to measure."""

from dataclasses import replace

from ..case import Case
from ..settings import Settings
from . import coordinator, copy, drain, meta, nfs, read, recover, scale, write

SUITES = {
    "write": write.cases,
    "drain": drain.cases,
    "read": read.cases,
    "meta": meta.cases,
    "scale": scale.cases,
    "coordinator": coordinator.cases,
    "recover": recover.cases,
    "copy": copy.cases,
    "nfs": nfs.cases,
}


def all_cases(settings: Settings) -> list[Case]:
    return [
        replace(case, name=f"{suite}/{case.name}")
        for suite, cases in SUITES.items()
        for case in cases(settings)
    ]
