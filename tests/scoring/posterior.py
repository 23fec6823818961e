"""Images whose posterior is a known Gaussian, and a way to score them as a user would."""

from pathlib import Path

import numpy as np

from ctuq.cli.main import main
from ctuq.io.tables import read_table, select


def gaussian_set(images=8, members=2, draws=10, side=16, width=1.0, seed=0):
    """The truth is one more draw of the posterior. The samples' spread is `width` times the right one."""
    random = np.random.default_rng(seed)
    centre = np.full((images, side, side), 0.1)
    centre[:, 2:-2, 2:-2] = random.uniform(0.2, 0.4, (images, side - 4, side - 4))
    spread = random.uniform(0.002, 0.006, centre.shape)
    noise = random.standard_normal((images, members, draws, side, side))
    return {
        "samples": (centre[:, None, None] + width * spread[:, None, None] * noise).astype(np.float32),
        "truth": (centre + spread * random.standard_normal(centre.shape)).astype(np.float32),
    }


def score(folder: Path, arrays, *options, out="out", figures=False) -> Path:
    """`arrays` is a mapping to save, or a path."""
    source = arrays
    if not isinstance(arrays, Path):
        np.savez(source := folder / "samples.npz", **arrays)
    main(["score", str(source), "--out", str(folder / out), *options, *["--no-figures"] * (not figures)])
    return folder / out


def row(out: Path, table: str, **where):
    (found,) = select(read_table(out / "tables" / f"{table}.csv"), **where).to_dict("records")
    return found


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
