"""report.html: one file that holds its styles and pictures, and runs no script."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from ctuq.evaluation.predictions import ENSEMBLE
from ctuq.io.tables import rounded, select
from ctuq.layout import ROOT
from ctuq.report.captions import measured
from ctuq.report.exhibits import PUBLISHED, exhibits, interval
from ctuq.report.figures.catalogue import KINDS, split_name
from ctuq.report.figures.names import BOUNDS, PROCEDURES, SHIFTS, method_name
from ctuq.report.overview import collapsed, diverged, infeasible, overview, verdict_counts
from ctuq.report.results import Results
from ctuq.stats.jackknife import FEWEST_PATIENTS
from ctuq.study.settings.departures import epoch_reading

TEMPLATES = ROOT / "workflow" / "report"

# A whole archive can have thousands. summary/skipped.csv lists them all.
_SKIPPED_SHOWN = 200
# All figures are enlarged alike, so that their lettering has one size.
_CSS_PIXELS_PER_INCH = 126


def render(results: Results) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "rounded": rounded,
        "interval": interval,
        "name": lambda method: method_name(method, results.denoising),
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "percent": lambda share: f"{share:.1%}",
        "flat": lambda mapping: dict(_flatten(mapping)),
    }
    skipped = results.summary("skipped")
    # The study.json of an older study lacks this departure.
    reading = epoch_reading(results.settings) if "dps" in results.methods else []
    first = overview(results).rename(index=pages.filters["name"]).rename_axis("Method").reset_index()
    return pages.get_template("page.html").render(
        results=results,
        study=results.study,
        settings=results.settings,
        facts=results.facts,
        departures=list(dict.fromkeys([*results.study["departures"], *reading])),
        # Older studies have percentile bootstrap intervals, and no column that names the kind.
        jackknife="interval" in results.table("differences"),
        rows=lambda table, **values: select(results.table(table), **values).to_dict("records"),
        tables=exhibits(results) | {"overview": first, **_skipped_tables(skipped)},
        figures={name: _figure(name, results) for name in results.figures},
        verdicts={sampler: verdict_counts(results, sampler) for sampler in results.samplers},
        collapsed=collapsed(results),
        diverged=diverged(results),
        skipped=len(skipped),
        infeasible=infeasible(results),
        provenance=_provenance(results),
        ENSEMBLE=ENSEMBLE,
        FEWEST_PATIENTS=FEWEST_PATIENTS,
        PUBLISHED=PUBLISHED,
        BOUNDS=BOUNDS,
        PROCEDURES=PROCEDURES,
        SHIFTS=SHIFTS,
    )


def _figure(name: str, results: Results) -> dict[str, str]:
    kind, sampler = split_name(name)
    title, reading = KINDS[kind]
    path = results.folder / "figures" / f"{name}.png"
    with Image.open(path) as image:
        inches = image.width / image.info["dpi"][0]
    return {
        "sampler": sampler,
        "width": str(round(inches * _CSS_PIXELS_PER_INCH)),
        "title": f"{title}: {method_name(sampler)}" if sampler else title,
        "caption": f"{reading} {measured(name, results)}",
        "source": f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}",
    }


def _provenance(results: Results) -> dict[str, Any]:
    study = results.study
    facts = {"Preset": study["preset"], "Commit": study["commit"], "Study format": study["format"]}
    facts |= {"Hardware": study["hardware"], "Trained on": ", ".join(results.facts["devices"]) or None}
    return facts | {
        f"{model} was accepted after changes to": ", ".join(files)
        for model, files in study["accepted_models"].items()
    }


def _skipped_tables(skipped: pd.DataFrame) -> dict[str, pd.DataFrame]:
    kinds = skipped["reason"].astype("str").str.split(":").str[0].value_counts()
    return {
        "skipped_kinds": pd.DataFrame({"Reason": kinds.index, "Files or slices": kinds.to_numpy()}),
        "skipped": skipped[["file", "reason"]].head(_SKIPPED_SHOWN).rename(columns=str.capitalize),
    }


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
