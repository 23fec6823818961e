import csv

import numpy as np
import pandas as pd
import pytest

from ctuq.io.tables import as_latex, as_markdown, read_table, rounded, select, stack, write_table


def test_a_table_comes_back_bit_for_bit_with_names_as_text(tmp_path):
    frame = pd.DataFrame(
        {
            "member": ["007", "", "1e3", "2"],
            "patient": ["NA", "=1+1", "'quoted", "a,b\nc"],
            "file": ["0001", "0002", "10", "1.50"],
            "value": [0.1 + 0.2, np.nan, -1e-300, np.inf],
            "chosen": [True, False, True, True],
        }
    )
    write_table(frame, tmp_path / "a.b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.b.csv", "a.b.md", "a.b.tex"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.b.csv"), frame, check_exact=True)


def test_a_spreadsheet_finds_no_formula_but_still_finds_negative_numbers(tmp_path):
    write_table(pd.DataFrame({"text": ["=A1", "+1", "-x", "@y"], "number": -1.5}), tmp_path / "t")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1:]
    assert rows == [["'=A1", "-1.5"], ["'+1", "-1.5"], ["'-x", "-1.5"], ["'@y", "-1.5"]]


def test_markup_in_a_cell_stays_text():
    frame = pd.DataFrame({"ssim_pred": ["[a|<b>]\n*_c_* 5% & $\\ε"], "n": [3]})
    assert as_markdown(frame).splitlines() == [
        "| ssim_pred | n |",
        "| --- | ---: |",
        r"| \[a\|\<b\>\] \*\_c\_\* 5% \& \$\\ε | 3 |",
    ]
    assert as_latex(frame).splitlines()[:5] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"ssim\_pred & n \\",
        r"\midrule",
        r"{[}a\textbar{}\textless{}b\textgreater{}] {*}\_c\_{*} 5\% "
        r"\& \$\textbackslash{}$\varepsilon$ & 3 \\",
    ]


def test_latex_has_minus_signs_and_wraps_long_text():
    frame = pd.DataFrame(
        {"member": ["0-head-1"], "measured": ["gap: -0.5 (-0.7 to -0.3)" * 2], "x": [-2.5e-7]}
    )
    lines = as_latex(frame).splitlines()
    assert lines[0] == r"\begin{tabular}{lp{4cm}r}"
    assert lines[4] == "0-head-1 & " + "gap: $-$0.5 ($-$0.7 to $-$0.3)" * 2 + r" & $-$2.50e-07 \\"


@pytest.mark.parametrize(
    ("value", "column", "text"),
    [
        (0.93304, "", "0.9330"),
        (0.0045123, "", "0.00451"),
        (-3.14159, "", "-3.142"),
        (162.6719, "", "162.7"),
        (2.5e-7, "", "2.50e-07"),
        (-0.04, "lambda_hu", "0.0"),
        (0.99671, "metal_ratio", "1.00"),
        (1.0, "auroc", "1.000"),
        (np.int64(12), "", "12"),
        (np.True_, "", "yes"),
        (np.nan, "", "–"),
        (pd.NA, "", "–"),
    ],
)
def test_rounding_keeps_the_figures_that_matter(value, column, text):
    assert rounded(value, column) == text


def test_a_method_without_rows_leaves_the_others_numbers_numeric():
    table = stack({"fbp": pd.DataFrame(columns=["x"]), "dps": pd.DataFrame({"x": [0.5]})})
    assert table.to_dict("list") == {"method": ["dps"], "x": [0.5]}
    assert table["x"].dtype == float
    assert len(select(table, method="dps")) == 1
    assert len(select(table, method=["fbp", "dps"])) == 1
    assert select(table, method=[]).empty
    assert select(stack({}), region="body").empty
