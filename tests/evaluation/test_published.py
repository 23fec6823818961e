import re

import pytest

from ctuq.report.claims.published import published_calibration, published_ssim


def test_the_published_values_are_those_in_the_text_of_the_paper(test_data):
    paper = test_data.parent / "papers" / "ekmekci-cetin-2023.txt"
    if not paper.exists():
        pytest.skip("needs the paper's text beside the test data")
    lines = re.findall(r"^(?:FBP|DPS|Proposed)[^\t\n]*\t([\d.\t]+)$", paper.read_text(), re.MULTILINE)
    ours = [
        row for table in (published_ssim(), published_calibration()) for row in table.iloc[:, 2:].to_numpy()
    ]
    assert [list(row) for row in ours] == [[float(cell) for cell in line.split()] for line in lines]
