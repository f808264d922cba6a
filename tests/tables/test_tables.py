import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision import InputError
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table

CLEAN = "piece_id,Plt_wid,Ratio_width\n007,2065,1.179\n008,1865.5,1.25\n"


def read(tmp_path, content, **options):
    path = tmp_path / "slabs.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(path, **options)
    return table.text("piece_id"), table.numbers(["Plt_wid", "Ratio_width"]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.upper().replace(",", " , "),
        "Slabs, week 12\n\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        "Slabs;;\n;;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n,mm,-\n", 1),
        CLEAN.replace("\n", "\n,-,-\n", 1) + "Total,3930.5,2.429\n",
        CLEAN.replace("Plt_wid", "Plt wid (mm)").replace("\n", ",\n"),
        CLEAN.replace("1865.5", '"1,865.5"').replace("2065", '"2,065"'),
        "piece_id;Plt_wid;Ratio_width\n007;2.065;1,179\n008;1.865,5;1,25\n",
        "piece_id;Plt_wid;Ratio_width\n007;2 065;1,179\n008;1\u202f865,5;1,25\n",
        CLEAN.replace("\n008", "\n# night shift\npiece_id,Plt_wid,Ratio_width\n008"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == (["007", "008"], [[2065, 1.179], [1865.5, 1.25]])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.split("\n", 1)[1], "line 1: holds numbers"),
        (CLEAN.replace("Plt_wid", "width"), "no column Plt_wid"),
        (CLEAN.replace("Ratio_width", "Plt_wid"), "2 columns named Plt_wid"),
        (CLEAN.replace("1.25", "1,25"), "line 3: has 4 cells"),
        (CLEAN.replace("1.25", "wide"), "line 3, column Ratio_width: 'wide' is not a number"),
        (CLEAN.replace("1.25", "inf"), "line 3, column Ratio_width"),
        (CLEAN.replace("1865.5", "10\u00b3"), "line 3, column Plt_wid"),
        (CLEAN.replace("00", "P00").replace("2065,1.179", "Bad,Bad"), "line 2, column Plt_wid: 'Bad' is not"),
        (CLEAN.replace("007,2065,1.179", "1,-,-"), "line 2, column Plt_wid: a number is missing"),
        (CLEAN.replace("1.25", "1_25"), "line 3, column Ratio_width"),
        (CLEAN.replace(",1.25", ""), "line 3, column Ratio_width: a number is missing"),
        (CLEAN.replace("008", '"008'), "badly quoted"),
        ("piece_id;Plt_wid;Ratio_width\n007;2065;1,179\n", "'1,179' could be a fraction or thousands"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("piece_id;Plt_wid;Ratio_width\n007;2.065;1\n008;950;1\n", "line 2, column Plt_wid: '2.065' could be"),
        ("piece_id\tPlt_wid\tRatio_width\n007\t950\t3.100\n", "line 2, column Ratio_width: '3.100' could be"),
        (CLEAN.replace("007,2065,1.179", "Q235,Bad,Bad"), "line 2, column Plt_wid: 'Bad' is not"),
        (CLEAN.replace("007,2065,1.179", "A,Bad,Bad"), "line 2: 'Bad' is not a number or a known unit"),
        (CLEAN.replace("\n", "\n,furlong,\n", 1), "line 2: 'furlong' is not a number or a known unit"),
        (CLEAN + CLEAN.replace("Plt_wid", "Plt_wid (m)"), "line 4: starts a table with other columns"),
        (CLEAN.replace("\n", "\n,mm,-\n", 1) + ",cm,-\n009,186,1.2\n", "line 5: starts a table"),
        (CLEAN.replace("007", "Süd").encode("cp1252"), "--encoding"),
        (CLEAN + "Total,2,\n", "line 4, column Ratio_width: a number is missing; the row is labelled 'Total'"),
        ("piece_id;Plt_wid;Ratio_width\n1.1;2.065;950\n", "'2.065' could be a fraction or thousands"),
        ("piece_id;grade;Plt_wid;Ratio_width\nA;1.0038;13.719;1\n", "'13.719' could be a fraction or thousands"),
        ("Unit,in\n" + CLEAN, "line 1: states a unit that could be meant for one column or for all"),
    ],
)
def test_what_is_broken_or_ambiguous_is_named(tmp_path, content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, content)


def test_another_encoding_is_read_when_named(tmp_path):
    assert read(tmp_path, CLEAN.replace("007", "Süd").encode("cp1252"), encoding="cp1252")[0] == ["Süd", "008"]


def test_a_byte_order_mark_outranks_the_named_encoding(tmp_path):
    assert read(tmp_path, CLEAN.replace("007", "Süd").encode("utf-16"), encoding="cp1252")[0] == ["Süd", "008"]


@pytest.mark.parametrize("title", ["Plt_wid", "Slabs,(week 12)"])
def test_a_title_is_taken_neither_for_the_names_nor_for_units(tmp_path, title):
    (tmp_path / "t.csv").write_text(f"{title}\n{CLEAN}")
    table = read_table(tmp_path / "t.csv", expected=["Plt_wid"])
    assert (table.lines, table.unit("Plt_wid")) == ([3, 4], "")


def test_columns_that_are_not_read_have_no_say_in_the_decimal_mark(tmp_path):
    assert read(tmp_path, "piece_id;grade;Plt_wid;Ratio_width\nA;1.0038;2.065;1,25")[1] == [[2065, 1.25]]
    write_table(tmp_path / "t.xlsx", ["Ratio_width", "furnaces"], [(1.401, "1,2")])
    assert read_table(tmp_path / "t.xlsx").numbers(["Ratio_width"]).tolist() == [[1.401]]


