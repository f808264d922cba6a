import csv
from dataclasses import astuple, replace

import numpy as np
import pytest

from platevision import InputError
from platevision.core.contours import irregular_area_mm2
from platevision.simulator.rolling import RollingMill
from platevision.tables.mappings import piece_from
from platevision.tables.pieces import contour_columns, in_rolling_order, read_pieces, width_columns, write_pieces
from platevision.tables.rows import write_table

ORDER = ["Grade", "Temp_c", "Route", "Broad_thk"]
PIECES = [replace(piece, time_s=None, trim_mm=None) for piece in RollingMill().history(4, np.random.default_rng(0))]


def columns_of(path, pieces):
    write_pieces(path, pieces)
    with path.open(newline="") as file:
        return {name: list(cells) for name, *cells in zip(*csv.reader(file), strict=True)}


def read_changed(tmp_path, changes, stage="finished", units=None):
    """`changes` gives a column its new name and a factor for its values."""
    columns = columns_of(tmp_path / "t.csv", PIECES)
    header = [changes.get(name, [name])[0] for name in columns]
    cells = [
        [float(cell) * changes[name][1] for cell in columns[name]] if name in changes else columns[name]
        for name in columns
    ]
    units_row = [[units.get(name, "") for name in columns]] if units else []
    write_table(tmp_path / "t.csv", header, [*units_row, *zip(*cells, strict=True)])
    return read_pieces(tmp_path / "t.csv", stage)


def numbers(pieces):
    return [
        np.r_[astuple(each.slab), astuple(each.broadsiding), each.finished.head_mm, each.finished.tail_mm]
        for each in pieces
    ]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_time_trim_and_calibration_read_back(tmp_path, name):
    record = {"time_s": 1_800_000_000.25, "trim_mm": 60.0, "calibration": "0012e5+ab34", "calibration_replaced": True}
    write_pieces(tmp_path / name, iter([PIECES[0], replace(PIECES[1], **record)]))
    for stage in ("slab", "finished"):
        plain, recorded = read_pieces(tmp_path / name, stage)
        assert {field: getattr(recorded, field) for field in record} == record
        assert [getattr(plain, field) for field in record] == [None, None, "", False]


def test_route_thickness_and_trim_read_alike_from_tables_and_mappings(tmp_path):
    columns = columns_of(
        tmp_path / "t.csv", [replace(PIECES[0], stated_route="cross", broadsiding_thickness_mm=150.5), *PIECES[1:]]
    )
    assert (columns["Route"][:2], columns["Broad_thk"][:2]) == (["cross", ""], ["150.5", ""])
    columns |= {
        "Route": ["Cross", "STRAIGHT", "unknown", ""],
        "Broad_thk": [150.5, 0, -1, ""],
        "trim_mm": [0, 40, "", 25],
    }

    def read_both_ways():
        rows = list(zip(*columns.values(), strict=True))
        write_table(tmp_path / "t.csv", list(columns), rows)
        yield lambda: read_pieces(tmp_path / "t.csv", "slab")
        yield lambda: [piece_from(dict(zip(columns, row, strict=True))) for row in rows]

    for read in read_both_ways():
        found = [(each.stated_route, each.broadsiding_thickness_mm, each.trim_mm) for each in read()]
        assert found == [("cross", 150.5, 0), ("straight", None, 40), (None, None, None), (None, None, 25)]
    columns["Route"][1] = "long"
    for read in read_both_ways():
        with pytest.raises(InputError, match="Route: is 'long'; write broadsided, straight, cross or nothing"):
            read()


def test_new_columns_come_last_and_areas_use_the_pieces_own_trim(tmp_path):
    piece = replace(PIECES[0], time_s=1.8e9, trim_mm=150.0)
    plain, recorded = columns_of(tmp_path / "t.csv", PIECES[:1]), columns_of(tmp_path / "t.csv", [piece])
    record, widths = ["time", "trim_mm", "calibration", "calibration_replaced"], width_columns("mid_") + width_columns()
    assert list(recorded) == [*list(plain)[:-4], *record, *ORDER, *widths]
    assert recorded["time"] == ["2027-01-15T08:00:00+00:00"]
    for columns, trim_mm in ((plain, 25), (recorded, 150)):
        area_mm2 = irregular_area_mm2(piece.finished.head_mm, piece.slab.plate_width_mm, trim_mm)
        assert float(columns["Sh"][0]) == pytest.approx(area_mm2, abs=1)


