#!/usr/bin/python3
"""Runs clang-tidy on C++ sources, reading the files of one target as one unit.

Nearly all of clang-tidy's time goes on library headers, so this is many times faster than a run
for each file.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Batch:
    directory: Path
    flags: tuple[str, ...]


def clang_flags(command: str) -> tuple[str, ...]:
    """Keeps the flags that decide what the code means; the compiler has judged the warnings."""
    kept: list[str] = []
    words = iter(shlex.split(command))
    for word in words:
        if word == "-isystem":
            kept += [word, next(words)]
        elif word.startswith(("-I", "-D", "-U", "-std=")):
            kept.append(word)
    return tuple(kept)


def component_of(source: Path) -> Path:
    return next(
        (folder for folder in source.parents if (folder / "CMakeLists.txt").exists()), source.parent
    )


def compiled_sources(build: Path) -> dict[Path, Batch]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        files = [Path(entry["file"])]
        if files[0].parent.name == "Unity":
            included = re.findall(r'#include "(.*)"', files[0].read_text())
            files = [files[0].parent / name for name in included]
        for file in (path.resolve() for path in files):
            sources[file] = Batch(component_of(file), clang_flags(entry["command"]))
    return sources


def tidy(batch: Batch, files: list[Path]) -> str:
    """Returns the findings, if there are any."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        unit.flush()
        options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        result = subprocess.run(
            ["clang-tidy", *options, unit.name, "--", "-w", *batch.flags],
            capture_output=True,
            text=True,
            check=False,
        )
    if "clang-diagnostic-error" in result.stdout and len(files) > 1:
        print(f"{batch.directory}: these files clash as one unit; splitting them", flush=True)
        half = len(files) // 2
        return tidy(batch, files[:half]) + tidy(batch, files[half:])
    return (result.stdout or result.stderr) if result.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a directory that CMake has built in")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    known = compiled_sources(arguments.build)
    batches: dict[Batch, list[Path]] = defaultdict(list)
    for source in (path.resolve() for path in arguments.sources):
        if source not in known:
            parser.error(f"{source} is not compiled in {arguments.build}")
        batches[known[source]].append(source)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(tidy, batches.keys(), batches.values()))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
