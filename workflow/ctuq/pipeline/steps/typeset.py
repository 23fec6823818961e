"""Write the compact tables, which fit a paper's page."""

from pathlib import Path

from ctuq.io.storage import write_text
from ctuq.pipeline.steps.job import Job
from ctuq.report.paper_tables import paper_tables
from ctuq.report.results import Results


def run(job: Job) -> None:
    tables = paper_tables(Results(Path()))
    for path in job.outputs["tables"]:
        write_text(path, tables[path.stem].latex() if path.suffix == ".tex" else tables[path.stem].markdown())
