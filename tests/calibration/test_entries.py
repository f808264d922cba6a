"""What is typed on the page: how it is read, saved and merged."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from platevision import InputError
from platevision.calibration.picker.lengths import length_text, typed_mm
from platevision.calibration.picker.points import Point, merged
from platevision.calibration.picker.points_file import read_points, write_points

lengths = st.decimals(-(10**9), 10**9, places=3).map(float)


@pytest.mark.parametrize(
    ("text", "length_mm"),
    [
        ("-1535.7 mm", -1535.7),
        ("1,5298 m", 1529.8),
        ("1.530m", 1530),
        ("1,530 M", 1530),
        ("1 500", 1500),
        ("\u2212 1'500,5", -1500.5),
        ("\u20131.500,5", -1500.5),
        ("+1,500.5", 1500.5),
        (",5", 0.5),
        ("12.", 12),
        ('10"', 254),
    ],
)
def test_a_length_is_read_as_people_type_it(text, length_mm):
    assert typed_mm(text) == length_mm


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,250", "could be 1.25 or 1250"),
        ("1.250 mm", "could be 1.25 or 1250"),
        ("15 00", "not a number"),
        ("--5", "not a number"),
        ("1m50", "not a number"),
        ("nan", "not a number"),
        ("1500-", "unit of length"),
        ("15 px", "unit of length"),
        ("1e999", "too large"),
    ],
)
def test_an_unclear_length_is_refused_with_the_reason(text, cause):
    with pytest.raises(InputError, match=cause):
        typed_mm(text)


@given(lengths)
def test_a_length_is_shown_so_that_it_reads_back(length_mm):
    assert typed_mm(length_text(length_mm)) == length_mm


@settings(max_examples=20)
@given(st.text("aü=' ,;\"#1", max_size=5), lengths, st.sampled_from(["points.csv", "points.tsv"]))
def test_saved_rows_are_known_again_when_they_are_read(tmp_path_factory, name, length_mm, file_name):
    points = [Point(name=name, u=1.125, v=2, x_mm=f"{length_mm:.4f} mm"), Point(y_mm="1 m", others={"note": "Süd"})]
    write_points(path := tmp_path_factory.getbasetemp() / file_name, points)
    assert [point.digest for point in read_points(path, "cp1252")] == [point.digest for point in points]


def test_a_merge_keeps_the_changes_of_both_sides():
    def listed(text):
        return [Point(name=each[0], x_mm=each[1]) for each in text.split()]

    base = [point.digest for point in listed("A0 B0 C0 D0 E0")]
    points = merged(listed("A1 B0 C1 E0 F1"), listed("A0 B2 C2 D0 G2"), base)
    assert points == listed("A1 B2 C2 C1 G2 F1")
