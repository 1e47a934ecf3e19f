"""Tables without a header, compressed text, ARFF, LIBSVM and Parquet.

The files are written by pandas, scikit-learn and PyArrow, or typed from the format's description.
"""

import bz2
import gzip
import io
import lzma
import pickle
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from snnexp.datasets import limits
from snnexp.errors import InputError, SnnexpError

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "length": rng.uniform(-9, 9, 40).round(2),
        "mass": rng.integers(100, 2000, 40),
        "kind": ["rock", "mine"] * 20,
    }
)
FEATURES = FRAME[["length", "mass"]].to_numpy().tolist()
EXPECTED = sorted(FRAME.itertuples(index=False, name=None))
CSV, ROWS = FRAME.to_csv(index=False), FRAME.to_csv(index=False, header=False)
HEADERLESS = {"header": False, "label": -1}
# Written by pandas with PyArrow 27, in two row groups, with an index and a column of lists.
PARQUET = (Path(__file__).parents[1] / "data" / "formats" / "pandas.parquet").read_bytes()
ARFF = """% A comment
@RELATION 'two words'

@attribute\t'leaf length'\tREAL
@Attribute count integer [0,9]
@attribute dose{1, 5}
@attribute day date "yyyy-MM-dd"
@attribute kind {'red fox', NA}
@data
"""


def get_sorted_rows(data):
    X, y = np.vstack([data.X_train, data.X_test]), [*data.y_train, *data.y_test]
    return sorted((*x, label) for x, label in zip(X.tolist(), y, strict=True))


def compress_zip(content, names=("data.csv", "__MACOSX/._data.csv")):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


def encode_tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("data.csv"))
    return file.getvalue()


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": compress_zip}
HEADERLESS_VARIANTS = {
    "commas": ROWS,
    "commas and spaces": ROWS.replace(",", ", "),
    "trailing commas": ROWS.replace("\n", ",\n"),
    "aligned with spaces": FRAME.to_string(index=False, header=False).replace("\n", " \r\n"),
    "runs of tabs": ROWS.replace(",", "\t").replace("\trock", "\t\trock", 3),
    "spaces and a tab": ROWS.replace(",r", "\tr").replace(",m", "\tm").replace(",", "   "),
    "spaces and decimal commas": ROWS.replace(",", " ").replace(".", ","),
    "stray NUL": ROWS.replace("rock", "ro\0ck", 1),
    "title": "Sonar returns\n\n" + ROWS,
}


@pytest.mark.parametrize("variant", HEADERLESS_VARIANTS)
def test_headerless_table_keeps_every_row(table, variant):
    data = table(HEADERLESS_VARIANTS[variant], "sonar.data", **HEADERLESS).load()
    assert get_sorted_rows(data) == EXPECTED
    assert FRAME.length[data.test_indices].tolist() == data.X_test[:, 0].tolist()


def test_savetxt_file_has_integer_labels_and_a_commented_header(table):
    values = np.c_[FEATURES, np.arange(40) % 2]
    np.savetxt(file := io.StringIO(), values)
    assert get_sorted_rows(table(file.getvalue(), **HEADERLESS).load()) == sorted(
        map(tuple, values)
    )
    np.savetxt(file := io.StringIO(), values, "%g", header="length mass kind")
    assert get_sorted_rows(table(file.getvalue()).load()) == sorted(map(tuple, values))


def test_positions_select_columns_with_and_without_header(table):
    frame = FRAME.assign(site=np.arange(40) // 4, extra=np.arange(40) % 7)
    frame = frame[["kind", "site", "length", "mass", "extra"]]
    for header in (False, True):
        text = frame.to_csv(index=False, header=header)
        data = table(text, header=header and None, label=0, group_by=1, ignore=[-1]).load()
        assert get_sorted_rows(data) == EXPECTED


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (ROWS, None),
        (ROWS, -1),
        (ROWS, "rock"),
        (ROWS, "mine"),
        ("1.5,7,rare\n" + ROWS, -1),
        ("1.5,7,rare\n" + ROWS * 3 + "2.5,8,rare\n", "rare"),
        ("5more,low,rock\n" + "2,low,rock\n5more,high,mine\n3,low,mine\n" * 9, -1),
        ("".join(f"tube{i},{'ab'[i % 2]}\n" for i in range(20)), -1),
        ("?,7,rock\n" + ROWS, -1),
        ("".join(f"P{i}_ECOLI  0.{i}  cp\n" for i in range(10, 40)), -1),
        ("low,high,good\nhigh,high,bad\nlow,low,good\n" * 9, -1),
    ],
)
def test_first_row_of_data_is_never_taken_as_header(table, text, label):
    with pytest.raises(InputError, match=r"looks like data.*dataset\.header=false"):
        table(text, label=label).load()


