"""The drain's rate, and what a job costs apart from its writes."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from ..case import Case, Contender, Limit, Ratio, Sample
from ..job import MEDIA, Warren
from ..load import Load
from ..mounts import Direct
from ..processes import POLL_SECONDS, BenchError
from ..settings import GIB, MIB, Settings
from ..site import Site
from ..workloads import burst, load_case

VOLUME_BYTES = 2 * GIB
FIO_PATTERN = b"warren-fio-bytes"
FIO_OPTIONS = [
    *("--ioengine=io_uring", "--direct=1", "--rw=write", "--iodepth=32", "--end_fsync=1"),
    *(f"--buffer_pattern=0x{FIO_PATTERN.hex()}", "--scramble_buffers=0", "--output-format=json"),
]

IDLE_SECONDS = 3
NODE_MEMORY_MIB = 100
IDLE_CPU_PERCENT = 0.1


def drain(load: Load, spec: Warren, site: Site) -> Sample:
    job = site.get(spec.holding(load))
    with job.directory() as name:
        with job.undrained():
            load.run("write", job, name)
            site.sync()
        seconds = job.time_drain()
        load.verify(job, name)
    return {"drain_s": seconds}


def fio(load: Load, site: Site) -> Sample:
    direct = site.get(Direct())
    with direct.directory() as name:
        directory = direct.result(name)
        layout = [f"--bs={load.record}", f"--size={load.total_bytes}", f"--nrfiles={load.files}"]
        output = site.run("fio", *FIO_OPTIONS, "--name=file", f"--directory={directory}", *layout)
        expected = FIO_PATTERN * (load.record // len(FIO_PATTERN))
        right = 0
        for path in directory.iterdir():
            with path.open("rb") as file:
                right += sum(got == expected for got in iter(partial(file.read, load.record), b""))
        if right != load.total_records:
            raise BenchError(f"fio wrote {right} of {load.total_records} records correctly")
    return {"drain_s": json.loads(output)["jobs"][0]["write"]["runtime"] / 1e3}


def footprint(load: Load, site: Site) -> Sample:
    job = site.get(Warren())
    daemons = {"node": job.nodes[0], "coordinator": job.coordinator}
    peaks = dict.fromkeys(daemons, 0)
    with ThreadPoolExecutor() as pool:
        work = pool.submit(burst, load, job)
        while True:
            for role, daemon in daemons.items():
                peaks[role] = max(peaks[role], daemon.anonymous_bytes())
            if wait([work], POLL_SECONDS).done:
                break
        work.result()

    before = {role: daemon.cpu_seconds() for role, daemon in daemons.items()}
    time.sleep(IDLE_SECONDS)
    sample = {}
    for role, daemon in daemons.items():
        sample[f"{role}_idle_cpu_pct"] = (daemon.cpu_seconds() - before[role]) / IDLE_SECONDS * 100
        sample[f"{role}_peak_mib"] = peaks[role] / MIB
    return sample


def start_and_end(nodes: int, site: Site) -> Sample:
    name = site.new_name("sample")
    script = 'date +%s.%N && echo "$1" >"$WARREN_MOUNT/$1" && date +%s.%N'
    launched = time.time()
    output = site.run(
        *(site.settings.warren, "run", "--global", site.stored, "--stage", site.tmpfs),
        *("--local-nodes", str(nodes), *site.settings.warren_options),
        *("--", "sh", "-c", script, "sh", name),
    )
    returned = time.time()
    if (site.stored / name).read_text() != f"{name}\n":
        raise BenchError("the file written under `warren run` has wrong bytes on global")
    began, ended = map(float, output.split())
    return {"start_ms": (began - launched) * 1e3, "end_ms": (returned - ended) * 1e3}


def cases(settings: Settings) -> Iterator[Case]:
    jobs = [Warren(f"warren-{medium}", stage=medium) for medium in MEDIA]
    for name, files in (("one-file", 1), ("four-files", 4)):
        load = Load(MIB, settings.scaled(VOLUME_BYTES // MIB // files), files)
        contenders = [Contender("fio", partial(fio, load), "fio")]
        contenders += [Contender(job.name, partial(drain, load, job), job.program) for job in jobs]
        ratios = [Ratio("drain_s", job.name, "fio", required=0.85, goal=0.95) for job in jobs]
        yield load_case(name, load, contenders, ratios)

    load = Load(MIB, settings.scaled(VOLUME_BYTES // MIB))
    yield Case(
        "footprint",
        f"memory while writing and draining {load.describe()}; then {IDLE_SECONDS} s idle",
        [Contender("warren", partial(footprint, load), Warren.program)],
        limits=[
            Limit("node_peak_mib", "warren", NODE_MEMORY_MIB),
            Limit("node_idle_cpu_pct", "warren", IDLE_CPU_PERCENT),
        ],
    )
    yield Case(
        "start-and-end",
        "`warren run` before and after a command that writes one line",
        [
            Contender(name, partial(start_and_end, nodes), Warren.program)
            for name, nodes in (("warren", 1), ("warren-4-nodes", 4))
        ],
    )