def test_pieces_are_read_in_the_files_order_and_sorted_on_request(tmp_path):
    write_pieces(tmp_path / "t.csv", [replace(piece, time_s=1.8e9 + row) for row, piece in enumerate(PIECES)][::-1])
    pieces, ids = read_pieces(tmp_path / "t.csv", "roughed"), [piece.piece_id for piece in PIECES]
    assert [piece.piece_id for piece in pieces] == ids[::-1]
    assert [piece.piece_id for piece in in_rolling_order(pieces)] == ids


@pytest.mark.parametrize(
    ("changes", "units"),
    [
        ({"Plt_thk": ("Plt_thk_cm", 0.1), "Plt_len": ("Plt len / m", 0.001), "L2_b": ("L2_b, cm", 0.1)}, None),
        ({"Plt_wid": ("Plt_wid (Metres)", 0.001), "Dh_b": ("Dh_b [\u00b5m]", 1000), "G_b": ("G_b in mm", 1)}, None),
        ({"Tar_thk": ('Tar_thk (")', 1 / 25.4), "Plt_len": ("Plt_len\uff08\u7c73\uff09", 0.001)}, None),
        ({"Dh_b": ("Dh_b (hot, mm)", 1), "G_b": ("G_b [mm] (avg)", 1), "L1_b": ("L1_b (set) [cm]", 0.1)}, None),
        ({"Plt_len": ("Plt_len", 0.001)}, {"Plt_len": "m", "Plt_thk": "mm", "Ratio_width": "-"}),
        ({name: (f"{name}_cm", 0.1) for name in contour_columns()}, None),
    ],
)
def test_lengths_in_a_known_unit_are_converted(tmp_path, changes, units):
    np.testing.assert_allclose(
        numbers(read_changed(tmp_path, changes, "roughed", units)), numbers(read_changed(tmp_path, {}))
    )


@pytest.mark.parametrize(
    ("changes", "units", "complaint"),
    [
        ({"Plt_thk": ("Plt_thk (0.1 mm)", 10)}, None, "Plt_thk is in '0.1mm'"),
        ({"Dh_b": ("Dh_b (actual)", 1)}, None, "Dh_b is in 'actual'.*take any remark out"),
        ({"Dh_b": ("Dh_b (mm, x10)", 10)}, None, "Dh_b is in 'mm,x10'"),
        ({"Plt_thk": ("Plt_thk_kg", 1)}, None, "Plt_thk is in 'kg'"),
        ({"Ratio_width": ("Ratio_width (%)", 100)}, None, "give it in plain numbers"),
        ({"Plt_len": ("Plt_len (m)", 1)}, None, "Plt_len is in m, by its heading"),
        ({"Plt_thk": ("Plt_thk (cm)", 1)}, {"Plt_thk": "mm"}, "Plt_thk is in 'cm,mm'"),
        ({"Plt_thk": ("Plt_thk_cm", 1)}, {"Plt_thk": "mm"}, "is named as cm, but marked as mm"),
        ({}, {"Plt_thk": "mm", "tail_57": "thou"}, "tail_57 is in 'thou'"),
        ({"mid_head_50": ("mid_head_50 (cm)", 0.1)}, None, "give the unit of every contour column"),
        ({"head_1": ("head_1_furlong", 1)}, None, "head_1_furlong does not end in a known unit"),
    ],
)
def test_any_other_unit_is_refused(tmp_path, changes, units, complaint):
    with pytest.raises(InputError, match=complaint):
        read_changed(tmp_path, changes, "roughed", units)


def test_a_trim_in_metres_is_refused(tmp_path):
    write_pieces(tmp_path / "t.csv", [replace(PIECES[0], trim_mm=0.025)])
    with pytest.raises(InputError, match="line 2, column trim_mm: must be 0, or 1 to 500 mm"):
        read_pieces(tmp_path / "t.csv", "finished")


def steel_in(path, stage="slab"):
    return [(piece.grade, piece.temperature_c) for piece in read_pieces(path, stage)]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_grade_and_temperature_read_back(tmp_path, name):
    steel = [("", None), ("1.0038", 1180.5), ("007", None), ("S355 J2+N", 1205.0)]
    write_pieces(tmp_path / name, [replace(PIECES[0], grade=grade, temperature_c=c) for grade, c in steel])
    assert steel_in(tmp_path / name) == steel_in(tmp_path / name, "finished") == steel


def test_a_grade_that_only_late_pieces_have_is_written(tmp_path):
    early = replace(PIECES[0], intermediate=None, finished=None, grade="", temperature_c=None, time_s=1.8e9)
    write_pieces(tmp_path / "t.csv", iter([early] * 1100 + [replace(early, grade="X70")]))
    assert ",X70," in (tmp_path / "t.csv").read_text().splitlines()[-1]


