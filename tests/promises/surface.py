"""What programs can rely on: exports, arguments, flags, settings and table columns.

At a release, `python -m tests.promises.surface STUDY > tests/promises/surface.json` records them, with a
finished `smoke` study.
"""

import dataclasses
import inspect
import io
import json
import re
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import ctuq
from ctuq.cli.main import main


def _printed(*words):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(out), suppress(SystemExit):
        main([str(word) for word in words])
    out.seek(0)
    return out.read()


def _parameters(function):
    """Each as [name, kind, default]."""
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]


def _members(thing, skip=object):
    kind = thing if inspect.isclass(thing) else type(thing)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted(name for name in {*dir(thing), *fields} - {*dir(skip)} if not name.startswith("_"))


def _keys(settings, prefix=""):
    for key, value in settings.items():
        yield from _keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def _columns(folder, pattern):
    paths = sorted(folder.glob(pattern))
    return {f"{folder.name}/{path.relative_to(folder)}": list(pd.read_csv(path, nrows=0)) for path in paths}


def surface(folder, scratch):
    """`signatures` may gain optional parameters. Every list of `names` may gain entries."""
    import torch

    study, random = ctuq.load_study(folder), np.random.default_rng(0)
    truth = random.uniform(size=(70, 16, 16))
    samples = truth[:, None, None] + 0.01 * random.normal(size=(70, 2, 10, 16, 16))
    np.savez(scratch / "samples.npz", samples=samples, truth=truth)
    _printed("score", scratch / "samples.npz", "--out", scratch / "score", "--no-figures")
    scan = next(folder.glob("data/phantoms/*/*.dcm"))
    mask = np.zeros((1, *[study.settings["data"]["size"]] * 2), int)
    mask[0, 28:31, 18:21] = 1
    done = study.reconstruct(scan, scratch / "reconstruct", mask=mask)
    returned = {
        "Study": study,
        "Reconstruction": done,
        "decompose": ctuq.decompose(samples[0]),
        "calibrate_rcps": ctuq.calibrate_rcps(truth - 0.1, truth + 0.1, truth, 0.2, 0.1, "wsr"),
    }
    classes = {name: kind for name in ctuq.__all__ if inspect.isclass(kind := getattr(ctuq, name))}
    members = {name: _members(kind, torch.nn.Module) for name, kind in (classes | returned).items()}
    callables = {name: getattr(ctuq, name) for name in ctuq.__all__ if name != "Sampler"}
    for owner, thing in (classes | returned).items():
        found = {
            name: getattr(thing if inspect.isclass(thing) else type(thing), name, 0)
            for name in members[owner]
        }
        callables |= {f"{owner}.{name}": one for name, one in found.items() if inspect.isfunction(one)}
    names = {"exports": ctuq.__all__, "settings": list(_keys(study.settings))}
    names |= {f"attributes of {owner}": found for owner, found in members.items()}
    names["keys of calibration_metrics"] = list(ctuq.calibration_metrics(truth[0], truth[1] + 0.1, truth[2]))
    names["maps"] = list(study.reconstruct(scan).maps)
    for command in ("run", "inspect", "reconstruct", "calibrate", "score", "pack"):
        text = _printed(command, "--help")
        choices = [choice for group in re.findall(r"\{([\w,]+)\}", text) for choice in group.split(",")]
        names[f"ctuq {command}"] = sorted({*re.findall(r"(?<![\w-])--?[a-z][\w-]*", text), *choices})
    names["ctuq inspect --csv"] = _printed("inspect", scan, "--csv").splitlines()[0].split(",")
    names |= {
        f"study/{key.partition('/')[2]}": value for key, value in _columns(folder, "[ts][au]*/*.csv").items()
    }
    names["study/data/slices.csv"] = list(pd.read_csv(folder / "data" / "slices.csv", nrows=0))
    names |= _columns(scratch / "score", "*/*.csv") | _columns(scratch / "reconstruct", "*.csv")
    return {"signatures": {name: _parameters(one) for name, one in callables.items()}, "names": names}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        parts = surface(Path(sys.argv[1]), Path(temporary))
    lines = [
        ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        for part in parts.values()
    ]
    print('{"signatures": {\n' + lines[0] + '\n}, "names": {\n' + lines[1] + "\n}}")
