"""study.json: what a study folder is, and what made it."""

import json
import os
import platform
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ctuq.config.departures import departures
from ctuq.errors import InputError
from ctuq.layout import ROOT
from ctuq.storage import read_json

FORMAT = 1
# Present only while the tables and the summary belong to study.json.
SUMMARISED = "summary/facts.json"
_PACKAGES = (
    "ctuq",
    "astra-toolbox",
    "nibabel",
    "numpy",
    "pandas",
    "pydicom",
    "pynrrd",
    "scipy",
    "simpleitk",
    "snakemake",
    "torch",
)


def describe(
    preset: str, settings: Mapping[str, Any], accepted_models: Mapping[str, list[str]]
) -> dict[str, Any]:
    """`accepted_models` maps a model's folder to the code that changed after it was trained."""
    return {
        "format": FORMAT,
        "preset": preset,
        "commit": _commit(),
        "packages": {"python": platform.python_version()} | _versions(),
        "hardware": f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}",
        "departures": departures(settings),
        "accepted_models": dict(accepted_models),
        "settings": settings,
    }


def read_study(folder: Path) -> dict[str, Any]:
    """The content of a study's study.json, which must be of a format that this version knows."""
    path = folder / "study.json"
    try:
        study = read_json(path)
        newer = study["format"] > FORMAT
        _ = newer or (study["preset"], study["settings"].keys())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{folder} is not a study folder: it has no study.json.") from error
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a study's. Restore it or choose another folder."
        ) from error
    if newer:
        raise InputError(
            f"{folder} has the study format {study['format']}, and this ctuq reads up to {FORMAT}. "
            "Upgrade ctuq."
        )
    return study


def _versions() -> dict[str, str]:
    return {
        name: found.version for name in _PACKAGES for found in list(metadata.distributions(name=name))[:1]
    }


def _commit() -> str | None:
    """Of the checkout, ending in -dirty if it has changes, or the one that pip installed from."""
    if (ROOT / ".git").exists():
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    for found in metadata.distributions(name="ctuq"):
        return json.loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    return None
