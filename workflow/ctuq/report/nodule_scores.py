"""The report's figures about nodules that are not a plain row of a table."""

import pandas as pd

from ctuq.layout import ANNOTATED
from ctuq.report.results import Results

_POOLED = ["contrast_kept", "miss_rate", "mean_hu_coverage"]


def over_inserted(results: Results) -> pd.DataFrame:
    """By method: the _POOLED columns of tables/nodules over all inserted nodules, each counting once."""
    table = results.table("nodules")
    rows = table[table["kind"] != ANNOTATED]
    methods, counts = rows["method"], rows["n"].astype(float)
    sums = rows[_POOLED].astype(float).mul(counts, axis=0).groupby(methods, sort=False).sum(min_count=1)
    totals = counts.groupby(methods, sort=False).sum()
    return sums.div(totals, axis=0).assign(n=totals.astype(int))