def test_numeric_column_names_are_a_header(table):
    text = "400.5,410,kind\n" + ROWS
    assert get_sorted_rows(table(text).load()) == EXPECTED
    assert get_sorted_rows(table(text, label=-1, header=True).load()) == EXPECTED


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CSV, {}, "line 1 looks like column names"),
        (ROWS, {"label": "kind"}, "position from 0 to 2"),
        (ROWS, {"label": 3}, "position from 0 to 2"),
        ("1.5\n" + ROWS, {}, "line 2 has 3 cells, but the first row on line 1 has 1"),
    ],
)
def test_invalid_headerless_table_error_names_cause(table, text, settings, message):
    with pytest.raises(InputError, match=message):
        table(text, **HEADERLESS | settings).load()


@pytest.mark.parametrize("has_header", [False, True])
def test_new_rows_are_matched_by_position(table, has_header):
    frame = FRAME.assign(serial=range(40))[["kind", "serial", "length", "mass"]]
    text = frame.to_csv(index=False, header=has_header)
    data = table(text, header=has_header, label=0).load()
    for start in range(3):  # all columns, without the label, and only the features
        new = table(frame.iloc[:, start:].to_csv(index=False, header=False), header=False, label=0)
        assert new.load_for_prediction(data.schema).X.tolist() == FEATURES
    with pytest.raises(InputError, match=r"has 1 columns, but .* had 3 and a label"):
        table("1\n2\n", header=False).load_for_prediction(data.schema)
    label_last = table("7,1.5,20,rock\n8,2.5,30,mine\n", **HEADERLESS).load(data.schema)
    assert get_sorted_rows(label_last) == [(1.5, 20, "rock"), (2.5, 30, "mine")]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_text_is_read_and_limited_by_unpacked_size(table, suffix, monkeypatch):
    content = COMPRESSORS[suffix](CSV.encode())
    assert get_sorted_rows(table(content, f"data.csv.{suffix}").load()) == EXPECTED
    with pytest.raises(InputError, match="cannot be unpacked"):
        table(content[:-9], f"data.csv.{suffix}").load()
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        table(COMPRESSORS[suffix](b"1,2\n" * 3000), f"data.csv.{suffix}").load()


def test_workbook_is_limited_by_unpacked_size(table, monkeypatch):
    monkeypatch.setattr("snnexp.datasets.tabular.rows.MAX_TEXT_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to"):
        table(compress_zip(b" " * 10_001, ["xl/workbook.xml"]), "data.xlsx").load()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(FRAME), "is a Python pickle"),
        (FRAME.to_json(), "is a JSON file: an unsupported format for dataset=table"),
        (FRAME.to_json(orient="records"), "is a JSON file"),
        (encode_tar(), "is a tar archive"),
        (b"\x93NUMPY\x01\x00", r"NumPy \.npy file.*Try dataset=arrays"),
        (bytes(range(256)), "binary file of unknown format"),
        (compress_zip(CSV, ["a.data", "a.names"]), "2 files .'a.data', 'a.names'"),
    ],
    ids=range(7),
)
def test_unsupported_format_is_named(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content).load()


