"""A study folder as an `OutputFolder`: which of its files a run may replace."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ctuq.io.output_folder import OutputFolder
from ctuq.pipeline.listing import Listing
from ctuq.study.receipts import BEGUN, JobSpec, read_receipts, receipt_path


class StudyFolder(OutputFolder):
    """Its manifest lists what jobs have written or begun to, and their receipts hold the digests.

    A study that came without a manifest, such as a copy of some parts, is *adopted*. It may hold files of
    its own that no receipt names, so such a file is moved to kept/ instead of being refused.
    """

    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        super().__init__(path, "run", inputs)
        manifest = self.manifest()
        self._adopted = manifest.get("adopted", False) if manifest else (path / "study.json").exists()

    def check_jobs(self, listing: Listing) -> None:
        """Refuse if any job, due or not, has the place of a file of the user's."""
        names = _files(listing.jobs.values())
        self.check(names, own=names if self._adopted else self._recorded(listing.jobs.values()))

    def claim(self, due: Sequence[JobSpec]) -> None:
        """Set aside the edited files that the `due` jobs would replace, and list all of their files."""
        listed, names = self.manifest().get("files", []), _files(due)
        digests = dict.fromkeys(set(names) - {*listed, *self._recorded(due)}, "unknown")
        digests |= {
            path: digest for own in read_receipts(self.path).values() for path, digest in own.outputs.items()
        }
        self.keep_edited([name for name in names if name != "study.json"], digests)
        # A file that the user has given as input is theirs from now on.
        ours = [
            name
            for name in dict.fromkeys([*listed, *names])
            if (self.path / name).resolve() not in self.inputs
        ]
        self.record(ours, adopted=self._adopted)

    def release_unwritten(self) -> None:
        """Drop the files that the run never wrote from the manifest, since a user may put theirs there."""
        listed = self.manifest().get("files", [])
        if len(written := [name for name in listed if (self.path / name).exists()]) < len(listed):
            self.record(written, adopted=self._adopted)

    def _recorded(self, jobs: Iterable[JobSpec]) -> list[str]:
        """Return the files that receipts vouch for."""
        names = ["study.json", *(path for own in read_receipts(self.path).values() for path in own.outputs)]
        for job in jobs if (self.path / "study.json").exists() else ():
            receipts = [receipt_path(self.path, name) for name in (job.name, BEGUN + job.name)]
            if job.step == "describe" or any(path.exists() for path in receipts):  # study.json vouches too
                names += job.side_files
        return names


def _files(jobs: Iterable[JobSpec]) -> list[str]:
    return [name for job in jobs for name in (*job.output_files, *job.side_files)]
