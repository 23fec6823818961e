"""`ctuq score`."""

from pathlib import Path
from typing import Any

from ctuq.api.scoring.options import Options, describe_rcps, risk_control_name
from ctuq.api.scoring.score import score_samples
from ctuq.cli.progress import Progress, say
from ctuq.domains.choice import domain_of
from ctuq.errors import InputError
from ctuq.io.tables import rounded, select


def score(samples: Path, out: Path, **given: Any) -> None:
    options, unit = Options(**given), domain_of().unit
    try:
        images, tables, notes = score_samples(samples, out, options, Progress())
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to score {samples}. Give it more, or score smaller images."
        ) from error

    def cell(table: str, column: str, **where: object) -> str:
        return rounded(select(tables[table], **where)[column].iloc[0], column)

    test = select(images, split="test")
    ssim, rmse = (cell("ssim", column, member="ensemble") for column in ("ssim_pred", "rmse_hu"))
    whole, body = (cell("calibration", "mace", member="ensemble", region=name) for name in ("all", "body"))
    patients = f" Test patients: {test['patient'].nunique():,}." if "patient" in test else ""
    say(*notes, "", f"Test images: {len(test):,}.{patients}")
    say(f"SSIM of the mean {ssim}, RMSE {rmse} {unit}. MACE {whole} over all pixels, {body} over the body.")
    if "rcps" in tables:
        status, before, after, width_before, width = (
            cell("rcps", column, procedure=options.procedure, chosen=True)
            for column in ("status", "test_risk_before", "test_risk", "mean_width_before_hu", "mean_width_hu")
        )
        name = f"{risk_control_name(options.bound)} ({describe_rcps(given)})"
        say(f"Raw intervals miss {before} of the pixels, and are {width_before} {unit} wide.")
        calibrated = f"With {name} they miss {after}, at {width} {unit}."
        say(calibrated if status == "ok" else f"{name} is {status}.")
    say("", f"Results: {out}")
