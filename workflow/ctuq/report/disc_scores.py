"""The report's tables of the measured discs, beside what others have published on the same challenge."""

import pandas as pd

from ctuq.io.tables import MISSING
from ctuq.report.exhibits import PUBLISHED, cell
from ctuq.report.results import Results

_ARCS = (90, 80, 70, 60, 50, 40, 30)
# The challenge's score is the sum of the MCC over a level's three discs. docs/htc.md has the sources.
_SUMS_OF_THREE = {
    ("The organisers' FBP", PUBLISHED): dict(
        zip(_ARCS, (1.96, 2.06, 1.90, 1.84, 1.56, 1.18, 0.85), strict=True)
    ),
    ("True outline, no holes", "from the masks"): dict(
        zip(_ARCS, (2.60, 2.46, 2.17, 1.86, 2.31, 2.09, 2.02), strict=True)
    ),
    ("HD-DCDM", PUBLISHED): {30: 2.29},
}
_SETS = {
    ("measured", "measured"): ("the other measured discs", "measured discs"),
    ("simulated", "measured"): ("simulated discs", "measured discs"),
    ("simulated", "masks"): ("simulated discs", "measured discs' masks"),
    ("simulated", "simulated"): ("simulated discs", "other simulated discs"),
}


def disc_tables(results: Results) -> dict[str, pd.DataFrame]:
    scores = results.table("htc")
    arcs = sorted(set(scores["arc_degrees"]), reverse=True)

    def row(name: str, source: str, means: dict[float, float], overall: float, places: int) -> dict[str, str]:
        cells = {f"{arc:g}°": means.get(arc) for arc in arcs} | {"All": overall}
        texts = {key: MISSING if pd.isna(one) else f"{one:.{places}f}" for key, one in cells.items()}
        return {"Method": name, "Source": source} | texts

    def by_arc(column: str, methods: list[str]) -> list[dict[str, str]]:
        own = {
            method: scores[scores["method"] == method].set_index("arc_degrees")[column] for method in methods
        }
        return [
            row(results.title(method), "this run", {**one.groupby(level=0).mean()}, one.mean(), 3)
            for method, one in own.items()
        ]

    others = []
    for (name, source), sums in _SUMS_OF_THREE.items():
        means = pd.Series(sums).reindex(arcs) / 3
        others.append(row(name, source, {**means}, means.mean(skipna=False), 2))
    return {
        "mcc": pd.DataFrame(by_arc("mcc", results.methods) + others),
        "mistakes": pd.DataFrame(by_arc("auroc", results.samplers)).drop(columns="Source"),
        "transfer": _transfer(results),
    }


def _transfer(results: Results) -> pd.DataFrame:
    unit = results.domain.unit
    labels = {"n_units": "Discs", "lambda": "λ", "test_risk": "Risk", "mean_width_hu": f"Width ({unit})"}
    labels |= {f"miss_{region}": title for region, title in results.domain.regions.items()}
    return pd.DataFrame(
        {"Method": results.title(row["method"])}
        | dict(zip(("λ from", "Judged on"), _SETS[row["calibrated_on"], row["tested_on"]], strict=True))
        | {label: cell(results, row, name) for name, label in labels.items()}
        for row in results.transferred.to_dict("records")
    )
