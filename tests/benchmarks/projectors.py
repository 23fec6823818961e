"""`python projectors.py NAME TASK.json`: time one projector in a process of its own, and save its answers.

Each class takes images (n, size, size) and gives sinograms (n, views, bins), in its library's own layout.
`arrange` and `read` convert to and from ours, and are not timed.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np


class Ours:
    library = "ctuq.physics.kernel.compiled"

    def __init__(self, task, count):
        from ctuq import Geometry, Projector

        self.project = A = Projector(
            Geometry(task["size"], 1.0, task["degrees"], task["bins"], **task["fan"])
        )
        self.back = A.fbp if task["fbp"] else A.adjoint

    def arrange(self, images):
        return images

    def read(self, sinograms, images):
        return np.asarray(sinograms), np.asarray(images)


class TorchAlone(Ours):
    """As on a GPU."""

    def __init__(self, task, count):
        from ctuq import native

        native.HAS_COMPILER = False
        super().__init__(task, count)


class StoredMatrix(Ours):
    """Of the last release, which must be first on the path."""

    library = "ctuq.physics.scanner"

    def __init__(self, task, count):
        from ctuq.physics.beam import Beam

        from ctuq.physics.scanner import Scanner

        detector = {"bins": task["bins"], "bin_pixels": 1.0, "centre_bin": (task["bins"] - 1) / 2}
        scanner = Scanner.of(Beam(size=task["size"], snr_db=50, angles_degrees=task["degrees"], **detector))
        self.project, self.back = scanner.project, scanner.backproject

    def arrange(self, images):
        import torch

        return torch.from_numpy(images)


class Astra(Ours):
    library = "astra"

    def __init__(self, task, count):
        import astra

        detector, kernel = (1.0, task["bins"], np.radians(task["degrees"])), "linear"
        rays = astra.create_proj_geom("parallel", *detector)
        if fan := task["fan"]:
            rays, kernel = astra.create_proj_geom("fanflat", *detector, *fan.values()), "line_fanflat"
        A = astra.OpTomo(astra.create_projector(kernel, rays, astra.create_vol_geom(task["size"])))
        back = (lambda y: A.reconstruct("FBP", y)) if task["fbp"] else A.BP
        self.project, self.back = lambda x: [*map(A.FP, x)], lambda y: [*map(back, y)]


class Svmbir(Ours):
    library = "svmbir"

    def __init__(self, task, count):
        import svmbir

        size, angles = task["size"], -np.pi / 2 - np.radians(task["degrees"])
        options = {"roi_radius": size, "verbose": 0, "svmbir_lib_path": task["folder"]}
        self.project = lambda x: svmbir.project(x, angles, task["bins"], **options)
        self.back = lambda y: svmbir.backproject(y, angles, size, size, **options)

    def read(self, sinograms, images):
        return sinograms.swapaxes(0, 1), images


class Mbirjax(Ours):
    library = "mbirjax"

    def __init__(self, task, count):
        import mbirjax

        model = mbirjax.ParallelBeamModel(
            (len(task["degrees"]), count, task["bins"]), np.radians(task["degrees"])
        )
        model.set_params(recon_shape=(task["size"], task["size"], count), use_ror_mask=False, verbose=0)
        self.project, self.back = model.forward_project, model.back_project

    def arrange(self, images):
        return np.ascontiguousarray(images.transpose(1, 2, 0))

    def read(self, sinograms, images):
        return sinograms.swapaxes(0, 1), images.transpose(2, 0, 1)


class Leap(Svmbir):
    library = "leapctype"

    def __init__(self, task, count):
        from leapctype import tomographicModels

        # Its angles run the other way.
        model, views, bins = tomographicModels(), len(task["degrees"]), task["bins"]
        model.set_gpu(-1)
        model.set_parallelbeam(
            views, count, bins, 1, 1, (count - 1) / 2, (bins - 1) / 2, -np.float32(task["degrees"])
        )
        model.set_volume(task["size"], task["size"], count, 1, 1)
        sinograms, images = model.allocate_projections(), model.allocate_volume()
        self.project, self.back = (
            lambda x: model.project(sinograms, x),
            lambda y: model.backproject(y, images),
        )


PROJECTORS = {
    "ours": Ours,
    "torch": TorchAlone,
    "release": StoredMatrix,
    "ASTRA": Astra,
    "svmbir": Svmbir,
    "mbirjax": Mbirjax,
    "LEAP": Leap,
}


def main(name: str, task: dict) -> None:
    """With `repeats`, the time is the least of those that fit 5 s. Without, it is of building and one use."""
    images, kind = np.load(Path(task["folder"], "images.npy")), PROJECTORS[name]
    __import__(kind.library)
    start = time.perf_counter()
    projector = kind(task, len(images))
    images, seconds = projector.arrange(images), []
    while len(seconds) <= task["repeats"] and (len(seconds) < 4 or sum(seconds[1:]) < 5):
        back = projector.back(sinograms := projector.project(images))
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    sinograms, back = projector.read(sinograms, back)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    np.savez(
        Path(task["folder"], f"{name}.npz"),
        sinograms=sinograms,
        back=back,
        seconds=min(seconds),
        megabytes=megabytes,
    )


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))
