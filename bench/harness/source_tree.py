"""A generated tree shaped like source code, as a tar archive and as a git repository."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .site import Site

FILES_PER_DIRECTORY = 20
FILES_PER_SYMLINK = 100
LARGEST_FILE_BYTES = 1 << 20

# The user's configuration could add hooks, filters or fsyncs.
GIT = ("env", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "git")


def generate(root: Path, files: int) -> None:
    generator = random.Random(files)
    directories = [root]
    for number in range(files):
        if number % FILES_PER_DIRECTORY == 0:
            directories.append(generator.choice(directories) / f"dir{len(directories)}")
            directories[-1].mkdir()
        path = directories[-1] / f"file{number}.txt"
        size = min(round(generator.lognormvariate(8.3, 1.3)), LARGEST_FILE_BYTES)  # Median 4 KB.
        path.write_text(generator.randbytes(size // 2).hex("\n", 32))
        if number % FILES_PER_SYMLINK == 0:
            path.with_suffix(".link").symlink_to(path.name)


@dataclass(frozen=True)
class SourceTree:
    """Starting it gives the tree, whose archive is beside it with the suffix .tar."""

    files: int
    in_git: bool = False

    @contextmanager
    def start(self, site: Site) -> Iterator[Path]:
        tree = site.new_directory(site.tmpfs, "tree")
        generate(tree, self.files)
        site.run("tar", "-cf", tree.with_suffix(".tar"), "-C", tree, ".")
        if self.in_git:
            git = (*GIT, "-C", tree, "-c", "user.name=bench", "-c", "user.email=bench@localhost")
            for step in ("init", "add .", "-c gc.auto=0 commit -m tree", "repack -ad"):
                site.run(*git, *step.split())
        yield tree
