"""Rows that add up or average the others. The label alone proves nothing: a piece may be called Total."""

from collections.abc import Callable

import numpy as np

from platevision.core.arrays import Array

LABELS = (
    *("total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "ergebnis", "\u5408\u8ba1"),
    *("average", "avg", "mean", "mittelwert", "min", "minimum", "max", "maximum"),
)
LABEL_COLUMNS = 3  # a label stands in one of the first cells
MIN_PROVEN_SHARE = 0.8  # of a row's numbers; one of the others may be a count
ROUNDING = 0.005  # as a share of the value


def summary_label(cells: list[str]) -> str:
    """The row's first word, if that is one such as Total; else ""."""
    first = next(filter(None, (cell.strip(" :") for cell in cells[:LABEL_COLUMNS])), "")
    return first if first.lower() in LABELS else ""


def summary_rows(cells: Array, numbers: Callable[[int], Array]) -> list[int]:
    """Find the rows labelled Total or the like whose numbers sum up the other rows, or those since the last label.

    `cells` is text of shape (rows, columns). `numbers` gives a column's values, with NaN for gaps and text.
    """
    labelled = np.array([bool(summary_label(row)) for row in cells[:, :LABEL_COLUMNS].tolist()], dtype=bool)
    if not labelled.any():
        return []
    filled_columns = np.flatnonzero((cells[labelled] != "").any(axis=0)).tolist()
    values = np.column_stack([numbers(column) for column in filled_columns])
    rows, others = np.flatnonzero(labelled).tolist(), values[~labelled]
    since_last = (values[previous + 1 : row] for previous, row in zip([-1, *rows], rows, strict=False))
    pairs = zip(rows, since_last, strict=True)
    return [row for row, run in pairs if (len(run) > 1 and _sums_up(values[row], run)) or _sums_up(values[row], others)]


def _sums_up(row: Array, others: Array) -> bool:
    """Whether `row` (columns,) holds the sums, means, minima or maxima of `others` (rows, columns)."""
    given = ~np.isnan(row)
    if not len(others) or not given.any():
        return len(others) > 0  # a label with no numbers, as where a workbook's formulas were never worked out
    row, others = row[given], others[:, given]
    sums = np.nansum(others, axis=0)
    means = sums / np.maximum((~np.isnan(others)).sum(axis=0), 1)
    least, most = np.fmin.reduce(others), np.fmax.reduce(others)
    is_sum, *typical = (np.isclose(row, each, rtol=ROUNDING, atol=ROUNDING) for each in (sums, means, least, most))
    # A piece like its neighbours equals their mean wherever they are all the same.
    return any(
        ((is_sum & (row != 0)) | (is_typical & (most > least))).any()
        and (is_sum | is_typical).mean() >= MIN_PROVEN_SHARE
        for is_typical in typical
    )
