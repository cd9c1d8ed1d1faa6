"""The report of a whole output file, shared by the command and the HTTP endpoint."""

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cycle_ir.pipeline.plan import Plan

Report = dict[str, Any]  # as `Plan.report` returns it


def merge_reports(first: Report, second: Report) -> Report:
    """Return the worse of each metric and all concerns. Sizes and coordinates are `first`'s."""
    concerns = dict(
        zip(first["concerns"] + second["concerns"], first["codes"] + second["codes"], strict=True)
    )
    return first | {
        "kept": min(first["kept"], second["kept"]),
        "margin": max(first["margin"], second["margin"]),
        "worst_shape": min(first["worst_shape"], second["worst_shape"]),
        "needs_look": first["needs_look"] or second["needs_look"],
        "concerns": list(concerns),
        "codes": list(concerns.values()),
    }


def build_report(plans: Iterable["Plan"]) -> Report:
    """Return the JSON-serialisable report of a file with one plan for each frame or page."""
    return reduce(merge_reports, (plan.report() for plan in plans))
