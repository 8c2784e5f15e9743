"""The command line that the workloads share.

SCRIPT write MOUNT...             run the application, spread over the mounts
SCRIPT verify DIRECTORY --nodes N check what a run on N mounts left there
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

Write = Callable[[list[Path]], None]
Verify = Callable[[int], None]


def main(write: Write, verify: Verify) -> None:
    """Calls write(mounts), or verify(nodes) inside the directory."""
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write").add_argument("mounts", type=Path, nargs="+")
    checker = commands.add_parser("verify")
    checker.add_argument("directory", type=Path)
    checker.add_argument("--nodes", type=int, required=True)
    arguments = parser.parse_args()
    if arguments.command == "write":
        write(arguments.mounts)
    else:
        os.chdir(arguments.directory)
        verify(arguments.nodes)


def on_every_node(mounts: list[Path], work: Callable[[int, int], None]) -> None:
    """Runs work(node, nodes) in one process per mount, inside that mount."""
    with ProcessPoolExecutor(len(mounts)) as pool:
        runs = [
            pool.submit(_work_inside, mount, work, node, len(mounts))
            for node, mount in enumerate(mounts)
        ]
        for run in runs:
            run.result()


def _work_inside(mount: Path, work: Callable[[int, int], None], node: int, nodes: int) -> None:
    os.chdir(mount)
    work(node, nodes)
