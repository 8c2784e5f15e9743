"""Child processes. Whatever touches a mount runs in one, so a hung mount cannot hang the run."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Command = Sequence[str | Path]

POLL_SECONDS = 0.01
STOP_SECONDS = 20
SHOWN_CHARACTERS = 2000


class BenchError(Exception):
    """A contender failed or gave a wrong result."""


def spell(command: Command) -> str:
    return shlex.join(map(str, command))


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Does not wait: a process inside a FUSE request lives on until the server answers or dies."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run_together(commands: Sequence[Command], timeout: float) -> list[str]:
    """Runs the commands at once and returns their outputs. Each must succeed."""
    processes: list[subprocess.Popen[bytes]] = []
    outputs = []
    try:
        for command in commands:
            processes.append(
                subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            )
        for command, process in zip(commands, processes, strict=True):
            output, errors = process.communicate(timeout=timeout)
            if process.returncode != 0:
                detail = (errors or output).decode(errors="replace")[-SHOWN_CHARACTERS:].strip()
                raise BenchError(f"`{spell(command)}` exited with {process.returncode}: {detail}")
            outputs.append(output.decode(errors="replace"))
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"`{spell(error.cmd)}` took over {timeout:g} s (--timeout)") from None
    finally:
        for process in processes:
            kill_group(process)
    return outputs


def run(command: Command, timeout: float) -> str:
    return run_together([command], timeout)[0]


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def is_mounted(path: Path) -> bool:
    """Reads the mount table, because a stat fails or hangs on a broken mount."""
    escaped = b"".join(
        b"\\%03o" % byte if byte in b" \t\n\\" else bytes([byte]) for byte in bytes(path)
    )
    table = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return any(line.split(b" ")[4] == escaped for line in table)


class Daemon:
    """A foreground server, with its output in a log file."""

    def __init__(self, command: Command, log: Path, mountpoint: Path | None = None) -> None:
        self._command = command
        self._log = log
        self._mountpoint = mountpoint
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def failure(self, what: str) -> BenchError:
        log = self._log.read_text(errors="replace")[-SHOWN_CHARACTERS:].strip()
        return BenchError(f"`{spell(self._command)}` {what}: {log}")

    def require_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            raise self.failure(f"exited with {status}")

    def await_mount(self, timeout: float, *helpers: "Daemon") -> None:
        assert self._mountpoint
        deadline = time.monotonic() + timeout
        while not is_mounted(self._mountpoint):
            for daemon in (*helpers, self):
                daemon.require_alive()
            if time.monotonic() > deadline:
                raise self.failure(f"did not mount within {timeout:g} s")
            time.sleep(POLL_SECONDS)

    def await_exit(self) -> None:
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not exit within {STOP_SECONDS} s") from None

    def terminate(self) -> None:
        self._process.terminate()
        self.await_exit()

    def kill(self) -> None:
        kill_group(self._process)

    def destroy(self) -> None:
        """Leaves neither the process nor its mount, whatever their state."""
        self.kill()
        if self._mountpoint and is_mounted(self._mountpoint):
            run(["fusermount3", "-uz", self._mountpoint], STOP_SECONDS)
        self.await_exit()

    def anonymous_bytes(self) -> int:
        """Resident private memory. A stage is mapped from files, so it does not count."""
        for line in Path(f"/proc/{self._process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                return int(line.split()[1]) * 1024
        raise self.failure("has ended")

    def cpu_seconds(self) -> float:
        # The clock that clock_getcpuclockid(3) returns on Linux; /proc counts only in 10 ms ticks.
        return time.clock_gettime(~self._process.pid << 3 | 2)
