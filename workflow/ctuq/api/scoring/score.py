"""From a user's samples to a folder of tables, maps and figures."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.api.scoring.division import SPLITS, divide
from ctuq.api.scoring.measures import quality_tables, risk_tables
from ctuq.api.scoring.options import Options
from ctuq.api.scoring.outputs import draw_figures, write_maps
from ctuq.api.scoring.reduction import Progress, Reduced, check_memory, reduce_samples
from ctuq.api.scoring.samples import SampleSet
from ctuq.api.scoring.scale import Scale
from ctuq.domains.domain import Domain
from ctuq.evaluation.examples import collect_examples
from ctuq.evaluation.quality.maps import map_statistics
from ctuq.io.output_folder import OutputFolder
from ctuq.io.storage import write_json
from ctuq.io.tables import select, stack, write_csv, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.guarantee import Guarantee

_TABLES = ("ssim", "calibration", "decomposition", "rcps")


def score_samples(
    source: Path, out: Path, options: Options, domain: Domain, progress: Progress
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], list[str]]:
    """Return a row for each image, the tables without their `method` column, and notes for the user.

    The rows have a `patient` only if the samples do.
    """
    samples = SampleSet(source)
    if not samples.has_patients:
        domain = replace(
            domain, subject="image", vocabulary=replace(domain.vocabulary, words={"patient": "image"})
        )
    scale = Scale.of(options.range or samples.stated_range() or (0.0, 1.0), options.hu, domain)
    members, draws = samples.shape[:2]
    images, notes = divide(samples, options.seed)
    alpha, about_alpha = options.alpha_for(members * draws)
    check_memory(samples, alpha)
    folder = OutputFolder(out, "score", samples.files)
    folder.check(() if folder.earlier() else ("study.json", "tables", "summary", "figures", "maps"))
    with folder.staging(resumable=False):
        stage = folder.stage
        reduced = reduce_samples(samples, images["split"].tolist(), scale, options, folder.scratch, progress)
        tables = _evaluate(stage, images, samples.map_names(), reduced, scale, options)
        for name, table in tables.items():
            if name in _TABLES:
                write_table(stack({options.method: table}), stage / "tables" / name)
            else:
                write_csv(stack({options.method: table}), stage / "summary" / f"{name}.csv")
        write_csv(images, stage / "summary" / "images.csv")
        if options.figures:
            draw_figures(stage, options, domain, calibrated="rcps" in tables)
        notes = [scale.describe(), *samples.notes, *notes, *about_alpha, *reduced.notes]
        notes += _remarks(tables, members)
        if "rcps" in tables and len(
            select(tables["rcps"], procedure=options.procedure, chosen=True, status="ok")
        ):
            guarantee = Guarantee(options.epsilon, options.delta, options.bound, options.procedure)
            notes.append(guarantee.describe(domain, samples.shape[2:]))
        settings = asdict(options) | {
            "alpha": alpha,
            "range": (scale.low, scale.high),
            "hu": scale.stands_for,
        }
        facts = {"source": str(source), "members": members, "draws": draws, "settings": settings}
        folder.publish(facts | {"notes": notes}, marker="tables/ssim.csv")
    return images if samples.has_patients else images.drop(columns="patient"), tables, notes


def _evaluate(
    stage: Path, images: pd.DataFrame, names: list[str], reduced: Reduced, scale: Scale, options: Options
) -> dict[str, pd.DataFrame]:
    """Return the tables, and write each λ, the maps and the figures' examples."""
    rows = {split: images[images["split"] == split] for split in SPLITS}
    records = {split: scale.on_study_scale(reduced.records[split]) for split in SPLITS}
    patients, eps = rows["test"]["patient"].tolist(), options.eps * scale.stretch
    tables = quality_tables(reduced.records["test"], patients, scale, options.eps)
    calibrations, fit = {}, None
    if len(rows["calibration"]):
        calibrations[options.method] = calibration = Calibration.fit(
            records["calibration"],
            rows["calibration"]["patient"].tolist(),
            RiskControl(options.epsilon, options.delta, options.bound, options.procedure),
            scale.domain,
            seed=options.seed,
            limits=(scale.start, scale.start + scale.stretch) if reduced.bounded else None,
        )
        fit = calibration.usable_fit
        tables |= risk_tables(calibration, reduced.records["test"], patients, scale)
        tables["maps"] = map_statistics(
            records["test"], patients, domain=scale.domain, eps=eps, limits=calibration.limits
        )
        write_json(stage / "summary" / "rules.json", calibration.to_json())
    for split in SPLITS:
        write_maps(
            stage / "maps", [names[image] for image in rows[split]["image"]], records[split], scale, fit
        )
    if options.figures:
        method = options.method
        examples: Any = collect_examples(
            {method: records["test"]}, patients, domain=scale.domain, eps=eps, calibrations=calibrations
        )
        examples["slice"] = rows["test"]["image"].to_numpy()[examples["slice"]]
        (stage / "summary").mkdir(exist_ok=True)
        np.savez_compressed(stage / "summary" / "examples.npz", **examples)
    return tables


def _remarks(tables: dict[str, pd.DataFrame], members: int) -> list[str]:
    remarks = []
    if members == 1:
        remarks.append("There is one member, so the epistemic variance is 0 and all spread is aleatoric.")
    if collapsed := tables["ssim"].query("collapsed")["member"].tolist():
        remarks.append(f"Collapsed, with a spread under a tenth of the error: member {', '.join(collapsed)}.")
    if "rcps" not in tables:
        remarks.append("There are no calibration images, so the intervals are not calibrated.")
    return remarks
