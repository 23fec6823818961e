"""Open any scan with the reader that suits it, and hold its values against what the domain expects."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctuq.data.download import luna16
from ctuq.data.scans.dicom.reader import open_dicom
from ctuq.data.scans.frames import Frame, Scan, check_axial, upright
from ctuq.data.scans.volumes.reader import open_volume
from ctuq.data.scans.volumes.staging import VOLUME_SUFFIX
from ctuq.data.scans.zips import split_member
from ctuq.domains.domain import Domain
from ctuq.io.unusable import Unusable, as_unusable, attributed_to

_BIDS_SUBJECT = re.compile(r"(sub-[A-Za-z0-9]+)_")
_SAMPLED_SLICES = 5


def open_scan(root: Path, file: str, domain: Domain) -> Scan:
    """Raises Unusable. What has no suffix of a volume is tried as DICOM."""
    with as_unusable():
        archive, _ = split_member(root, file)
        if not (archive or (root / file).is_file()):
            raise Unusable("cannot be read: a missing file, a broken link or a closed folder")
        if VOLUME_SUFFIX.search(file):
            return _open_volume(root, file, domain)
        if file.lower().endswith((".raw", ".zraw", ".raw.gz", ".raw.bz2")):
            raise Unusable("not a scan: pixel data that no .mhd or .nhdr header names")
        if archive and file.lower().endswith(".zip"):
            raise Unusable("not a scan: a zip inside a zip. Unpack the outer one")
        return open_dicom(root, file, domain.unit)


def _open_volume(root: Path, file: str, domain: Domain) -> Scan:
    patient, series = _identify(file)
    with attributed_to(patient, series):
        scan = open_volume(root, file)
        # The intercept is the whole file's, and slices that hold little do not show that it is wrong.
        sampled = np.unique(np.linspace(0, scan.frames, _SAMPLED_SLICES + 2)[1:-1].astype(int))
        faults = [fault for index in sampled if (fault := domain.intercept_fault(scan.read(index).values))]
        if len(faults) > len(sampled) / 2:
            raise Unusable(faults[0])
    return replace(scan, patient=patient, series=series)


def _identify(file: str) -> tuple[str, str]:
    """Patient and series. These formats name neither, and a bare file name such as ct.nii is often shared."""
    path = VOLUME_SUFFIX.sub("", file)
    name = path.rpartition("/")[2]
    if known := luna16.series().get(name.partition("#")[0]):  # a zip may hold it twice
        return known.patient, known.uid
    subject = _BIDS_SUBJECT.match(name)
    return subject[1] if subject else path, file


def standard_frame(frame: Frame, domain: Domain) -> Frame:
    """`frame` clipped to the domain's range, and upright. Raises Unusable."""
    check_axial(frame.col_step, frame.row_step)
    if not np.isfinite(frame.origin).all():
        raise Unusable("invalid geometry: the position is not a number")
    values = frame.values if frame.padding is None else domain.fill_padding(frame.values, frame.padding)
    if not np.isfinite(values).all():
        raise Unusable(f"values are not {domain.unit}: some are NaN or infinite")
    if fault := domain.value_fault(values):
        raise Unusable(fault)
    values = np.clip(values, domain.low, domain.high).astype(np.float32, copy=False)
    if values.min() == values.max():
        raise Unusable("blank: every pixel has the same value")
    return upright(replace(frame, values=values))
