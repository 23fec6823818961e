"""Study folders whose samplers are formulas, taken through the real steps from `score` to `summarise`."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from ctuq.data.index.table import COLUMNS
from ctuq.io.records import record_writer
from ctuq.io.storage import write_json, write_text
from ctuq.io.tables import write_csv
from ctuq.models.reduce import SliceReducer
from ctuq.pipeline.steps import calibrate, detect, score, summarise, tabulate
from ctuq.pipeline.steps.job import Job
from ctuq.study.provenance import describe
from ctuq.study.receipts import Receipt, write_receipt
from ctuq.study.settings.resolve import resolve, validate

SIDE, DRAWS = 24, 20
HOSTILE = "<script>alert(1)</script> $x^$ & é"
TABLES = ["ssim", "calibration", "rcps", "shift", "differences", "cost", "claims"]
SCORES = ["ssim", "calibration", "slices", "curves", "scaling"]
RISKS, SHIFTS = ["rcps", "losses", "risk_curves", "blocks"], ["shift", "shift_scores"]

_Y, _X = (np.mgrid[:SIDE, :SIDE] - SIDE / 2 + 0.5) / SIDE
_BONE = np.hypot(_X, _Y - 0.25) < 0.1
_CHEST = np.select(
    [_BONE, np.hypot(abs(_X) - 0.2, _Y) < 0.12, np.hypot(_X, _Y) < 0.45], [0.4, 0.05, 0.26], 0.02
)
_DISC = 0.66 * ((np.hypot(_X, _Y) < 0.45) & (np.hypot(_X - 0.12, _Y) > 0.17)) + 0.02
_OBJECTS = {"chest": _CHEST, "disc": _DISC}
_SPREAD = 0.002 + 0.03 * _CHEST


def job(settings, inputs, outputs, name="job", **wildcards) -> Job:
    def paths(files):
        return {
            key: [*map(Path, [value] if isinstance(value, str) else value)] for key, value in files.items()
        }

    return Job(name, settings, wildcards, paths(inputs), paths(outputs), "")


def make_study(
    folder: Path,
    *,
    samplers: Sequence[str] = ("dps", "crps"),
    fbpconvnet: bool = True,
    seeds: Sequence[int] = (0, 1),
    shifts: Sequence[str] = ("metal", "noise"),
    calibration: int = 36,
    test: int = 6,
    collapsed: bool = False,
    layer: dict | None = None,
    plugins: Sequence[str] = (),
) -> Path:
    """Members disagree ten times as much at the bone of a shifted slice, and all are overconfident.

    `plugins` are those of the `samplers` that the settings name as a user's.
    """
    settings = resolve(
        "smoke", [{"rcps": {"procedure": "additive", "within": "image"}}, layer or {}]
    ).model_dump(mode="json")
    for name, options in settings["methods"].items():
        options["enabled"] = name in samplers or (name == "fbpconvnet" and fbpconvnet)
    settings["methods"] |= {name: {"sampler": "mine.py:Mine", "enabled": True} for name in plugins}
    settings["ensemble"] |= {"seeds": list(seeds), "samples": DRAWS}
    settings["shift"]["kinds"], settings["nodules"]["enabled"] = list(shifts), False
    settings["comparison"] |= {"leaderboard": False, "toolbox_pixels": 0}
    typed = validate(settings)
    methods = list(typed.specs)
    sizes = {"calibration": calibration, **dict.fromkeys(["test", *shifts], test)}
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        _write_data({"train": 3, "validation": 1, "calibration": calibration, "test": test})
        for method in methods:
            members = len(typed.seeds(method)) if method in samplers else 0
            for name, count in sizes.items() if members else [("test", test)]:
                with record_writer(Path(f"predictions/{method}/{name}-0.npy"), count) as append:
                    for number in range(count):
                        append(_record(_OBJECTS[typed.data.domain], method, members, name, number, collapsed))
            for seed in typed.seeds(method):
                _write_model(method, seed)
            _score(settings, method, bool(members), list(sizes))
        _write_model("dps", 99, stale=True)
        write_json(Path("study.json"), describe("smoke", settings, settings))
        _summarise(settings, methods, typed.samplers)
    return folder


def _write_data(counts: dict[str, int]) -> None:
    rows = [
        {"patient": f"{split}{k}", "split": split} for split, count in counts.items() for k in range(count)
    ]
    slices = (
        pd.DataFrame(rows)
        .assign(series="1", file="a.dcm", status="ok", frame=0, rows=SIDE, cols=SIDE, pixel_mm=360 / SIDE)
        .reindex(columns=[*COLUMNS, "split"])
    )
    skipped = slices[:1].assign(file=f"{HOSTILE}\udcff.dcm", status="skipped: not a scan: text")
    write_csv(slices, Path("data/slices.csv"))
    write_csv(pd.concat([slices, skipped]), Path("data/index.csv"))
    for split in counts:
        write_csv(slices[slices["split"] == split], Path(f"data/splits/{split}.csv"))
    write_json(Path("data/left_out.json"), {"unlisted": [HOSTILE], "unusable": []})


def _record(image: np.ndarray, method: str, members: int, name: str, number: int, collapsed: bool) -> dict:
    random = np.random.default_rng([len(method), len(name), number])
    truth = (image + 0.01 * np.sin(number + 9 * _X)).astype(np.float32)
    error = _SPREAD * {"fbp": 12, "fbpconvnet": 4, "dps": 2}.get(method, 1.5)
    mean = truth + error * random.normal(size=truth.shape)
    if not members:
        return {"mean": mean.astype(np.float32), "truth": truth, "residual": 3.0}
    shifted = name not in ("calibration", "test")
    reducer = SliceReducer(members, DRAWS, eps=1e-4, alpha=0.1, truth=truth)
    for member in range(members):
        own = 0.4 * _SPREAD * (1 + 9 * _BONE * shifted) * random.normal(size=truth.shape)
        reducer.add(member, mean + own + (not collapsed) * _SPREAD * random.normal(size=(DRAWS, SIDE, SIDE)))
    return reducer.result().to_record() | {
        "truth": truth,
        "region": _BONE,
        "residual": 1.5,
        "sample_residual": 2.0,
    }


def _write_model(method: str, seed: int, stale: bool = False) -> None:
    folder = Path(f"{'earlier' if stale else 'models'}/{method}/seed-{seed}")
    write_json(folder / "model.json", {"parameters": 100, "steps": 20, "members": 1, "device": "cpu"})
    head = "step,seconds,validation_ssim,validation_rmse_hu,validation_spread_hu"
    write_text(folder / "history.csv", f"{head}\n10,3,0.8,90,20\n20,{7 + seed},0.9,60,25\n")
    made = {(folder / "model.json").as_posix(): ""}
    write_receipt(Path(), f"train/{method}-{seed}", Receipt({}, {}, None, {"data/slices.csv": ""}, made))
    write_receipt(Path(), "split", Receipt({}, {}, None, {}, {"data/slices.csv": ""}))
    write_text(
        Path(f"benchmarks/train/{method}-{seed}.tsv"), f"s\tmax_rss\n{10 + seed}\t{'NA' if seed else 300}\n"
    )


def _score(settings: dict, method: str, sampler: bool, sets: list[str]) -> None:
    def tables(names):
        return {name: f"scores/{method}/{name}.csv" for name in names}

    inputs = {name: f"predictions/{method}/{name}-0.npy" for name in sets}
    inputs |= {f"{split}_slices": f"data/splits/{split}.csv" for split in ("calibration", "test")}
    score.run(job(settings, inputs | {"predictions": inputs["test"]}, tables(SCORES), method=method))
    if sampler:
        rules = {"rules": f"scores/{method}/rules.json"}
        rcps = {key: value for key, value in settings["rcps"].items() if key != "procedure"}
        calibrate.run(job(settings | {"rcps": rcps}, inputs, tables(RISKS) | rules))
        written = {"review": f"scores/{method}/review.json", "probe": f"scores/{method}/probe.npz"}
        detect.run(job(settings, inputs | rules | {"probe": inputs["test"]}, tables(SHIFTS) | written))


def _summarise(settings: dict, methods: list[str], samplers: list[str]) -> None:
    def found(pattern, among=methods):
        return [path for method in among for path in sorted(Path().glob(pattern.format(method)))]

    models = {"models": found("models/{}/*/model.json")}
    inputs = {"scores": found("scores/{}/*.csv"), "predictions": found("predictions/{}/test-*", samplers)}
    joined = [f"summary/{name}.csv" for name in (*SCORES[3:], *RISKS[1:], SHIFTS[1], "maps")]
    outputs = {"tables": [f"tables/{name}.csv" for name in TABLES], "summary": joined}
    tabulate.run(job(settings, inputs | models, outputs))
    write_receipt(
        Path(),
        "tabulate",
        Receipt({}, {}, None, dict.fromkeys(map(str, models["models"]), ""), {"tables/cost.csv": ""}),
    )
    inputs = {
        "cost": "tables/cost.csv",
        "index_file": "data/index.csv",
        "splits": found("data/splits/*.csv", [""]),
    }
    inputs |= {"tabulated": [*outputs["tables"], *joined]}
    inputs |= {"left_out": "data/left_out.json", "histories": found("models/{}/*/history.csv")}
    inputs |= {name: found(f"predictions/{{}}/{name}-*") for name in ("test", "metal")}
    inputs |= {"rules": found("scores/{}/rules.json"), "reviews": found("scores/{}/review.json")}
    outputs = {name: f"summary/{name}.csv" for name in ("histories", "cost", "skipped", "rules")}
    outputs |= {"examples": "summary/examples.npz", "facts": "summary/facts.json"}
    summarise.run(job(settings, inputs | models, outputs, name="summarise"))
