import numpy as np

from snnexp.report.html import format_cell


def test_cells_are_rounded_and_missing_values_are_dashes():
    values = [1234567, 0.123456, 12345.6, np.float32(0.5), True, None, float("nan")]
    assert list(map(format_cell, values)) == [
        "1,234,567",
        "0.1235",
        "12,346",
        "0.5",
        "yes",
        "\u2013",
        "\u2013",
    ]