def saved_with(tmp_path, header, *rows):
    slab = "220;1900;2800;20;1,25;8,8;100;420;4,2;0,4"
    lines = [f"piece_id;Plt_thk;Plt_wid;Plt_len;Tar_thk;Ratio_width;Ratio_length;L1_b;L2_b;Dh_b;G_b{header}"]
    lines += [f"P{number};{slab}{row}" for number, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
    return tmp_path / "t.csv"


@pytest.mark.parametrize("header", [";Grade;Temp_c", ";GRADE;temp_C", ";grade;Temp_c (°C)", "; Grade ;Temp C [deg C]"])
def test_grade_and_temperature_are_read_as_people_save_them(tmp_path, header):
    path = saved_with(tmp_path, header, "; S355 ;1180,5", ";;", ";#N/A;n/a", ";X70;0", ";X70;25", ";X70;1200")
    assert steel_in(path) == [("S355", 1180.5), ("", None), ("", None), ("X70", None), ("X70", None), ("X70", 1200)]


def test_another_temperature_is_not_taken_for_the_furnaces(tmp_path):
    assert steel_in(saved_with(tmp_path, ";Temp (C);Temp_f", ";850;1560")) == [("", None)]


@pytest.mark.parametrize(
    ("header", "cell", "complaint"),
    [
        (";Temp_c", ";2150", "line 2, column Temp_c: is 2150, but a slab leaves the furnace at 700 to 1400"),
        (";Temp_c (K)", ";1390", "is named as c, but marked as k"),
        (";Temp_c", ";hot", "line 2, column Temp_c"),
    ],
)
def test_a_temperature_that_is_not_in_celsius_is_refused(tmp_path, header, cell, complaint):
    with pytest.raises(InputError, match=complaint):
        steel_in(saved_with(tmp_path, header, cell, cell))


SIZED = RollingMill(has_sizing=True).history(4, np.random.default_rng(0))


def test_sizing_settings_and_widths_are_read_alike_from_a_table_and_a_mapping(tmp_path):
    columns = columns_of(tmp_path / "t.csv", SIZED)
    columns["Dh_s"][1], columns["mid_width_50"][2], columns["width_101"][3] = "n/a", "", "0"
    rows = list(zip(*columns.values(), strict=True))
    write_table(tmp_path / "t.csv", [name.upper() for name in columns], rows)
    for pieces in (
        read_pieces(tmp_path / "t.csv", "finished"),
        [piece_from(dict(zip(columns, row, strict=True))) for row in rows],
    ):
        assert pieces[0].profiles == SIZED[0].profiles and "sizing" not in pieces[1].profiles
        assert pieces[0].widths_mm == pytest.approx(SIZED[0].widths_mm, abs=0.01)
        assert [piece.views("sizing") for piece in pieces[1:]] == [(True, True), (False, True), (True, False)]


def test_widths_are_converted_from_a_stated_unit_and_refused_in_an_unstated_one(tmp_path):
    columns = columns_of(tmp_path / "t.csv", SIZED)
    columns |= {name: [float(cell) / 1000 for cell in columns[name]] for name in width_columns()}

    def read(unit, **options):
        header = [name + unit * name.startswith("width_") for name in columns]
        write_table(tmp_path / "t.csv", header, zip(*columns.values(), strict=True))
        return read_pieces(tmp_path / "t.csv", "finished", **options)[0]

    assert read(" [m]").widths_mm == pytest.approx(SIZED[0].widths_mm, abs=0.01)
    with pytest.raises(InputError, match=r"the widths in width_\* are about 0.001 times"):
        read("")
    del columns["G_s"]
    with pytest.raises(InputError, match="G_s"):
        read(" [m]")
    assert read("", with_sides=False).profiles.keys() == {"broadsiding"}


@pytest.mark.parametrize(("name", "factor"), [("Dh_s_cm", 0.1), ("dh s (mm)", 1), ("Dh_s / m", 0.001)])
def test_the_s_of_a_sizing_setting_is_no_unit(tmp_path, name, factor):
    columns = columns_of(tmp_path / "t.csv", SIZED)
    columns[name] = [float(cell) * factor for cell in columns.pop("Dh_s")]
    write_table(tmp_path / "t.csv", list(columns), zip(*columns.values(), strict=True))
    assert [each.profiles for each in read_pieces(tmp_path / "t.csv", "slab")] == [each.profiles for each in SIZED]