def test_the_columns_that_are_read_settle_the_decimal_mark_together(tmp_path):
    (tmp_path / "t.csv").write_text("Tar_thk;Ratio_width\n20.2;1.206\n")
    table = read_table(tmp_path / "t.csv").with_numbers_in(["Tar_thk", "Ratio_width"])
    assert table.numbers(["Ratio_width"]).tolist() == [[1.206]]


@pytest.mark.parametrize(
    ("above", "below", "unit"),
    [
        ("Unit,in,-\nTag,PM.Ta,PM.Tb\n", "", "in"),
        ("Unit,in,-\n", "-----,-----,-----\n", "in"),
        ("Unit,in,-\n", ",,-\n", "in"),
        ("Unit,in,-\n", ",mm,-\n", "in, mm"),
        ("", "-,-,-\n,in,-\n", "in"),
        ("Unit,furlong,furlong\n", "", "furlong"),
        (",mils,\n", "", "mils"),
        ("Mill 2,in,week 12,crew B,shift 1\n", "", "in"),
        ("Crew,A\n", "", ""),
    ],
)
def test_every_row_that_states_a_unit_is_heeded(tmp_path, above, below, unit):
    (tmp_path / "t.csv").write_text(above + CLEAN.replace("\n", "\n" + below, 1))
    table = read_table(tmp_path / "t.csv", expected=["Plt_wid"])
    assert (table.text("piece_id"), table.unit("Plt_wid")) == (["007", "008"], unit)


def test_a_lone_unit_belongs_to_the_column_below_it(tmp_path):
    (tmp_path / "t.csv").write_text("Unit,,in\n" + CLEAN)
    table = read_table(tmp_path / "t.csv", expected=["Plt_wid"])
    assert list(map(table.unit, table.columns)) == ["", "", "in"]


def test_summaries_are_no_pieces_even_under_a_single_one(tmp_path):
    assert read(tmp_path, CLEAN.replace("008,1865.5,1.25", "Total,2065,1.179"))[0] == ["007"]
    assert read(tmp_path, CLEAN + "Min,1865.5,1.179\nMax,2065,1.25\n")[0] == ["007", "008"]


def test_one_cell_of_a_long_table_settles_the_decimal_mark(tmp_path):
    rows = ["1;2.065;1"] * 30_000
    rows[7] = "1;950;1,25"
    assert read(tmp_path, "\n".join(["piece_id;Plt_wid;Ratio_width", *rows]))[1][6:8] == [[2065, 1], [950, 1.25]]


def test_every_row_that_is_passed_over_is_named(tmp_path, caplog):
    header, first, second = CLEAN.splitlines()
    lines = ["Slabs", "week 12", header, ",mm,-", first, "# crew B", header, second, "Total,3930.5,", "Mean,1965,1.21"]
    assert read(tmp_path, "\n".join(lines))[0] == ["007", "008"]
    assert [message.split("passed over ")[1] for message in caplog.messages] == [
        "lines 1-2 (above the column names)",
        "line 4 (taken as the columns' units)",
        "line 6 (a comment)",
        "line 7 (the column names or units again)",
        "lines 9-10 (a total or mean of other rows)",
    ]


@pytest.mark.parametrize("widths", [[2065, 1865, 1900, 2200, 1600], [2000] * 5])
def test_a_piece_may_be_called_total(tmp_path, widths):
    ids = ["A1", "Total", "SUM", "mean", "A5"]
    rows = [f"{name},{width},1.25" for name, width in zip(ids, widths, strict=True)]
    assert read(tmp_path, "\n".join([CLEAN.split()[0], *rows])) == (ids, [[width, 1.25] for width in widths])


def test_too_many_cells_are_refused_before_the_memory_is_taken(tmp_path):
    content = ",".join(f"c{column}" for column in range(16_000)) + "\n1,2" * 12_600
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="12,601 rows of 16,000 columns are more than"):
            read(tmp_path, content)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_three_decimals_read_back_from_between_tabs(tmp_path):
    write_table(tmp_path / "out.tsv", ["a", "b"], [(1.125, -2.065)])
    assert read_table(tmp_path / "out.tsv").numbers(["a", "b"]).tolist() == [[1.125, -2.065]]


IDS = st.text("0019=+-@aB,;\"' é", min_size=1, max_size=8).map(lambda text: text.strip(" '")).filter(bool)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
@given(rows=st.lists(st.tuples(IDS, st.floats(-1e9, 1e9, width=32), st.integers(-9, 9)), min_size=1, max_size=5))
def test_what_is_written_reads_back(tmp_path_factory, name, rows):
    path = tmp_path_factory.getbasetemp() / name
    write_table(path, ["piece_id", "Sh", "count"], rows)
    table = read_table(path)
    assert table.text("piece_id") == [row[0] for row in rows]
    np.testing.assert_allclose(table.numbers(["Sh", "count"]), [row[1:] for row in rows], rtol=1e-14)


def test_text_cannot_become_a_formula(tmp_path):
    write_table(tmp_path / "out.csv", ["piece_id", "Sh"], [("=1+1", -2.5), ("@x", None)])
    assert (tmp_path / "out.csv").read_text().splitlines() == ["piece_id,Sh", "'=1+1,-2.5", "'@x,"]
