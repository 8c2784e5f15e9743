"""Turns measurements into the JSON record of a case, with its ratios and verdicts."""

from dataclasses import asdict
from typing import Any

from .case import Case, Limit, Ratio
from .runner import Measurements

Record = dict[str, Any]


def median(measured: Measurements, contender: str, metric: str) -> float | None:
    outcome = measured.outcomes.get(contender)
    return outcome.medians[metric] if outcome and outcome.medians else None


def judge_ratio(ratio: Ratio, measured: Measurements) -> Record:
    """The value and the verdicts are None where a side was not measured."""
    subject = median(measured, ratio.subject, ratio.metric)
    baseline = median(measured, ratio.baseline, ratio.metric)
    value = baseline / subject if subject and baseline is not None else None

    def meets(target: float | None) -> bool | None:
        return None if value is None or target is None else value >= target

    verdicts = {"required_met": meets(ratio.required), "goal_met": meets(ratio.goal)}
    return {**asdict(ratio), "value": value, **verdicts}


def judge_limit(limit: Limit, measured: Measurements) -> Record:
    value = median(measured, limit.subject, limit.metric)
    met = None if value is None else value <= limit.at_most
    return {**asdict(limit), "value": value, "required_met": met}


def case_record(case: Case, measured: Measurements) -> Record:
    return {
        "name": case.name,
        "description": case.description,
        "operations": case.operations,
        "size_bytes": case.size_bytes,
        "error": measured.error,
        "contenders": {name: asdict(outcome) for name, outcome in measured.outcomes.items()},
        "ratios": [judge_ratio(ratio, measured) for ratio in case.ratios],
        "limits": [judge_limit(limit, measured) for limit in case.limits],
    }


def has_failed(record: Record) -> bool:
    return any(part["error"] for part in (record, *record["contenders"].values()))
