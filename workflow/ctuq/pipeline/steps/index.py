"""Decode one job's share of the files, and list their slices."""

from pathlib import Path

from ctuq.data.index.folders import list_files, shard_files
from ctuq.data.index.indexing import index_files
from ctuq.domains.choice import domain_of
from ctuq.io.tables import write_csv
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scans = job.settings["scans"]
    root = Path(scans["root"])
    files = scans["archives"] or list_files(root)
    mine = shard_files(files, int(job.wildcards["part"]), job.settings["compute"]["data_jobs"])
    domain = domain_of(job.settings)
    write_csv(index_files(root, mine, domain), job.output("index_file"), domain.vocabulary)
