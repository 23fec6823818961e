"""Time and peak memory of each stage at one size and at ten times that: `python -m tests.benchmarks.scale`.

The figures are Snakemake's own, from each study's benchmarks/ folder. It needs about 4 GB of disk.
"""

import tempfile
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd

from ctuq.pipeline.launcher import launch
from ctuq.pipeline.request import make_request
from ctuq.study.settings.layers import from_pair


def _patients(validation: int, calibration: int, test: int, everyone: int) -> list[str]:
    held_out = f"{{validation: {validation}, calibration: {calibration}, test: {test}}}"
    return [f"data.patients={held_out}", f"data.phantoms.patients={everyone}"]


# Training is cut to a token, and one sampler stands for all: they share every other stage.
_TOKEN = ["methods.dps={warm_steps: 1, steps: 1}", "methods.fbpconvnet.steps=1"]
_TOKEN += ["methods.crps.enabled=false", "methods.crps_shared.enabled=false", "methods.tv.enabled=false"]
_JOBS = 10
_GENERATED = ["data.source=phantoms", "compute.require_gpu=false", f"compute.data_jobs={_JOBS}"]
# One share of the slices at a time, each deleted before the next: together they take about 15 GB.
_SHARES = [[f"measurements/{name}-{part}.npy" for name in ("train", "metal")] for part in range(_JOBS)]
# The preset, the targets of each run, and the settings of the smaller and the larger study.
PAIRS = {
    "data": (
        "paper",
        _SHARES,
        [*_GENERATED, *_patients(10, 26, 10, 89), "data.train_slices=1122"],
        _GENERATED,
    ),
    "demo": ("demo", [["all"]], _TOKEN, [*_TOKEN, *_patients(40, 1900, 160, 2900)]),
}


def stages(preset: str, runs: list[list[str]], settings: list[str]) -> tuple[int, pd.DataFrame]:
    """The study's slices, and for each stage its jobs, their seconds in all, and the largest one's MiB."""
    with tempfile.TemporaryDirectory() as folder:
        layers = [from_pair(pair) for pair in settings]
        for targets in runs:
            request = make_request(preset, preset, Path(folder), layers, targets, accept_models=False)
            launch(request, targets, dry_run=False, flags=[])
            for path in Path(folder).rglob("*.npy"):
                path.unlink()
        paths = Path(folder).glob("benchmarks/*/*.tsv")
        jobs = pd.concat(pd.read_table(path).assign(stage=path.parent.name) for path in paths)
        figures = jobs.groupby("stage").agg(jobs=("s", "size"), seconds=("s", "sum"), MiB=("max_rss", "max"))
        return len(pd.read_csv(Path(folder, "data", "slices.csv"))), figures.drop("train", errors="ignore")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "pair", choices=PAIRS, help="the data stages at the paper's size, or all of the demo's"
    )
    preset, runs, *sizes = PAIRS[parser.parse_args().pair]
    studies = [stages(preset, runs, settings) for settings in sizes]
    table = pd.concat([figures.add_suffix(f", {slices:,} slices") for slices, figures in studies], axis=1)
    print(table.to_markdown(floatfmt=".0f"))


if __name__ == "__main__":
    main()
