"""UnifyFS, preloaded into one process, with its log in shared memory."""

import shutil
import time
from pathlib import Path

from .case import Contender, Sample
from .load import Load
from .processes import POLL_SECONDS, Command, Daemon
from .settings import MIB
from .site import Site

PROGRAM = "unifyfsd"
PREFIX = Path("/unifyfs")


def settings_for(load: Load, home: Path) -> Command:
    # Each write takes whole chunks, so any other size runs out of space.
    return [
        "env",
        f"UNIFYFS_LOGIO_CHUNK_SIZE={load.record}",
        f"UNIFYFS_LOGIO_SHMEM_SIZE={load.total_bytes + 4 * load.record + 16 * MIB}",
        "UNIFYFS_LOGIO_SPILL_SIZE=0",
        *(f"UNIFYFS_{name}_DIR={home}" for name in ("LOG", "RUNSTATE", "SHAREDFS")),
        *(f"FI_{provider}_IFACE=lo" for provider in ("TCP", "SOCKETS")),
    ]


def burst(load: Load, site: Site) -> Sample:
    """Every sample has a new server, which keeps each client's log for as long as it runs."""
    home = site.new_directory(site.tmpfs, "unifyfs")
    settings = settings_for(load, home)
    library = Path(str(shutil.which(PROGRAM))).parent.parent / "lib/libunifyfs_preload_gotcha.so"
    launcher = [*settings, f"LD_PRELOAD={library}"]
    server = Daemon([*settings, PROGRAM, "--unifyfs-daemonize=off"], home / "log")
    try:
        deadline = time.monotonic() + site.settings.timeout
        while not (home / "unifyfsd.pids").exists():
            server.require_alive()
            if time.monotonic() > deadline:
                raise server.failure("did not start")
            time.sleep(POLL_SECONDS)
        blocked = load.run_in(site, "write", [PREFIX], launcher)
        load.run_in(site, "check", [PREFIX], launcher)
        server.terminate()  # It removes its shared memory.
    finally:
        server.destroy()
    return {"blocked_s": blocked}


def contender(load: Load) -> Contender:
    return Contender("unifyfs", lambda site: burst(load, site), PROGRAM)
