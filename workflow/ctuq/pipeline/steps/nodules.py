"""Every method's results inside nodules: three tables, and the close-ups that the figures show."""

from typing import Any

import numpy as np

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.intervals import delivered_fit
from ctuq.evaluation.nodules.close_ups import collect_close_ups
from ctuq.evaluation.nodules.tables import invention_table, nodule_table, quantity_table
from ctuq.io.records import Records
from ctuq.io.storage import atomic, read_json
from ctuq.io.tables import by_method, stack, write_table
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, patients = domain_of(job.settings), read_index(job.input("test_slices"))["patient"].tolist()
    clean, inserted, annotated = (by_method(job.inputs[name]) for name in ("clean", "inserted", "annotated"))
    both = {method: Records([*paths, *annotated.get(method, [])]) for method, paths in inserted.items()}
    fitted = {path.parent.name: read_json(path) for path in job.inputs["rules"]}
    fits = {method: delivered_fit(own, job.settings["rcps"]["procedure"]) for method, own in fitted.items()}
    tables = {
        "nodules": {
            method: nodule_table(records, fits.get(method), fitted.get(method, {}), domain)
            for method, records in both.items()
        },
        "inventions": {method: invention_table(Records(paths)) for method, paths in inserted.items()},
        "quantities": {
            method: quantity_table(Records(clean[method]), Records(inserted[method]), patients, own, domain)
            for method, own in fitted.items()
            if method in clean
        },
    }
    for path in job.outputs["tables"]:
        if path.suffix == ".csv":
            write_table(stack(tables[path.stem]), path.with_suffix(""), domain.vocabulary)
    close_ups: Any = collect_close_ups(both, fits, domain)
    with atomic(job.output("close_ups")) as partial:
        np.savez_compressed(partial, **close_ups)
