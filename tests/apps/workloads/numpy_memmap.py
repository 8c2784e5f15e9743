"""Nodes store to interleaved rows of mapped arrays, so neighbours dirty the same pages."""

from pathlib import Path

import numpy as np
import workload

SHAPE = (3000, 37)
# Every third value is zero, which must replace the old contents like any other.
VALUES = (np.arange(SHAPE[0] * SHAPE[1]) % 3 * 1.5).reshape(SHAPE)
FILES = ("sparse.dat", "filled.dat")


def store_rows(node: int, nodes: int) -> None:
    for name in FILES:
        array = np.memmap(name, "f8", "r+", shape=SHAPE)
        array[node::nodes] = VALUES[node::nodes]
        if node % 2 == 0:
            array.flush()
        del array


def write(mounts: list[Path]) -> None:
    np.memmap(mounts[0] / "sparse.dat", "f8", "w+", shape=SHAPE)
    np.full(SHAPE, -np.pi).tofile(mounts[1] / "filled.dat")
    workload.on_every_node(mounts, store_rows)


def verify(_nodes: int) -> None:
    for name in FILES:
        np.testing.assert_array_equal(np.memmap(name, "f8", "r").reshape(SHAPE), VALUES)


if __name__ == "__main__":
    workload.main(write, verify)
