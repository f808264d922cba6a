import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision import InputError
from platevision.core.profiles import ThicknessProfile
from platevision.files.limits import read_limits

TEXT = """L1_b: [80, 120]
L2_b: [250, 850]
Dh_b: [0, 10]
G_b: [0, 1.5]
max_slope: 0.018
max_step: {L2_b: 200, Dh_b: 3, G_b: 0.5}
"""
OWN = ThicknessProfile(100, 600, 6, 0.5)


def load(tmp_path, text):
    (tmp_path / "limits.yaml").write_text(text)
    return read_limits(tmp_path / "limits.yaml")


@pytest.fixture(scope="module")
def limits(tmp_path_factory):
    return load(tmp_path_factory.mktemp("limits"), TEXT)


def about(low, high):
    return st.integers(low * 10, high * 10).map(lambda tenths: tenths / 10) | st.sampled_from([math.nan, math.inf])


@given(
    st.builds(ThicknessProfile, st.sampled_from([100, 110]), about(350, 900), about(2, 11), about(0, 1)),
    about(1200, 2000),
)
def test_settings_pass_exactly_when_every_rule_holds(limits, settings, width_mm):
    holds = (
        settings.plateau_mm == 100
        and 400 <= settings.ramp_mm <= 800
        and 3 <= settings.height_mm <= min(9, 0.018 * settings.ramp_mm + 1e-9)
        and settings.addition_mm <= 1
        and 100 + settings.ramp_mm <= width_mm / 2
    )
    assert (limits.violations(settings, OWN, width_mm) == []) == holds
    assert limits.allows(settings.as_array(), OWN.as_array(), width_mm) == holds


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[0, 10]", "[10, 0]", "line 3: Dh_b: give the lowest value first"),
        ("[0, 1.5]", "[0, 1,5]", "line 4: G_b"),
        ("[250, 850]", "[0250, 850]", "line 2: 0250 is ambiguous"),
        ("0.018", "1:55", "line 5: 1:55 is ambiguous"),
        ("0.018", "!!bool steep", "not valid YAML"),
        ("0.018", "yes", "line 5: max_slope: must be a number"),
        ("[0, 10]", "[no, 10]", "line 3: Dh_b.0: must be a number"),
        ("Dh_b: 3", "Dh_b: true", "line 6: max_step.Dh_b: must be a number"),
        ("0.018", ".nan", "line 5: max_slope"),
        ("max_slope", "max_slop", "line 5: max_slop: is not a known key"),
        ("G_b: [0, 1.5]", "Dh_b: [0, 99]", "line 4: Dh_b is given twice"),
        ("[250, 850]", "[250, 850", "line 3: not valid YAML"),
        (TEXT, "", "expected lines of"),
        (TEXT, "a: " + "[" * 30 + "]" * 30, "nested more than"),
    ],
)
def test_a_bad_file_is_refused_by_line_and_key(tmp_path, old, new, complaint):
    with pytest.raises(InputError, match=complaint):
        load(tmp_path, TEXT.replace(old, new))
