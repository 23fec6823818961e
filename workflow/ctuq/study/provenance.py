"""study.json: what a study folder is, and what made it."""

import json
import os
import platform
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from ctuq import __version__
from ctuq.domains.choice import domain_of
from ctuq.layout import ROOT
from ctuq.study.migrations.files import FORMAT
from ctuq.study.settings.departures import departures

_PACKAGES = (
    "llvmlite",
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
    preset: str,
    settings: Mapping[str, Any],
    preset_settings: Mapping[str, Any],
    accepted_models: Mapping[str, list[str]] | None = None,
    accepted_data: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the content of study.json.

    Args:
        preset: The preset's name.
        settings: All of them, with the user's changes.
        preset_settings: Those that the preset gave, which --accept-models goes back to.
        accepted_models: For a model's folder, the code that changed after it was trained.
        accepted_data: The steps whose data were kept although their code had changed.
    """
    return {
        "format": FORMAT,
        "preset": preset,
        "commit": _commit(),
        "packages": {"python": platform.python_version(), "ctuq": __version__} | _versions(),
        "hardware": f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}",
        "departures": departures(settings) if domain_of(settings).in_sources else [],
        "accepted_models": dict(accepted_models or {}),
        "accepted_data": list(accepted_data),
        "settings": settings,
        "preset_settings": preset_settings,
    }


def _versions() -> dict[str, str]:
    return {
        name: found.version for name in _PACKAGES for found in list(metadata.distributions(name=name))[:1]
    }


def _commit() -> str | None:
    """Return the checkout's commit, with -dirty if it has changes, or the commit that pip installed."""
    if (ROOT / ".git").exists():
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    for found in metadata.distributions(name="ctuq"):
        return json.loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    return None
