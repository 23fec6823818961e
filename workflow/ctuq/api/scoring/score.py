"""From a user's samples to a folder of tables, maps and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.api.scoring.options import Options
from ctuq.api.scoring.reduction import Progress, check_memory, reduce_samples
from ctuq.api.scoring.samples import SPLITS, SampleSet
from ctuq.api.scoring.scale import Scale
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.tally import assess
from ctuq.evaluation.examples import collect_examples
from ctuq.evaluation.quality.maps import map_statistics
from ctuq.evaluation.quality.scores import score
from ctuq.io.output_folder import OutputFolder
from ctuq.io.storage import write_json
from ctuq.io.tables import select, stack, write_csv, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.procedures import PROCEDURES, IntervalFit
from ctuq.models.prediction import UNCERTAINTIES, Prediction, Predictions
from ctuq.report.figures.catalogue import figure_names, split_name
from ctuq.report.results import Results

# The other tables go to summary/.
_TABLES = ("ssim", "calibration", "decomposition", "rcps")
_FIGURES_WITHOUT_INTERVALS = ("reconstructions", "uncertainty", "scaling", "calibration")


def score_samples(
    source: Path, out: Path, options: Options, progress: Progress
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], list[str]]:
    """Return a row for each image, the tables without their `method` column, and notes for the user.

    The rows have a `patient` only if the samples do.
    """
    samples = SampleSet(source)
    domain = domain_of() if samples.has_patients else replace(domain_of(), subject="image")
    scale = Scale.of(options.range or samples.stated_range() or (0.0, 1.0), options.hu, domain)
    members, draws = samples.shape[:2]
    images, about_splits = samples.divide(options.seed)
    alpha, about_alpha = options.alpha_for(members * draws)
    check_memory(samples, alpha)
    folder = OutputFolder(out, "score", samples.files)
    folder.check(() if folder.earlier() else ("study.json", "tables", "summary", "figures", "maps"))
    with folder.staging(resumable=False):
        predictions, bounded, about_values = reduce_samples(
            samples, images["split"].tolist(), scale, options.eps, alpha, folder.scratch, progress
        )
        rows = {split: select(images, split=split) for split in SPLITS}
        patients = {split: own["patient"].tolist() for split, own in rows.items()}
        calibration = None
        if patients["calibration"]:
            calibration = Calibration.fit(
                predictions["calibration"],
                patients["calibration"],
                RiskControl(options.epsilon, options.delta, options.bound, options.procedure),
                scale.domain,
                seed=options.seed,
                limits=(0.0, 1.0) if bounded else None,
            )
            write_json(folder.stage / "summary" / "rules.json", calibration.to_json())
        tables = _tables(predictions["test"], patients["test"], calibration, scale.domain, options.eps)
        for name, table in tables.items():
            if name in _TABLES:
                write_table(stack({options.method: table}), folder.stage / "tables" / name)
            else:
                write_csv(stack({options.method: table}), folder.stage / "summary" / f"{name}.csv")
        write_csv(images, folder.stage / "summary" / "images.csv")
        names, fit = samples.map_names(), calibration.usable_fit if calibration else None
        for split in SPLITS:
            for image, prediction in zip(rows[split]["image"], predictions[split], strict=True):
                _write_maps(folder.stage / "maps" / names[image], prediction, fit, scale)
        if options.figures:
            _draw_figures(folder.stage, predictions["test"], rows["test"], calibration, scale.domain, options)
        notes = [scale.describe(), *samples.notes, *about_splits, *about_alpha, *about_values]
        notes += _remarks(tables["ssim"], calibration, scale.domain, samples.shape)
        ranges = {"range": (scale.low, scale.high), "hu": (scale.domain.low, scale.domain.high)}
        settings = asdict(options) | {"alpha": alpha, **ranges}
        facts = {"source": str(source), "members": members, "draws": draws, "settings": settings}
        folder.publish(facts | {"notes": notes}, marker="tables/ssim.csv")
    return images if samples.has_patients else images.drop(columns="patient"), tables, notes


def _tables(
    test: Predictions, patients: Sequence[str], calibration: Calibration | None, domain: Domain, eps: float
) -> dict[str, pd.DataFrame]:
    members = [str(member) for member in range(len(test[0].extras["member_mean"]))]
    tables = score(test, patients, members, domain=domain, eps=eps)
    tables["decomposition"] = _decomposition(test, domain)
    if calibration:
        tables |= assess(calibration, test, patients, domain)
        tables["maps"] = map_statistics(test, patients, domain=domain, eps=eps, limits=calibration.limits)
    return tables


def _decomposition(test: Predictions, domain: Domain) -> pd.DataFrame:
    """Return the root of each variance's mean, over all pixels and over the body."""
    sums = np.zeros((2, 1 + len(UNCERTAINTIES)))
    for prediction in test:
        body = domain.foreground(prediction.truth)
        maps = np.stack([np.ones(body.shape), *(prediction.std(kind) ** 2 for kind in UNCERTAINTIES)])
        sums += maps.sum(axis=(1, 2)), maps[:, body].sum(axis=1)
    pixels = np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
    variances = dict(zip(UNCERTAINTIES, (sums[:, 1:] / pixels).T, strict=True))
    spreads = {f"{kind}_hu": np.sqrt(variance) * domain.span for kind, variance in variances.items()}
    share = variances["epistemic"] / variances["predictive"]
    return pd.DataFrame({"region": ["all", "body"], **spreads, "epistemic_share": share})


