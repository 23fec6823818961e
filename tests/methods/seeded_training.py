"""A few steps of a study's training job, on slices and with options that no preset or phantom can change."""

import csv
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from ctuq.io.records import record_writer
from ctuq.methods.building import build
from ctuq.physics.scanner_file import make_scanner, write_spec
from ctuq.pipeline.steps import train
from ctuq.pipeline.steps.job import Job

SIDE, SLICES = 32, 6
COMPUTE = {"require_gpu": False, "compile": False, "mixed_precision": False}
COMPUTE |= {"validations": 2, "checkpoint_minutes": 60}


def write_inputs(folder: Path) -> dict[str, list[Path]]:
    """Grainy discs of different sizes and values, measured in 12 views."""
    spec = {"size": SIDE, "views": 12, "arc_degrees": 360.0, "snr_db": 40.0, "kind": "ct"}
    write_spec(spec, folder / "scanner.npz")
    ct, (rows, columns), random = make_scanner(spec), np.indices((SIDE, SIDE)), np.random.default_rng(0)
    with record_writer(folder / "slices.npy", SLICES) as append:
        for k in range(SLICES):
            disc = np.hypot(rows - 14 - k % 3, columns - 17) < 7.5 + k
            truth = np.float32(disc * (0.15 + 0.06 * k + 0.02 * random.random(disc.shape)))
            noise = np.float32(0.1 * random.random(ct.geometry.shape) - 0.05)
            sinogram = ct.project(torch.from_numpy(truth)[None]) + torch.from_numpy(noise)
            append({"truth": truth, "sinogram": sinogram[0].numpy(), "fbp": ct.fbp(sinogram)[0].numpy()})
    slices = [folder / "slices.npy"]
    return {"scanner": [folder / "scanner.npz"], "train": slices, "validation": slices}


def training_figures(
    method: str, options: dict, inputs: dict[str, list[Path]], folder: Path
) -> dict[str, float]:
    """Each loss, averaged over each half of the training, and how far each network's tensors have moved.

    These are sums over many numbers, since Adam can turn another CPU's rounding into a whole step of one
    weight. Validation figures are left out: they also depend on sampling, which no version covers.
    """
    settings = {"seed": 0, "methods": {method: options}, "compute": COMPUTE, "cluster": {"gpus": 0}}
    outputs = {name: [folder / name] for name in ("weights", "history", "facts")}
    initial = {}

    def build_and_copy(*arguments):
        model = build(*arguments)
        initial.update({name: tensor.clone() for name, tensor in model.state_dict().items()})
        return model

    with mock.patch.object(train, "build", build_and_copy):
        train.run(Job("train", settings, {"method": method, "seed": "1"}, inputs, outputs, "key"))
    figures = {
        f"{name} to step {row['step']}": float(value)
        for row in csv.DictReader((folder / "history").read_text().splitlines())
        for name, value in row.items()
        if value and not name.startswith(("step", "seconds", "validation"))
    }
    squares = defaultdict(float)
    for name, tensor in torch.load(folder / "weights").items():
        # A bias before batch norm has no gradient but rounding, and the running mean follows that bias.
        if tensor.ndim > 1 or name.endswith("running_var"):
            part = name.split(".")[0] + (" variances" if tensor.ndim == 1 else "")
            squares[part] += float((tensor - initial[name]).square().sum())
    return figures | {f"{part} moved": total**0.5 for part, total in squares.items()}
