"""The answers on the report's first screen: which method is best, and whether its guarantee held."""

from typing import Any

from ctuq.io.tables import select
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
    """The rows of tables/rcps for the delivered intervals of each method that has its own, best first."""
    rows = results.guaranteed.set_index("method")
    rows = rows.loc[
        [name for name in ranking(results) if name in rows.index and results.specs[name].has_intervals]
    ]
    return rows.reset_index().to_dict("records")
