"""Every method's results inside nodules: three tables, and the close-ups that the figures show."""

from typing import Any

import numpy as np

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.nodules.close_ups import collect_close_ups
from ctuq.evaluation.nodules.tables import invention_table, nodule_table, quantity_table
from ctuq.io.storage import atomic, read_json
from ctuq.io.tables import by_method, stack, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import read_predictions
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, patients = domain_of(job.settings), read_index(job.input("test_slices"))["patient"].tolist()
    clean, inserted, annotated = (by_method(job.inputs[name]) for name in ("clean", "inserted", "annotated"))
    both = {
        method: read_predictions([*paths, *annotated.get(method, [])]) for method, paths in inserted.items()
    }
    procedure = job.settings["rcps"]["procedure"]
    calibrations = {
        path.parent.name: Calibration.from_json(read_json(path), procedure) for path in job.inputs["rules"]
    }
    tables = {
        "nodules": {
            method: nodule_table(records, calibrations.get(method), domain)
            for method, records in both.items()
        },
        "inventions": {
            method: invention_table(read_predictions(paths)) for method, paths in inserted.items()
        },
        "quantities": {
            method: quantity_table(
                read_predictions(clean[method]), read_predictions(inserted[method]), patients, own, domain
            )
            for method, own in calibrations.items()
            if method in clean
        },
    }
    for path in job.outputs["tables"]:
        if path.suffix == ".csv":
            write_table(stack(tables[path.stem]), path.with_suffix(""), domain.vocabulary)
    fits = {method: own.usable_fit for method, own in calibrations.items()}
    close_ups: Any = collect_close_ups(both, fits, domain)
    with atomic(job.output("close_ups")) as partial:
        np.savez_compressed(partial, **close_ups)
