import errno
import re
import resource
import zipfile

import pytest
import xlsxwriter

from platevision import InputError
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table
from tests.tables.workbooks import save_workbook

HEADER = ["piece_id", "Plt_thk", "Plt_wid"]
TODAY, ROLLED = [HEADER, ["A1", 200, 2.065]], [HEADER, ["R1", 230, 1900], ["R2", 230, 1900]]
NOTES = [["Notes", "", "", ""], *[["a", "b", "c", "d"]] * 9]


def test_the_only_sheet_that_fits_is_read_and_named(tmp_path, caplog):
    book = save_workbook(tmp_path / "b.xlsx", {"Notes": NOTES, "Empty": [], "Today": [[], [], *TODAY]})
    table = read_table(book, expected=HEADER)
    assert (table.text("piece_id"), table.numbers(["Plt_wid"]).tolist(), table.lines) == (["A1"], [[2.065]], [4])
    assert "read the sheet 'Today'" in caplog.text


@pytest.mark.parametrize("today", [TODAY, TODAY[:1], [["piece_id", "Plt_thk", "width"], TODAY[1]]])
@pytest.mark.parametrize("expected", [HEADER, ["Plt_*"]])
def test_where_several_sheets_fit_one_must_be_named(tmp_path, today, expected):
    book = save_workbook(tmp_path / "b.xlsx", {"Today": today, "Notes": NOTES, "Rolled": ROLLED})
    with pytest.raises(InputError, match=r"name one with --recent-sheet: 'Today', 'Rolled'$"):
        read_table(book, expected=expected, sheet_option="--recent-sheet")
    assert read_table(book, expected=expected, sheet="rolled").text("piece_id") == ["R1", "R2"]


def test_a_sheet_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no sheet 'May'; its sheets are 'Today'"):
        read_table(save_workbook(tmp_path / "b.xlsx", {"Today": TODAY}), sheet="May")
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="is not a workbook"):
        read_table(tmp_path / "t.csv", sheet="May")


def with_far_cell(path, row, column, value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, cells in enumerate(TODAY):
            sheet.write_row(index, 0, cells)
        sheet.write(row, column, value, book.add_format({"bold": True}))
    return path


def test_a_stray_cell_is_refused_whether_or_not_the_sheet_declares_its_size(tmp_path):
    declared = with_far_cell(tmp_path / "a.xlsx", 999_999, 89, "x")
    with zipfile.ZipFile(declared) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(rb"<dimension [^>]*>", b"", source.read(name)))
    for book in (declared, tmp_path / "b.xlsx"):
        with pytest.raises(InputError, match="reaches to row 1,000,000 and column 90"):
            read_table(book)


def test_a_far_cell_with_only_a_format_does_no_harm(tmp_path):
    assert read_table(with_far_cell(tmp_path / "a.xlsx", 999_999, 89, None)).text("piece_id") == ["A1"]


def test_a_workbook_too_large_for_the_memory_gets_a_message(platevision, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1200 << 20,) * 2)

    book = with_far_cell(tmp_path / "a.xlsx", 999_999, 48, "x")
    describe = "flatness", "describe", book, "--channels", "Plt_*", "-o", tmp_path / "out.csv"
    assert "free memory" in platevision(*describe, exit_code=2, preexec_fn=limit_memory).stderr


def test_a_workbook_with_a_damaged_directory_is_named(tmp_path):
    content = bytearray(save_workbook(tmp_path / "b.xlsx", {"Today": TODAY}).read_bytes())
    content[content.rindex(b"PK\1\2") + 6] = 255  # the version of zip that the entry needs
    (tmp_path / "b.xlsx").write_bytes(content)
    with pytest.raises(InputError, match=r"b\.xlsx: is not a readable workbook"):
        read_table(tmp_path / "b.xlsx")


def test_more_rows_than_a_sheet_holds_are_refused_and_not_cut_off(tmp_path):
    with pytest.raises(InputError, match=r"long\.xlsx: a sheet holds only 1,048,576 rows"):
        write_table(tmp_path / "long.xlsx", ["a"], [()] * 2**20)
    assert not list(tmp_path.iterdir())


def test_a_workbook_that_the_disk_does_not_take_is_named(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "write", full_disk)
    with pytest.raises(InputError, match=r"b\.xlsx: .*No space left"):
        write_table(tmp_path / "b.xlsx", ["a"], [(1,)])
