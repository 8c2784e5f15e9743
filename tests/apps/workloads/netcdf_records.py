"""Nodes take turns to append records, each reading what the others wrote."""

from pathlib import Path

import netCDF4
import numpy as np
import workload

FORMATS = ("NETCDF4", "NETCDF3_64BIT_OFFSET")
ROUNDS, WIDTH = 4, 777


def records(count: int) -> np.ndarray:
    return np.arange(count * WIDTH, dtype="f4").reshape(count, WIDTH)


def write(mounts: list[Path]) -> None:
    for file_format in FORMATS:
        name = f"{file_format}.nc"
        with netCDF4.Dataset(mounts[0] / name, "w", format=file_format) as file:
            file.createDimension("time", None)
            file.createDimension("x", WIDTH)
            file.createVariable("value", "f4", ("time", "x"))
        for turn, mount in enumerate(mounts[::-1] * ROUNDS):
            with netCDF4.Dataset(mount / name, "a") as file:
                np.testing.assert_array_equal(file["value"][:], records(turn))
                file["value"][turn] = records(turn + 1)[turn]


def verify(nodes: int) -> None:
    for file_format in FORMATS:
        with netCDF4.Dataset(f"{file_format}.nc") as file:
            np.testing.assert_array_equal(file["value"][:].filled(-1), records(nodes * ROUNDS))


if __name__ == "__main__":
    workload.main(write, verify)
