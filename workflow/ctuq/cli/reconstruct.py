"""`ctuq reconstruct`. The parser imports this, so the work itself is imported only when it runs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctuq.cli.progress import Progress, say

if TYPE_CHECKING:
    from ctuq.apply.reconstruct import Reconstruction

_FORMATS = {"nifti": ["nifti"], "dicom": ["dicom"], "both": ["nifti", "dicom"]}
_EXAMPLES = 5


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY", help="a finished study folder")
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="scans, sinograms (.npy, .npz, .pt) or folders")
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the results")
    add("--method", metavar="NAME", help="one of the study's methods (default crps if it has it, else dps)")
    add("--format", type=str.lower, choices=_FORMATS, default="nifti", help="of the maps (default nifti)")


def reconstruct(arguments: Namespace) -> None:
    from ctuq.apply.api import load_study

    done = load_study(arguments.study).reconstruct(
        arguments.inputs,
        arguments.out,
        method=arguments.method,
        formats=_FORMATS[arguments.format],
        progress=Progress(),
    )
    say([*_headline(done), "", *done.notes, "", f"Viewer: {arguments.out / 'viewer.html'}"])


def _headline(done: "Reconstruction") -> Iterator[str]:
    summary = done.summary
    method, series = summary["method"].iloc[0], summary["folder"].nunique()
    yield f"Method: {method}. Slices: {len(summary):,}. Series: {series:,}."
    if done.resumed:
        yield f"Slices that were already sampled: {done.resumed:,}."
    means = summary.groupby("patient")[["ssim", "miss_rate", "mean_width_hu"]].mean().mean().dropna()
    forms = {"ssim": "SSIM {:.4f}", "miss_rate": "miss rate {:.4f}", "mean_width_hu": "width {:.1f} HU"}
    if len(means):
        yield f"Mean over patients: {', '.join(forms[str(name)].format(x) for name, x in means.items())}."
    if summary["flagged"].notna().any():
        yield f"Flagged for review: {summary['flagged'].sum():,} of {len(summary):,}."
    if len(done.skipped):
        yield f"Skipped files or slices, which skipped.csv lists: {len(done.skipped):,}."
        yield from (f"  {row.file}: {row.reason}" for row in done.skipped[:_EXAMPLES].itertuples())
