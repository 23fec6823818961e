"""viewer.html holds no name from the user's files or disk, and summary.csv maps its labels back."""

import html
import json
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from ctuq.report.viewer.labels import count_kinds, without_names
from tests.api.scenes import copy_study, ctuq_command, measured
from tests.data import scan_files

# In every name and UID that a test plants.
WORD, DIGITS = "plantedname", "918273645"


def save_stale(path, voxels):
    """As a NIfTI volume whose qform is not its sform, which a note then says."""
    image = nib.Nifti1Image(np.asarray(voxels, np.int16).T, np.diag([-2, -2, 2.5, 1]))
    image.set_qform(np.eye(4), "scanner", update_affine=False)
    nib.save(image, path)


def dicom(scans, mask, study):
    for number, patient in enumerate([f"{WORD}-b", f"{WORD}-a", f"{WORD}-a", None]):
        uids = {name: f"1.2.{DIGITS}.{k}.{number}" for k, name in enumerate(("Series", "Study"))}
        header = {f"{name}InstanceUID": uid for name, uid in uids.items()}
        header |= {"PatientID": patient, "FrameOfReferenceUID": f"1.3.{DIGITS}.{number}"}
        image = scan_files.dataset(scan_files.body(seed=number), **header)
        for copy in ("", "-copy"):
            scan_files.save(scans / f"{WORD}{number}" / f"{WORD}{copy}.dcm", image)
    np.save(path := mask.with_suffix(".npy"), np.pad(np.ones((4, 4, 4)), ((0, 0), (30, 30), (30, 30))))
    return path


def volume(scans, mask, study):
    save_stale(scans / f"{WORD} scan.nii.gz", [scan_files.body(seed=seed) for seed in (0, 1)])
    (scans / f"{WORD}.mhd").write_text(f"NDims = 3\nDimSize = 8 8 2\nElementDataFile = {WORD}.raw\n")
    save_stale(path := mask.with_suffix(".nii"), np.pad(np.ones((2, 4, 4)), ((0, 0), (14, 14), (14, 14))))
    return path


def sinograms(scans, mask, study):
    for number, one in enumerate(measured(study)[:2]):
        np.savez(
            scans / f"{WORD}{number}.npz", sinogram=one["sinogram"][:30], angles_degrees=5.0 * np.arange(30)
        )
    np.savez(scans / f"{WORD}_limited.npz", sinogram=one["sinogram"])
    (scans / f"{WORD}_full.npz").write_bytes(b"PK")
    np.save(path := mask.with_suffix(".npy"), np.pad(np.ones((2, 4, 4)), ((0, 0), (30, 30), (30, 30))))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("plant", [dicom, volume, sinograms])
def test_the_page_holds_no_planted_name(smoke_study, tmp_path, capsys, plant):
    study, out = copy_study(smoke_study, tmp_path / f"{WORD} study"), tmp_path / f"{WORD}-out"
    (scans := tmp_path / f"{WORD}-scans").mkdir()
    (scans / f"{WORD}.txt").write_text("notes")
    mask = plant(scans, tmp_path / f"{WORD}-mask", smoke_study)
    ctuq_command("reconstruct", study, scans, "--mask", mask, "--out", out)
    page = html.unescape((out / "viewer.html").read_text())
    assert [name for name in (WORD, DIGITS, tmp_path.name, str(tmp_path.parent)) if name in page] == []

    summary, skipped, regions = (
        pd.read_csv(out / f"{name}.csv") for name in ("summary", "skipped", "regions")
    )
    assert pd.concat([summary["file"], skipped["file"]]).str.contains(WORD).all()
    assert f"{WORD} study" in capsys.readouterr().out
    assert f"Skipped files or slices: {len(skipped)}." in page
    notes = json.loads((out / "reconstruct.json").read_text())["notes"]
    assert all(note.rpartition(": ")[2] in page for note in notes)

    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    shown = [[one["subject"], one["series"], number] for number, one in enumerate(data["slices"], start=1)]
    assert shown == summary[["viewer_patient", "viewer_series", "viewer_slice"]].to_numpy().tolist()
    for label, names in {"viewer_patient": ["patient"], "viewer_series": ["patient", "series"]}.items():
        assert (
            summary[label].nunique()
            == summary.groupby(names).ngroups
            == summary.groupby([label, *names]).ngroups
        )
    series = dict(zip(summary["viewer_series"], summary["series"], strict=True))
    assert [series[row["viewer_series"]] for row in data["regions"]] == regions["series"].tolist()


def test_a_name_that_is_a_mere_number_or_word_leaves_the_sentences_whole():
    aliases = {"95": "Series 1", "slice": "Series 2", "a.nii": "Series 3", "x/a.nii": "Series 4"}
    text = "Check 95: with 95% confidence. slice and 2 more: a slice of x/a.nii, a.nii, data.nii."
    assert without_names(text, aliases) == (
        "Check Series 1: with 95% confidence. Series 2 and 2 more: a slice of Series 4, Series 3, data.nii."
    )


def test_of_a_reason_for_skipping_only_its_kind_is_kept():
    reasons = ["duplicate: of a.dcm", "duplicate: of b", "a.npz is its input: give that", "of Smith"]
    assert count_kinds(reasons) == {"duplicate": 2, "another reason": 2}
