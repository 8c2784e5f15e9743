"""Nodes share every chunk: each locks a side file, reads the chunk and replaces it by rename."""

from pathlib import Path

import numpy as np
import workload
import zarr

SHAPE, CHUNKS = (90, 120), (15, 40)
VALUES = np.arange(1, SHAPE[0] * SHAPE[1] + 1).reshape(SHAPE)


def fill_rows(node: int, nodes: int) -> None:
    array = zarr.open("array.zarr", "r+", synchronizer=zarr.ProcessSynchronizer("array.sync"))
    for row in range(node, SHAPE[0], nodes):
        array[row] = VALUES[row]


def write(mounts: list[Path]) -> None:
    # Nested chunk names make the nodes race to create directories.
    store = zarr.DirectoryStore(mounts[0] / "array.zarr", dimension_separator="/")
    zarr.create(SHAPE, chunks=CHUNKS, dtype="i8", store=store)
    workload.on_every_node(mounts, fill_rows)


def verify(_nodes: int) -> None:
    np.testing.assert_array_equal(zarr.open("array.zarr", "r")[:], VALUES)
    assert not list(Path("array.zarr").rglob("*.partial"))


if __name__ == "__main__":
    workload.main(write, verify)
