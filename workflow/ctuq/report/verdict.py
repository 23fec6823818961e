"""The answers on the report's first screen: which method is best, and whether its guarantee held."""

from typing import Any

import pandas as pd

from ctuq.io.tables import select
from ctuq.report.nodule_scores import over_inserted
from ctuq.report.results import Results


def ranking(results: Results) -> list[str]:
    return results.answers.sort_values("ssim_pred", ascending=False, kind="stable").index.tolist()


def lead(results: Results) -> dict[Any, Any] | None:
    """The row of tables/differences for the best method's SSIM minus the second's."""
    best, second, *_ = [*ranking(results), None]
    rows = results.table("differences", metric="ssim_pred")
    for row in select(rows, first=best, second=second).to_dict("records"):
        return row
    for row in select(rows, first=second, second=best).to_dict("records"):
        return row | {"difference": -row["difference"], "low": -row["high"], "high": -row["low"]}
    return None


def guarantees(results: Results) -> list[dict[Any, Any]]:
    """The delivered intervals of each method that has its own, best method first.

    `in_nodules` is the share of the inserted nodules' pixels that they miss, or NaN.
    """
    rows = results.guaranteed.set_index("method")
    rows = rows.loc[
        [name for name in ranking(results) if name in rows.index and results.specs[name].has_intervals]
    ]
    missed = over_inserted(results)["miss_rate"] if results.has_nodules else pd.Series(dtype=float)
    return rows.assign(in_nodules=missed.reindex(rows.index)).reset_index().to_dict("records")
