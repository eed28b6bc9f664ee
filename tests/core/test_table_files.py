"""A file as people save it gives what the clean file gives, or a message that names the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hmwidgets as hm
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.runs import read_runs
from hmwidgets.problem.table_file import to_csv
from hmwidgets.problem.targets import Targets

INPUTS = Inputs.read({"rate": (0, 1), "débit": (0, 5000)})
CLEAN = "rate,débit,y\n0.25,1000.0,-2.5\n0.5,20.5,\n0.75,3.0,0.001\n"
EXPECTED = pd.read_csv(io.StringIO(CLEAN))
LINES = CLEAN.splitlines()

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "whitespace": "  rate   débit  y\n 0.25  1000.0 -2.5\n 0.5 20.5  NaN\n 0.75 3.0 0.001\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Runs of the rate model, May\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "padded and cased headers": CLEAN.replace("rate,débit,y", " Rate , DÉBIT,Y "),
    "index from pandas": EXPECTED.to_csv(),
    "index from R": '"rate" "débit" "y"\n"1" .25 1e3 -2.5\n"2" .5 20.5 NA\n"3" .75 3 1e-03\n',
    "fortran": CLEAN.replace("1000.0", "1.0D+03").replace("0.001", "1.0d-3"),
    "extra column": "".join(
        f"{line},{'note' if k == 0 else 'ok'}\n" for k, line in enumerate(LINES)
    ),
    "column order": EXPECTED.iloc[:, ::-1].to_csv(index=False),
    "numpy comment": "# " + CLEAN,
    **{f"missing as {word}": CLEAN.replace(",\n", f",{word}\n") for word in ("NA", "#N/A", "Inf")},
}


def read(tmp_path, content, name="runs.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_runs(tmp_path / name, INPUTS, ["y"], ["y"])


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text_file(tmp_path, form):
    assert_frame_equal(read(tmp_path, FORMS[form]), EXPECTED)


def test_a_workbook_with_a_title_and_another_sheet(tmp_path):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.DataFrame({"read me": ["notes"]}).to_excel(writer, sheet_name="about")
        pd.DataFrame({"Runs": []}).to_excel(writer, sheet_name="runs", index=False)
        EXPECTED.to_excel(writer, sheet_name="runs", index=False, startrow=2, startcol=1)
    assert_frame_equal(read(tmp_path, book.getvalue(), "runs.xlsx"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES[0], "is empty"),
        (bytes(range(256)), "not a text table"),
        (CLEAN.replace("1000.0", '"1,000"'), "line 2.*decimals or thousands"),
        (CLEAN.replace("20.5", "20,5,1"), "line 3, has 5 cells"),
        (CLEAN.replace("3.0,0.001", "3.0"), "line 4, has 2 cells"),
        (CLEAN.replace("débit", "rate"), "2 columns named 'rate'"),
        (CLEAN.replace("20.5", "lots"), "line 3, column 'débit'"),
    ],
)
def test_unclear_files(tmp_path, content, message):
    with pytest.raises(hm.InputError, match=message):
        read(tmp_path, content)


def test_targets_from_a_european_spreadsheet(tmp_path):
    (path := tmp_path / "t.csv").write_text("Observed\nName;Value;SD;Lower\ny;1,5;10 %;\nz;;;0,5\n")
    clean = Targets.read({"y": {"value": 1.5, "sd": 0.15}, "z": {"lower": 0.5}})
    assert_frame_equal(Targets.read(path).table(), clean.table())


@pytest.mark.parametrize("seed", range(40))
def test_any_names_and_numbers_come_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    odd = ["CO2 (ppm)", "a/b", "βγ", "lambda", "=A1", "x,y", 'say "hi"', "-k", "n;m", "@t", "z[0]"]
    a, b, y = map(str, rng.choice(odd, 3, replace=False))
    table = pd.DataFrame({a: rng.random(6), b: rng.random(6), y: rng.normal(size=6) * 10.0**seed})
    text = table.to_csv(index=False, sep=str(rng.choice([*",;\t"])), quoting=csv.QUOTE_NONNUMERIC)
    inputs = Inputs.read({a: (0, 1), b: (0, 1)})
    for content in (text, to_csv(table)):
        (tmp_path / "runs.csv").write_text(content, encoding="utf-8")
        found = read_runs(tmp_path / "runs.csv", inputs, [y], [y])
        assert_frame_equal(found, table, check_exact=True)
    assert not any(cell[0] in "=+-@" for cell in next(csv.reader(io.StringIO(to_csv(table)))))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_failed_formula_is_no_empty_discrepancy(tmp_path, suffix):
    table = pd.DataFrame({"name": ["y"], "value": 1, "sd": 1, "discrepancy_sd": "#DIV/0!"})
    path = tmp_path / f"targets{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_excel)(path, index=False)
    with pytest.raises(hm.InputError, match=r"2, column 'discrepancy_sd'.* formula"):
        Targets.read(path)
