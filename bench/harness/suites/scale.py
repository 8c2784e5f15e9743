"""Whether the cost of a file, an extent or an operation stays flat as their number grows."""

from collections.abc import Iterator
from functools import partial

from ..case import Case, Contender, Limit, Ratio, Sample
from ..job import Job, Warren
from ..load import Action, Load
from ..settings import Settings
from ..site import Site

FILES = 100_000
EXTENTS = 1_000_000
NODE_FILES = 4000
NODE_EXTENTS = 100_000
RECORD_BYTES = 100

TENFOLD_RATIO = 10 / 12  # Ten times the items may cost twelve times as much.
NODES_RATIO = 0.5  # Were every operation to visit every node, four times the nodes would give 0.25.
EXTENT_BYTES = 64


def memory_bytes(job: Job) -> int:
    return sum(daemon.anonymous_bytes() for daemon in job.daemons)


def cost_per_item(load: Load, actions: list[Action], site: Site) -> Sample:
    """Every sample has a new job, because a process seldom hands freed memory back."""
    spec = Warren(nodes=max(load.workers, 2), preload=load.shared).holding(load)
    with spec.start(site) as job, job.directory() as name:
        idle = memory_bytes(job)
        with job.undrained():
            seconds = {"write": load.run("write", job, name)}
            other_nodes = job.views(name, load.workers + 1)[1:]
            for action in actions:
                seconds[action] = load.run_in(site, action, other_nodes)
            loaded = memory_bytes(job)
        seconds["drain"] = job.time_drain()
        load.verify(job, name)
    items = load.total_records
    sample = {f"{step}_us": value * 1e6 / items for step, value in seconds.items()}
    return sample | {"memory_bytes": loaded / items, "added_memory_bytes": (loaded - idle) / items}


def growth(
    name: str, small: Load, large: Load, actions: list[Action], limits: tuple[Limit, ...] = ()
) -> Case:
    contenders = [
        Contender(f"warren-{size}", partial(cost_per_item, load, actions), Warren.program)
        for size, load in (("small", small), ("large", large))
    ]
    metrics = [f"{step}_us" for step in ("write", *actions, "drain")]
    same_nodes = small.workers == large.workers
    ratios = [
        Ratio(metric, "warren-large", "warren-small", TENFOLD_RATIO if same_nodes else NODES_RATIO)
        for metric in metrics + (["memory_bytes"] if same_nodes else [])
    ]
    description = f"cost of one record in ({small.describe()}) and ({large.describe()})"
    return Case(name, description, contenders, ratios, limits)


def cases(settings: Settings) -> Iterator[Case]:
    def files(count: int, nodes: int = 1) -> Load:
        return Load(RECORD_BYTES, files=settings.scaled(count // nodes), workers=nodes)

    def extents(count: int, nodes: int = 2) -> Load:
        records = settings.scaled(count)
        return Load(RECORD_BYTES, records, workers=nodes, shared=True, order="strided")

    yield growth("files", files(FILES // 10), files(FILES), ["list", "stat", "check"])
    limit = Limit("added_memory_bytes", "warren-large", EXTENT_BYTES)
    yield growth("extents", extents(EXTENTS // 10), extents(EXTENTS), ["check"], (limit,))
    yield growth("nodes-files", files(NODE_FILES, 2), files(NODE_FILES, 8), ["check"])
    yield growth("nodes-extents", extents(NODE_EXTENTS), extents(NODE_EXTENTS, 8), ["check"])
