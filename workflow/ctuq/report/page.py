"""report.html: one file that holds its styles and pictures, and runs no script."""

import base64
from functools import partial
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from ctuq.io.tables import ENSEMBLE
from ctuq.layout import ROOT
from ctuq.methods.registry import FBP, METHODS, draws_per_member
from ctuq.report.captions import measured
from ctuq.report.disc_scores import disc_tables
from ctuq.report.exhibits import PUBLISHED, exhibits, interval
from ctuq.report.figures.catalogue import about, split_name
from ctuq.report.figures.names import BOUNDS, PROCEDURES, SHIFTS
from ctuq.report.glossary import explain
from ctuq.report.nodule_scores import over_inserted
from ctuq.report.overview import collapsed, diverged, infeasible, overview, verdict_counts
from ctuq.report.paper_tables import paper_tables
from ctuq.report.results import Results
from ctuq.report.verdict import guarantees, lead, ranking
from ctuq.study.settings.layers import flatten
from ctuq.uq.jackknife import FEWEST_PATIENTS

TEMPLATES = ROOT / "workflow" / "report"

# A whole archive can have thousands. summary/skipped.csv lists them all.
_SKIPPED_SHOWN = 200
# All figures are enlarged alike, so that their lettering has one size.
_CSS_PIXELS_PER_INCH = 126


def render(results: Results) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {
        "rounded": results.rounded,
        "interval": partial(interval, results),
        "prose": results.prose,
        "name": results.title,
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "percent": lambda share: f"{share:.1%}",
        "amount": lambda value: f"{value:g} ".replace("-", "−") + results.domain.unit,
        "flat": flatten,
    }
    study, skipped = results.stored.description, results.summary("skipped")
    first = overview(results).rename(index=results.title).rename_axis("Method").reset_index()
    return pages.get_template("page.html").render(
        results=results,
        study=study,
        domain=results.domain,
        phantoms=results.stored.calibrated_on_phantoms,
        measured=results.measured,
        settings=results.settings,
        shown_settings=_shown_settings(results),
        facts=results.facts,
        measurement=results.stored.settings.scan.describe(results.stored.settings.data.size),
        departures=study["departures"],
        jackknife=results.table("differences", interval="bootstrap").empty,
        rows=lambda table, **values: results.table(table, **values).to_dict("records"),
        tables=exhibits(results)
        | (disc_tables(results) if results.measured else {})
        | (_leaderboard_tables(results) if results.has_leaderboard else {})
        | {"overview": first, **_skipped_tables(skipped)},
        figures={name: _figure(name, results) for name in results.figures},
        verdicts={sampler: verdict_counts(results, sampler) for sampler in results.samplers},
        inserted=over_inserted(results).to_dict("index") if results.has_nodules else {},
        ranking=ranking(results),
        lead=lead(results),
        guarantees=guarantees(results),
        views=results.stored.settings.scan.shape(results.stored.settings.data.size)[0],
        explain=partial(explain, domain=results.domain),
        collapsed=collapsed(results),
        diverged=diverged(results),
        skipped=len(skipped),
        infeasible=infeasible(results),
        promise=results.promise,
        draws=lambda method: draws_per_member(
            results.stored.settings.options(method), results.settings["ensemble"]
        ),
        provenance=_provenance(results),
        cheap_forms=_cheap_forms(results),
        ENSEMBLE=ENSEMBLE,
        FBP=FBP,
        FEWEST_PATIENTS=FEWEST_PATIENTS,
        PUBLISHED=PUBLISHED,
        BOUNDS=BOUNDS,
        PROCEDURES=PROCEDURES,
        SHIFTS=SHIFTS,
    )


def _figure(name: str, results: Results) -> dict[str, str]:
    (kind, sampler), (title, reading) = split_name(name), about(name, results.domain)
    path = results.folder / "figures" / f"{name}.png"
    with Image.open(path) as image:
        inches = image.width / image.info["dpi"][0]
    return {
        "kind": kind,
        "width": str(round(inches * _CSS_PIXELS_PER_INCH)),
        "title": f"{title}: {results.title(sampler)}" if sampler else title,
        "caption": f"{reading} {measured(name, results)}",
        "source": f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}",
    }


def _leaderboard_tables(results: Results) -> dict[str, pd.DataFrame]:
    compact = paper_tables(results)
    panels = {f"leaderboard_{number}": one for number, one in enumerate(compact["leaderboard"].panels())}
    if results.stored.settings.has_toolbox:
        panels["recalibration"] = compact["risk"].panels()[0]
    return {name: panel.reset_index() for name, panel in panels.items()}


def _cheap_forms(results: Results) -> list[tuple[str, str]]:
    """Pairs of built-in methods with one model, which the first trains once and the second for each seed."""
    own = {name: spec for name, spec in results.specs.items() if spec.trains and spec == METHODS.get(name)}
    seeded = {spec.model: name for name, spec in own.items() if spec.seeded}
    return [(name, seeded[one.model]) for name, one in own.items() if not one.seeded and one.model in seeded]


def _provenance(results: Results) -> dict[str, Any]:
    study = results.stored.description
    facts = {"Preset": study["preset"], "Commit": study["commit"], "Study format": study["format"]}
    facts |= {"Hardware": study["hardware"], "Trained on": ", ".join(results.facts["devices"]) or None}
    return facts | {
        f"{model} was accepted after changes to": ", ".join(files)
        for model, files in study["accepted_models"].items()
    }


def _shown_settings(results: Results) -> dict[str, Any]:
    """Without those that are named after another domain, and without the download of the sources' scans."""
    domain = results.domain
    return {
        name: value
        for name, value in flatten(results.settings).items()
        if not domain.vocabulary.is_foreign(name) and (domain.in_sources or not name.startswith("download."))
    }


def _skipped_tables(skipped: pd.DataFrame) -> dict[str, pd.DataFrame]:
    kinds = skipped["reason"].astype("str").str.split(":").str[0].value_counts()
    return {
        "skipped_kinds": pd.DataFrame({"Reason": kinds.index, "Files or slices": kinds.to_numpy()}),
        "skipped": skipped[["file", "reason"]].head(_SKIPPED_SHOWN).rename(columns=str.capitalize),
    }
