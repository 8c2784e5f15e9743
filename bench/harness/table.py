"""Prints case records for people."""

from collections.abc import Iterator

from .results import Record, has_failed
from .settings import MIB

VERDICTS = {True: "met", False: "MISSED", None: "not measured"}


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def columns(*cells: str) -> str:
    return "  {:<20} {:<24} {:>9} {:>21} {:>9} {:>8}".format(*cells).rstrip()


def contender_lines(case: Record, name: str, outcome: Record) -> Iterator[str]:
    if outcome["absent"]:
        yield f"  {name:<20} left out: {outcome['absent']}"
    if outcome["error"]:
        yield f"  {name:<20} FAILED: {outcome['error']}"
    for metric, value in outcome["medians"].items():
        values = [sample[metric] for sample in outcome["samples"]]
        timed = metric.endswith("_s")
        operations, size = case["operations"], case["size_bytes"]
        yield columns(
            name,
            metric,
            figure(value),
            f"{figure(min(values))} to {figure(max(values))}",
            figure(value * 1e6 / operations) if timed and operations else "",
            figure(size / MIB / value) if timed and size else "",
        )


def judgements(case: Record) -> Iterator[str]:
    for ratio in case["ratios"]:
        targets = [
            f"{kind} {ratio[kind]:.3g}x {VERDICTS[ratio[f'{kind}_met']]}"
            for kind in ("required", "goal")
            if ratio[kind] is not None
        ]
        value = "-" if ratio["value"] is None else f"{ratio['value']:.2f}x"
        if targets or ratio["value"] is not None:
            sides = f"{ratio['subject']} against {ratio['baseline']}"
            yield "; ".join([f"{sides}, {ratio['metric']}: {value}", *targets])
    for limit in case["limits"]:
        target = f"required at most {limit['at_most']:g} {VERDICTS[limit['required_met']]}"
        yield f"{limit['subject']}, {limit['metric']}: {figure(limit['value'])}; {target}"


def print_case(case: Record) -> None:
    print(columns("", "", "median", "range", "us/op", "MiB/s"))
    for name, outcome in case["contenders"].items():
        for line in contender_lines(case, name, outcome):
            print(line)
    if case["error"]:
        print(f"  FAILED: {case['error']}")
    for line in judgements(case):
        print(f"  > {line}")
    print(flush=True)


def print_summary(cases: list[Record]) -> None:
    for kind, title in (("required", "Required"), ("goal", "Goals")):
        verdicts = [
            (case["name"], target[f"{kind}_met"])
            for case in cases
            for target in case["ratios"] + case["limits"]
            if target.get(kind) is not None or (kind == "required" and "at_most" in target)
        ]
        if not verdicts:
            continue
        counts = ", ".join(
            f"{sum(met is verdict for _, met in verdicts)} {word.lower()}"
            for verdict, word in VERDICTS.items()
        )
        missed = " ".join(dict.fromkeys(name for name, met in verdicts if met is False))
        print(f"{title}: {counts}." + (f" Missed in: {missed}" if missed else ""))
    if failed := [case["name"] for case in cases if has_failed(case)]:
        print("Failed:", *failed)
