"""One rank writes fill values and others overwrite them, with only a barrier between."""

import os
from pathlib import Path

import h5py
import numpy as np
import workload

ROWS, COLUMNS, STEPS = 120, 333, 3


def field(step: int) -> np.ndarray:
    return np.arange(ROWS * COLUMNS, dtype="f8").reshape(ROWS, COLUMNS) + step


def write(mounts: list[Path]) -> None:
    from mpi4py import MPI  # Importing it starts MPI, which verifying does not need.

    world = MPI.COMM_WORLD
    os.chdir(mounts[world.rank])
    mine = np.s_[world.rank :: world.size]
    with h5py.File("fields.h5", "w", driver="mpio", comm=world) as file:
        for step in range(STEPS):
            group = file.create_group(f"step{step}")
            group.attrs["step"] = step
            shape = (ROWS, COLUMNS)
            chunked = group.create_dataset("chunked", shape, "f8", chunks=(16, 50), fillvalue=-1)
            chunked[mine] = field(step)[mine]
            collective = group.create_dataset("collective", shape, "f8")
            with collective.collective:
                collective[mine] = field(step)[mine]
            file.flush()
    with h5py.File("fields.h5", "r", driver="mpio", comm=world) as file:
        check(file)


def check(file: h5py.File) -> None:
    assert len(file) == STEPS
    for step in range(STEPS):
        group = file[f"step{step}"]
        assert group.attrs["step"] == step
        for name in ("chunked", "collective"):
            np.testing.assert_array_equal(group[name][:], field(step))


def verify(_nodes: int) -> None:
    with h5py.File("fields.h5", "r") as file:
        check(file)


if __name__ == "__main__":
    workload.main(write, verify)
