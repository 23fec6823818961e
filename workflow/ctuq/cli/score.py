"""`ctuq score`. The parser imports this, so the work itself is imported only when it runs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from ctuq.apply.scoring.score_options import ALPHA, Options
from ctuq.cli.progress import Progress, say
from ctuq.errors import InputError

if TYPE_CHECKING:
    from ctuq.apply.scoring.score import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add, ends = parser.add_argument, ("LOW", "HIGH")
    add("samples", type=Path, metavar="SAMPLES", help="an .npz or .pt file, or a folder of them")
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the results")
    add("--method", metavar="NAME", help="the name in tables and figures (default %(default)s)")
    add(
        "--range",
        "--data-range",
        nargs=2,
        type=float,
        metavar=ends,
        help="the range of possible values, such as -1000 3000 for HU (default 0 1)",
    )
    add(
        "--hu",
        nargs=2,
        type=float,
        metavar=ends,
        help="the HU of those ends (default -1000 3000, or the range if it starts at -100 or less)",
    )
    add("--epsilon", type=float, help="the share of pixels that intervals may miss (default %(default)s)")
    add("--delta", type=float, help="the chance that this guarantee fails (default %(default)s)")
    add(
        "--bound",
        type=str.lower,
        choices=("hoeffding", "hb", "wsr"),
        help="the bound of the delivered intervals (default %(default)s)",
    )
    add(
        "--procedure",
        type=str.lower,
        choices=("additive", "scaled", "krcps", "tissue", "entrywise"),
        help="the procedure of the delivered intervals (default %(default)s)",
    )
    add("--alpha", type=float, help=f"raw intervals are the 1 - alpha sample quantiles (default {ALPHA})")
    add("--eps", type=float, help="least standard deviation, as a share of the range (default %(default)s)")
    add("--seed", type=int, help="for the split, if there is none, and the bounds (default %(default)s)")
    add("--no-figures", dest="figures", action="store_false", help="draw no figures")
    parser.set_defaults(**vars(Options()))


def score(arguments: Namespace) -> None:
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    from ctuq.apply.scoring.score import score_samples

    try:
        outcome = score_samples(arguments.samples, arguments.out, options, Progress())
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to score {arguments.samples}. Give it more, or score smaller images."
        ) from error
    say([*outcome.notes, "", *_headline(outcome, options), "", f"Results: {arguments.out}"])


def _headline(outcome: "Outcome", options: Options) -> Iterator[str]:
    from ctuq.io.tables import rounded, select

    def cell(table: str, column: str, **where: object) -> str:
        return rounded(select(outcome.tables[table], **where)[column].iloc[0], column)

    test = select(outcome.images, split="test")
    ssim, rmse = (cell("ssim", column, member="ensemble") for column in ("ssim_pred", "rmse_hu"))
    whole, body = (cell("calibration", "mace", member="ensemble", region=name) for name in ("all", "body"))
    yield f"Test images: {len(test):,}. Test patients: {test['patient'].nunique():,}."
    yield f"SSIM of the mean {ssim}, RMSE {rmse} HU. MACE {whole} over all pixels, {body} over the body."
    if "rcps" not in outcome.tables:
        return
    status, before, after, width_before, width = (
        cell("rcps", column, procedure=options.procedure, chosen=True)
        for column in ("status", "test_risk_before", "test_risk", "mean_width_before_hu", "mean_width_hu")
    )
    name = (
        f"RCPS ({options.procedure}, {options.bound}, epsilon {options.epsilon:g}, delta {options.delta:g})"
    )
    yield f"Raw intervals miss {before} of the pixels, and are {width_before} HU wide."
    yield f"With {name} they miss {after}, at {width} HU." if status == "ok" else f"{name} is {status}."
