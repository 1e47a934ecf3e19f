import io
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnexp.datasets import limits
from snnexp.errors import InputError

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "length": rng.uniform(-9, 9, 40).round(2),
        "mass": rng.integers(100, 2000, 40),
        "kind": ["grün", "red fox"] * 20,
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, *BODY = CLEAN.splitlines()


def format_csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def replace_cell(column, value, row=2):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return format_csv(frame)


def get_sorted_rows(data):
    X, y = np.vstack([data.X_train, data.X_test]), [*data.y_train, *data.y_test]
    return sorted((*x, label) for x, label in zip(X.tolist(), y, strict=True))


def get_feature_names(data):
    return [feature["name"] for feature in data.schema["features"]]


def get_notes(data):
    return " ".join(data.schema["notes"])


EXPECTED = sorted(FRAME.itertuples(index=False, name=None))
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": format_csv(lineterminator="\r\n"),
    "old mac": format_csv(lineterminator="\r"),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "semicolons and decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "all quoted": format_csv(quoting=1),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "title": "Survey, 2024\n\n" + format_csv(sep=";"),
    "padded title": "Survey,,\nkind,,\n" + CLEAN,
    "separator line": "sep=;\n" + format_csv(sep=";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header case": CLEAN.replace("kind", "Kind "),
    "index column": format_csv(index=True),
    "exponents": format_csv(float_format="%.6e"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "decomposed accent": CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}", 1),
    "no-break space": CLEAN.replace(" ", "\N{NO-BREAK SPACE}", 1),
}
INVALID_FILES = {
    "is empty": "\n",
    "no rows below": HEADER,
    "Unknown column 'kind'. Did you mean 'kinds'": CLEAN.replace("kind", "kinds"),
    "line 1 looks like data": format_csv(FRAME.assign(kind=1), header=False),
    "repeats 'mass'": CLEAN.replace("length", "mass"),
    "line 2 has 4 cells": CLEAN.replace(".", ",", 1),
    "line 42 has 2 cells": CLEAN + "1,2\n",
    "line 42: a quote": CLEAN + '1,2,"red\n3,4,red\n',
    "line 42 is a 'Total' row": CLEAN + "12.5,30000,Total\n",
    "line 42: column 'length' has 'length'": CLEAN + CLEAN,
    "line 2: column 'length' has 'cm'": "\n".join([HEADER, "cm,g,name", *BODY]),
    "line 4: column 'mass' has '<5'": replace_cell("mass", "<5"),
    "line 4: column 'mass' has '1_000'": replace_cell("mass", "1_000"),
    "line 4: column 'kind' has '', which counts as missing": replace_cell("kind", ""),
    "line 4: column 'kind' has 'NA'": replace_cell("kind", "NA"),
    "'mass' has an infinite value": replace_cell("mass", "inf"),
    "but line 4 has 1,234": replace_cell("mass", "1,234"),
    r"column 'mass' has '\d+ g'": format_csv(FRAME.assign(mass=FRAME.mass.map("{} g".format))),
    "dataset.decimal=comma": format_csv(FRAME.assign(length=1, mass=FRAME.mass.map("{:,}".format))),
    "dataset.decimal=point": format_csv(FRAME.assign(length=["1.250", "750"] * 20), sep=";"),
    "not utf-8 text": CLEAN.encode("cp1252"),
    "dataset.encoding=utf-16": CLEAN.encode("utf-16"),
    "No column is left": format_csv(FRAME.assign(length=1, mass="")),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_loads_like_clean_file(table, variant):
    assert get_sorted_rows(table(VARIANTS[variant]).load()) == EXPECTED


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_error_names_cause(table, message):
    with pytest.raises(InputError, match=message):
        table(INVALID_FILES[message]).load()


def test_settings_resolve_ambiguous_files(table):
    assert get_sorted_rows(table(CLEAN.encode("utf-16"), encoding="utf-16").load()) == EXPECTED
    assert get_sorted_rows(table(format_csv(sep=" "), delimiter="space").load()) == EXPECTED
    ambiguous = format_csv(FRAME.assign(length=["1,250", "750"] * 20), sep=";")
    assert set(table(ambiguous, decimal="comma").load().X_test[:, 0]) == {1.25, 750}
    with pytest.raises(InputError, match=r"1,250, but dataset\.decimal is point"):
        table(ambiguous, decimal="point").load()


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from([(",", "point"), (";", "comma"), ("\t", "comma"), (",", "comma")]),
)
def test_floats_written_by_pandas_are_read_exactly(table, values, dialect):
    sep, decimal = dialect
    frame = pd.DataFrame({"mass": values, "length": values[::-1]})
    written = format_csv(frame, sep=sep, decimal="," if decimal == "comma" else ".")
    X, _, _ = table(written, decimal=decimal).load_for_prediction(table(CLEAN).load().schema)
    assert X.tolist() == frame[["length", "mass"]].to_numpy().tolist()


def test_workbook_title_and_smaller_sheet_are_skipped(table):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["About these data"])
    sheet = book.create_sheet("Data")
    for row in [["Survey"], [], list(FRAME), *FRAME.to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(file)
    assert get_sorted_rows(table(file.getvalue(), "data.XLSX").load()) == EXPECTED
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        table(file.getvalue(), "data.xlsx", sheet="data").load()
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        table(file.getvalue()[:500], "data.xlsx").load()


def test_missing_label_setting_error_lists_columns(table):
    with pytest.raises(InputError, match=r"dataset\.label.*'length', 'mass', 'kind'"):
        table(CLEAN, label=None).load()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["1", "2.0"], [1, 2]), (["01", "1"], ["01", "1"]), (["None", "-"], ["-", "None"])],
)
def test_labels_are_parsed_as_integers_or_strings(table, labels, classes):
    assert table(format_csv(FRAME.assign(kind=labels * 20))).load().schema["classes"] == classes


