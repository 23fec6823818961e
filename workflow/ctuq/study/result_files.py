"""The files that figures are drawn from, and whether they are as the study wrote them."""

import csv
import hashlib
import json
import zipfile
from pathlib import Path

from ctuq.errors import InputError
from ctuq.io.storage import is_unchanged, read_json
from ctuq.study.receipts import read_receipt
from ctuq.study.settings.schema import Settings
from ctuq.study.stored import StoredStudy

table_file, summary_file = "tables/{}.csv".format, "summary/{}.csv".format

TABLES = ("ssim", "calibration", "rcps", "shift", "differences", "cost", "claims")
JOINED = [
    summary_file(name)
    for name in ("curves", "scaling", "losses", "risk_curves", "blocks", "shift_scores", "maps")
]
# Written last, and present only while the tables and the summary belong to study.json.
FACTS = "summary/facts.json"
SUMMARY = {name: summary_file(name) for name in ("histories", "cost", "skipped", "rules")}
SUMMARY |= {"examples": "summary/examples.npz", "facts": FACTS}
# Only a study of measured discs has these.
DISC_TABLES, ARCS = ("htc", "htc_risk"), "summary/arcs.npz"
# Only a study with nodules has these.
NODULE_TABLES, CLOSE_UPS = ("nodules", "inventions", "quantities"), "summary/nodules.npz"
# Only a study with a leaderboard has these, and only one that Uncertainty Toolbox checks has the last.
ESTIMATES, TIMING = summary_file("estimates"), summary_file("timing")
PAPER_TABLES = ("table1", "table2", "leaderboard", "risk", "nodules", "shifts")
TOOLBOX_TABLES = ("toolbox", "recalibration")


def table_names(settings: Settings) -> list[str]:
    names = [*TABLES, *DISC_TABLES * settings.measured, *NODULE_TABLES * settings.has_nodules]
    return [*names, *["leaderboard"] * settings.has_leaderboard, *TOOLBOX_TABLES * settings.has_toolbox]


def summary_files(settings: Settings) -> dict[str, str]:
    return ({"timing": TIMING} if settings.has_leaderboard else {}) | SUMMARY


def paper_files(settings: Settings) -> list[str]:
    """The compact tables. Like the figures, they are made from the `results`."""
    absent = {"nodules": not settings.has_nodules, "shifts": not settings.shifts}
    names = [name for name in PAPER_TABLES if settings.has_leaderboard and not absent.get(name)]
    return [f"paper/{name}.{suffix}" for name in names for suffix in ("tex", "md")]


def tabulated(settings: Settings) -> list[str]:
    """The results that are written before the summary."""
    arrays = [ARCS] * settings.measured + [CLOSE_UPS] * settings.has_nodules
    return [
        *map(table_file, table_names(settings)),
        *JOINED,
        *[ESTIMATES] * settings.has_leaderboard,
        *arrays,
    ]


def results(settings: Settings) -> list[str]:
    return ["study.json", *tabulated(settings), *summary_files(settings).values()]


def lacking(folder: Path, settings: Settings | None) -> str | None:
    """The message for a redraw of a study that lacks some of its `results`, or its settings too."""
    for files in (["study.json", "tables", "summary"], [FACTS], results(settings) if settings else []):
        if missing := [name for name in files if not (folder / name).exists()]:
            return (
                f"Figures are drawn from a finished study's study.json, tables/ and summary/, and {folder} "
                f"lacks {', '.join(missing)}. Copy that part of the study there, or run it without a target."
            )
    return None


def settings_digest(study: StoredStudy) -> str:
    """Of the settings that figures and the report state. Paths, which a user may correct, are left out."""
    stated = [
        study.description["settings"][section] for section in ("seed", "scan", "ensemble", "rcps", "shift")
    ]
    return hashlib.sha1(json.dumps(stated, sort_keys=True).encode()).hexdigest()


def check_results(study: StoredStudy, within: str = "") -> None:
    """Raise an InputError if one of the `results` in the folder `within` was cut short or edited."""
    folder, names = (
        study.folder,
        [name for name in results(study.settings) if name.startswith(within)],
    )
    try:
        facts = read_json(folder / FACTS)
        digests = dict(facts.get("digests", {}))
    except (ValueError, AttributeError, TypeError) as error:
        raise _damaged(folder / FACTS) from error
    if "study.json" in names and facts.get("settings_digest") not in (None, settings_digest(study)):
        raise _damaged(folder / "study.json")
    # Format 1 has them only in its receipts, which a copy for redrawing may lack.
    for job in () if digests else ("tabulate", "summarise"):
        digests |= receipt.outputs if (receipt := read_receipt(folder, job)) else {}
    for name in names:
        path = folder / name
        if not (is_unchanged(path, digests[name]) if name in digests else _looks_whole(path, study)):
            raise _damaged(path)


def _looks_whole(path: Path, study: StoredStudy) -> bool:
    if path.suffix != ".csv":
        return path.suffix != ".npz" or zipfile.is_zipfile(path)
    text = path.read_text(encoding="utf-8", errors="replace")
    if not text.endswith("\n"):
        return False
    header, *rows = csv.reader(text.splitlines(keepends=True))
    if (readable := path.with_suffix(".md")).exists():
        return len(readable.read_bytes().splitlines()) == len(rows) + 2
    # These have rows of every sampler, and the last method's come last.
    if path.stem in (
        "ssim",
        "calibration",
        "rcps",
        "claims",
        "cost",
        "curves",
        "scaling",
        "maps",
        "histories",
    ):
        return header[:1] == ["method"] and bool(rows) and rows[-1][:1] == study.methods[-1:]
    return True


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} was cut short or edited since the study wrote it. Copy it again, or run the study without a "
        "target to make it anew."
    )
