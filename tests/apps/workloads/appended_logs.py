"""Every node appends to one log through a held descriptor, and to another through the shell."""

import logging
import subprocess
from pathlib import Path

import workload

LINES = 200


def append_lines(node: int, _nodes: int) -> None:
    logging.basicConfig(filename="held.log", format="%(message)s", force=True)
    loop = f'for line in $(seq 0 {LINES - 1}); do echo "{node} $line" >>reopened.log; done'
    with subprocess.Popen(["sh", "-ec", loop]) as shell:
        for line in range(LINES):
            logging.warning("%d %d", node, line)
    logging.shutdown()
    assert shell.returncode == 0


def write(mounts: list[Path]) -> None:
    workload.on_every_node(mounts, append_lines)


def verify(nodes: int) -> None:
    for name in ("held.log", "reopened.log"):
        lines = Path(name).read_text().splitlines()
        lines.sort(key=lambda line: line.split()[0])  # Stable: each node's order is kept.
        assert lines == [f"{node} {line}" for node in range(nodes) for line in range(LINES)], name


if __name__ == "__main__":
    workload.main(write, verify)