def _write_maps(path: Path, prediction: Prediction, fit: IntervalFit | None, scale: Scale) -> None:
    """Write one image's maps in the user's unit. Without a `fit` there are no calibrated ends."""
    maps: dict[str, Any] = {"mean": scale.restored(prediction.mean)}
    maps["raw_lower"], maps["raw_upper"] = scale.restored_interval(prediction.lower, prediction.upper)
    if fit:
        ends = scale.restored_interval(*fit.interval(prediction, scale.domain))
        maps["lower"], maps["upper"] = ends.clip(scale.low, scale.high) if fit.limits else ends
    maps |= {kind: (prediction.std(kind) * scale.width) ** 2 for kind in UNCERTAINTIES}
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        np.savez(file, **{name: one.astype(np.float32) for name, one in maps.items()})


def _draw_figures(
    folder: Path,
    test: Predictions,
    images: pd.DataFrame,
    calibration: Calibration | None,
    domain: Domain,
    options: Options,
) -> None:
    from ctuq.report.figures.drawing import (  # here, so that --no-figures spares matplotlib's import
        draw,
        save,
    )

    method, calibrations = options.method, {options.method: calibration} if calibration else {}
    examples = collect_examples(
        {method: test}, images["patient"].tolist(), domain=domain, eps=options.eps, calibrations=calibrations
    )
    examples["slice"] = images["image"].to_numpy()[examples["slice"]]
    np.savez_compressed(folder / "summary" / "examples.npz", **examples)
    results = Results.of_samples(folder, method, options.procedure, domain)
    for name in figure_names(samplers=[method], trained=False, shifts=[], procedures=PROCEDURES):
        kind, _ = split_name(name)
        if kind in _FIGURES_WITHOUT_INTERVALS or (calibration and kind != "workflow"):
            save(draw(name, results), folder / "figures" / kind)


def _remarks(
    ssim: pd.DataFrame, calibration: Calibration | None, domain: Domain, shape: Sequence[int]
) -> Iterator[str]:
    if shape[0] == 1:
        yield "There is one member, so the epistemic variance is 0 and all spread is aleatoric."
    if collapsed := ssim.query("collapsed")["member"].tolist():
        yield f"Collapsed, with a spread under a tenth of the error: member {', '.join(collapsed)}."
    if not calibration:
        yield "There are no calibration images, so the intervals are not calibrated."
    elif calibration.usable_fit:
        yield calibration.guarantee.describe(domain, shape[2:])