def test_similar_labels_are_logged(table):
    assert "'Red Fox', 'red fox' look alike" in get_notes(
        table(replace_cell("kind", "Red Fox")).load()
    )


@pytest.mark.parametrize(("mark", "marks"), [("", None), ("?", None), ("-999.0", [-999])])
def test_missing_value_is_filled_with_training_median(table, mark, marks):
    data = table(replace_cell("mass", mark), missing_marks=marks).load()
    trained = FRAME[FRAME.length.isin(data.X_train[:, 0])].drop(2, errors="ignore")
    assert trained.mass.median() != FRAME.drop(2).mass.median()
    assert (FRAME.length[2], trained.mass.median(), "grün") in get_sorted_rows(data)
    assert "1 missing values in 'mass'" in get_notes(data)
    with pytest.raises(InputError, match="line 4: column 'mass'"):
        table(replace_cell("mass", mark), missing_marks=marks, missing="refuse").load()


def test_likely_missing_value_sentinel_is_logged(table):
    with_sentinels = format_csv(FRAME.assign(mass=[-999, 5, 6, 7] * 10))
    assert "missing_marks=[-999]" in get_notes(table(with_sentinels).load())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", rng.integers(100, size=40)),
        ("PatientID", np.arange(40) // 4),
        ("sample_no", rng.permutation(900)[:40]),
        ("n", rng.permutation(40)),
        ("stamp", np.cumsum(rng.integers(1, 99, 40))),
        ("mrn", rng.integers(10**7, 10**8, 40)),
        ("tube", [f"T{n}" for n in range(40)]),
        ("id", ["A1", *range(39)]),
    ],
)
def test_identifier_columns_are_dropped_and_logged(table, name, values):
    data = table(format_csv(FRAME.assign(**{name: values}))).load()
    assert get_sorted_rows(data) == EXPECTED
    assert f"identifiers or free text: '{name}'" in get_notes(data)


def test_measurement_columns_are_not_identifiers(table):
    measurements = {
        "mass index": np.arange(40) % 9,
        "acid": np.arange(40) % 5,
        "t": np.arange(40) / 4,
    }
    data = table(
        format_csv(FRAME.assign(**measurements, id=range(40))), keep="id", ignore=["LENGTH"]
    ).load()
    assert get_feature_names(data) == ["mass", *measurements, "id"]


def test_categories_are_one_hot_encoded(table, capsys):
    frame = FRAME.assign(site=["north", "south", "", "NA"] * 10, dose=[5, 10] * 20, same="x")
    schema = table(format_csv(frame), categorical="dose").load().schema
    new = "dose,site,mass,length\n5,South,1,2\n10,west,3,4\n5,n/a,5,6\n"
    X, _, _ = table(new).load_for_prediction(schema)
    assert X.tolist() == [[2, 1, 0, 0, 1, 0, 1], [4, 3, 0, 0, 0, 1, 0], [6, 5, 1, 0, 0, 0, 1]]
    assert "No training row has 'west'" in capsys.readouterr().err


@pytest.mark.parametrize("split", [None, "part"])
def test_split_column_defines_split_and_is_not_a_feature(table, split):
    dataset = table(format_csv(FRAME.assign(part=["Train"] * 30 + ["test"] * 10)), split=split)
    data = dataset.load()
    assert get_sorted_rows(data) == EXPECTED
    assert sorted(data.X_test[:, 0]) == sorted(FRAME.length[30:])
    assert (dataset.load(data.schema).X_test == data.X_test).all()


def test_split_column_with_unknown_values_is_rejected(table):
    with pytest.raises(InputError, match="not '0', '1'"):
        table(format_csv(FRAME.assign(part=[0, 1] * 20)), split="part").load()


def test_group_column_defines_groups_and_is_not_a_feature(table):
    frame = FRAME.assign(farm=np.arange(40) // 4)
    data = table(format_csv(frame), group_by="farm").load()
    assert get_sorted_rows(data) == EXPECTED
    assert set(frame.farm[frame.length.isin(data.X_test[:, 0])].value_counts()) == {4}


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("length,weight\n1,2\n", "lacks columns that the model needs: 'mass'"),
        ("length,mass\n1,heavy\n", "line 2: column 'mass' has 'heavy'"),
        ("length,mass\n1,\n2,\n", "'mass' is empty"),
    ],
)
def test_new_rows_incompatible_with_schema_are_rejected(table, new, message):
    with pytest.raises(InputError, match=message):
        table(new).load_for_prediction(table(CLEAN).load().schema)


def test_size_limits_are_enforced(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 39)
    with pytest.raises(InputError, match="the limit is 39"):
        table(CLEAN).load()
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 100)
    with pytest.raises(InputError, match="the limit for its format"):
        table(b"\xff" * 101).load()


def test_peak_memory_is_about_twice_the_array_size(table, monkeypatch):
    def measure_peak_memory(row_count):
        values = np.random.default_rng(0).random((row_count, 40)).round(4)
        dataset = table(format_csv(pd.DataFrame(values).assign(kind=np.arange(row_count) % 2)))
        tracemalloc.start()
        dataset.load()
        _, used = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return used

    monkeypatch.setattr("snnexp.datasets.tabular.reader.BATCH_CELLS", 4000)
    assert measure_peak_memory(6000) - measure_peak_memory(2000) < 2.5 * 4000 * 40 * 8
