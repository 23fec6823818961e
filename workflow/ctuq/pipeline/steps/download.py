"""Fetch one archive into the shared download folder.

The job's output is only a note in the study: Snakemake deletes outputs, and other studies use the archive.
"""

import sys
from contextlib import redirect_stderr
from pathlib import Path

from ctuq.data.download.cache import download
from ctuq.data.download.luna16 import Archive, archive_url
from ctuq.io.storage import write_json
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    settings, archive = job.settings["download"], Archive(**job.settings["archive"])
    with redirect_stderr(sys.stdout):  # so that the progress reaches the terminal as well as the log
        download(
            archive_url(settings["base_url"], archive),
            Path(job.settings["scans"]["root"], archive.file),
            size=archive.bytes,
            md5=archive.md5,
            attempts=settings["attempts"],
        )
    write_json(job.output("note"), archive._asdict())
