import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre

from platevision.core.errors import InputError
from platevision.models.flatness.channels import find_channels
from platevision.models.tabular.legendre import FlatnessGauge
from tests.sisters.tables import rows_of, saved


def gauge(channels, **options):
    return FlatnessGauge(positions=np.linspace(-1, 1, channels).tolist(), **options)


def profile(coefficients, channels=9):
    return sum(c * eval_legendre(mode + 1, np.linspace(-1, 1, channels)) for mode, c in enumerate(coefficients))


def test_each_pure_mode_comes_back_exactly_at_nine_channels():
    channels = np.array([profile(mode) for mode in np.eye(4)])
    described = gauge(9).describe(channels)
    np.testing.assert_allclose(described[:, :4], np.eye(4), atol=1e-14)
    np.testing.assert_allclose(described[:, 4], np.sqrt(((channels.T - channels.mean(axis=1)) ** 2).sum(axis=0) / 8))


@given(st.lists(st.floats(-100, 100), min_size=5, max_size=5), st.integers(5, 80))
def test_any_mix_comes_back_whatever_the_offset_and_the_channels(numbers, count):
    offset, *coefficients = numbers
    channels = profile(coefficients, count)[None] + offset
    found = gauge(count).describe(channels)[:, :4]
    np.testing.assert_allclose(found[0], coefficients, atol=1e-10)
    np.testing.assert_allclose(gauge(count).profiles(found), channels - channels.mean(), atol=1e-10)


@pytest.mark.parametrize(
    ("channels", "defect"),
    [
        ([9, 3, 0, 0, 0, 0, 0, 3, 9], "edge wave"),
        ([0, 1, 4, 7, 9, 7, 4, 1, 0], "centre buckle"),
        ([9, 6, 3, 1, 0, 0, 0, 0, 0], "one-sided wave, first-channel side"),
        ([0, 0, 0, 0, 0, 1, 3, 6, 9], "one-sided wave, last-channel side"),
        ([0, 7, 8, 3, 1, 3, 8, 7, 0], "quarter buckle"),
        ([0, 7, 9, 7, 4, 2, 1, 2, 6], "one-sided quarter buckle, first-channel side"),
        ([5.2, 5, 5, 5, 5, 5, 5, 5, 5.2], "flat"),
    ],
)
def test_defects_are_named_after_where_the_fibres_are_long(channels, defect):
    for sign, positive in ((1, "long"), (-1, "tight")):
        reader = gauge(9, positive=positive)
        assert reader.defects(reader.describe(sign * np.array([channels], float))[:, :4]) == [defect]


def test_dead_channels_are_bridged_and_a_narrow_strip_has_its_own_edges():
    coefficients = [1, -2, 0.5, 3]
    rows = np.tile(profile(coefficients, 11), (3, 1))
    rows[0, [0, 4]] = np.nan
    rows[1] = np.pad(profile(coefficients, 7), 2, constant_values=np.nan)
    rows[2, 4:] = np.nan
    described = gauge(11).describe(rows)
    np.testing.assert_allclose(described[:2, :4], [coefficients] * 2, atol=1e-12)
    assert np.isnan(described[2]).all()


def test_channels_are_placed_by_their_numbers(tmp_path):
    names = sorted(f"Flat {number} (I)" for number in range(1, 12) if number != 3)
    table = saved(tmp_path / "t.csv", {name: [1.0] for name in [*names, "flatness_mean"]})
    channels = find_channels(table, "flat_*")
    assert list(channels)[-2:] == ["Flat 10 (I)", "Flat 11 (I)"]
    np.testing.assert_allclose(list(channels.values())[:3], [-1, -0.8, -0.4])
    with pytest.raises(InputError, match="also flatness_mean"):
        find_channels(table, "flat*")


def test_describe_gives_a_row_for_each_row(platevision, tmp_path):
    columns = {"coil": ["007", "008", "009"], "os": [2, 0, "Bad"], "mid": [-1, 3, None], "ds": [2, 0, 1]}
    saved(tmp_path / "t.csv", columns)
    platevision("flatness", "describe", tmp_path / "t.csv", "--channels", "os,mid,ds", "-o", tmp_path / "out.csv")
    rows = rows_of(tmp_path / "out.csv")
    assert [(row["coil"], row["c2"], row["c4"], row["defect"]) for row in rows] == [
        ("007", "2.0", "", "edge wave"),
        ("008", "-2.0", "", "centre buckle"),
        ("009", "", "", ""),
    ]
    assert rows[2]["note"] == "too few channels; no reading from os, mid"