def test_arff_dense_and_sparse_rows_follow_the_specification(table):
    dense = "1.250, 2.5, 5, 2020-01-01, NA\n% comment\n\n0,0,1,2020-01-01,'red fox'\n"
    sparse = "{0 1.250, 1 2.5, 2 5, 3 2020-01-01, 4 NA}\n{3 2020-01-01}\n"
    for rows in dense, sparse:
        dataset = table(ARFF + rows * 10, "data.txt")
        # An omitted nominal value is the first that its attribute declares.
        expected = [(0, 0, 1, 0, "red fox")] * 10 + [(1.25, 2.5, 0, 1, "NA")] * 10
        assert get_sorted_rows(data := dataset.load()) == expected
    new = table(gzip.compress(f"{ARFF}?,7,5,?,?\n3,?,1,?,?\n".encode()), "new.arff.gz")
    assert new.load_for_prediction(data.schema).X.tolist() == [[0.625, 7, 0, 1], [3, 1.25, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,2,5,x\n", "line 10 cannot be read as ARFF: the values do not match"),
        (ARFF + "{9 1}\n", "line 10 cannot be read as ARFF: the values do not match"),
        (ARFF + "1,2,3,x,NA\n", "line 10 .* not among those"),
        (ARFF + "1,2,5,x,NA\n" * 9 + "big,2,5,x,'red fox'\n", "line 19: column 'leaf length'"),
        (ARFF.replace("REAL", "relational"), "line 4 .* type is unsupported"),
        (CSV, "cannot be read as ARFF"),
    ],
    ids=range(6),
)
def test_invalid_arff_error_names_line(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text, "data.arff").load()


def test_sparse_arff_is_limited_by_its_dense_size(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 5 * 8 * 99)
    with pytest.raises(InputError, match="but the limit is"):
        table(ARFF + "{}\n" * 99 + "invalid\n", "data.arff").load()


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_indices_keep_their_meaning_in_new_files(table, zero_based):
    X = rng.random((40, 3)).round(3) * (rng.random((40, 3)) < 0.6)
    y, file = np.arange(40) % 2 * 2 - 1, io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="text")
    data = table(file.getvalue(), "a1a", label=None).load()
    assert get_sorted_rows(data) == sorted(map(tuple, np.c_[X, y].tolist()))
    new = table(f"+1 {2 - zero_based}:0.5\n-1\n", "a1a.t")
    assert new.load_for_prediction(data.schema).X.tolist() == [[0, 0.5, 0], [0, 0, 0]]
    with pytest.raises(InputError, match="LIBSVM format, so their columns"):
        table(ROWS, header=False).load_for_prediction(data.schema)


def test_libsvm_concentration_is_not_part_of_the_label(table):
    data = table("".join(f"{i % 2};{i}.5 1:0.{i}\n" for i in range(20)), "batch1.dat").load()
    assert data.schema["classes"] == [0, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 1000000000:1", "1,000,000,000 values per sample, but the limit"),
        ("1 99999999999999:1", "line 3 .* exceeds the limit"),
        ("1 2:1 1:1", "line 3 cannot be read as LIBSVM"),
        ("1,2 1:1", "line 3 .* one numeric label"),
    ],
)
def test_invalid_libsvm_error_names_cause(table, line, message):
    with pytest.raises(InputError, match=message):
        table(f"0 1:1\n1 1:2\n{line}\n0 1:3\n", "data.libsvm").load()


def test_parquet_keeps_values_categories_and_missing_cells(table):
    dataset = table(PARQUET, "été [1]*.pq")
    schema = dataset.load().schema
    assert schema["classes"] == ["NA", "grün"]
    n = np.arange(20)
    length = np.where(n == 3, schema["features"][0]["fill"], n / 3)
    expected = np.c_[length, n % 7 / 4 + 1.125, n % 2 == 0, n % 2 == 1, n % 4 > 0, n % 4 == 0]
    assert dataset.load_for_prediction(schema).X.tolist() == expected.tolist()
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        table(PARQUET[:-20]).load()


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_SAMPLES", 19, "20 samples"), ("MAX_TEXT_BYTES", 89, "text in .* exceeds the limit")],
)
def test_parquet_is_limited_by_its_decoded_size(table, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        table(PARQUET).load()


def test_parquet_without_duckdb_names_the_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(SnnexpError, match=r"\[parquet\]"):
        table(PARQUET).load()
