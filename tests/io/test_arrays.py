"""The reader gives what numpy and torch give, and a reason for whatever it cannot read."""

import os
import zipfile

import numpy as np
import pytest
import torch

from ctuq.io import arrays
from ctuq.io.arrays import open_stacks
from ctuq.io.unusable import Unusable
from tests.io.claims import header, save_members

VALUES = np.random.default_rng(0).random((2, 3, 4, 5), np.float32)


def read_all(path):
    return {name: stack.whole() for name, stack in open_stacks(path).items()}


def save_records(path):
    records = np.zeros(2, [("number", "i8"), ("a", "f4", VALUES.shape[1:])])
    records["a"] = VALUES
    np.save(path, records)


SAVERS = {
    "plain.npz": lambda path: np.savez(path, a=VALUES),
    "fortran.npz": lambda path: np.savez_compressed(path, a=np.asfortranarray(VALUES.astype(">f8"))),
    "records.npy": save_records,
    "plain.pt": lambda path: torch.save({"a": torch.tensor(VALUES, requires_grad=True)}, path),
    "strided.PTH": lambda path: torch.save({"a": torch.tensor(VALUES.T.copy()).permute(3, 2, 1, 0)}, path),
    "old.pt": lambda path: torch.save(
        {"a": torch.tensor(VALUES)}, path, _use_new_zipfile_serialization=False
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_parts_of_the_array_in_order(tmp_path, name):
    SAVERS[name](tmp_path / name)
    stack = open_stacks(tmp_path / name)["a"]
    assert stack.shape == VALUES.shape
    for axes in (1, 2, 3, 4):
        np.testing.assert_array_equal(list(stack.entries(axes)), VALUES.reshape(-1, *VALUES.shape[-axes:]))


def test_a_torch_file_gives_bfloat16_numbers_and_labels_as_arrays(tmp_path):
    halved = torch.tensor(VALUES).bfloat16()
    labels = {"text": ["a", "bc"], "ids": list(torch.arange(2)), "number": 1.5}
    torch.save({"a": halved, **labels}, tmp_path / "a.pt")
    found = read_all(tmp_path / "a.pt")
    np.testing.assert_array_equal(found.pop("a"), halved.float().numpy())
    assert {name: one.tolist() for name, one in found.items()} == labels | {"ids": [0, 1]}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_torch_file_runs_no_code(tmp_path, zipped):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"a": Folder()}, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(Unusable, match="a dict of tensors"):
        open_stacks(tmp_path / "a.pt")
    assert not (tmp_path / "made").exists()


def test_a_compressed_torch_file_is_not_misread(tmp_path):
    SAVERS["plain.pt"](tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as source,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    with pytest.raises(Unusable, match="compressed"):
        open_stacks(tmp_path / "b.pt")


@pytest.mark.parametrize("name", ["plain.npz", "fortran.npz", "plain.pt"])
def test_a_changed_byte_or_a_cut_gives_a_reason_and_never_other_values(tmp_path, name):
    SAVERS[name](path := tmp_path / name)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 7):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]):
            path.write_bytes(content)
            try:
                found = read_all(path)
            except Unusable:
                refused += 1
            else:
                np.testing.assert_array_equal(found.get("a", VALUES), VALUES)
    assert refused > len(whole) / 7


@pytest.mark.parametrize(
    "content",
    [header((10**12, 4)), header((-1, 4)), b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"],
    ids=["a huge shape", "a negative shape", "a header of 4 GB"],
)
def test_a_false_header_is_refused_on_opening(tmp_path, content):
    (tmp_path / "a.npy").write_bytes(content)
    for path in (tmp_path / "a.npy", save_members(tmp_path / "a.npz", a=content)):
        with pytest.raises(Unusable, match="truncated or damaged"):
            open_stacks(path)


def test_a_npz_that_another_tool_compressed_is_read(tmp_path):
    found = read_all(save_members(tmp_path / "a.npz", zipfile.ZIP_BZIP2, a=VALUES))
    np.testing.assert_array_equal(found["a"], VALUES)


def test_only_fortran_order_limits_the_size_of_a_whole_array(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_PIECE_BYTES", VALUES.nbytes - 1)
    np.savez(tmp_path / "a.npz", c=VALUES, fortran=np.asfortranarray(VALUES))
    stacks = open_stacks(tmp_path / "a.npz")
    assert len(list(stacks["c"].entries())) == 6
    with pytest.raises(Unusable, match="ascontiguousarray"):
        next(stacks["fortran"].entries())


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.npy")
    with pytest.raises(Unusable, match="a pipe"):
        open_stacks(tmp_path / "a.npy")
