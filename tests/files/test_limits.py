import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision import InputError
from platevision.core.profiles import ThicknessProfile
from platevision.files.limits import LimitsFile, read_limits

TEXT = """L1_b: [80, 120]
L2_b: [250, 850]
Dh_b: [0, 10]
G_b: [0, 1.5]
max_slope: 0.018
max_step: {L2_b: 200, Dh_b: 3, G_b: 0.5}
"""
SPEEDS = "cylinder_speed_mm_s: 24\nrolling_speed_m_s: 1.5"
OWN = ThicknessProfile(100, 600, 6, 0.5)


def load(tmp_path, text):
    (tmp_path / "limits.yaml").write_text(text)
    return read_limits(tmp_path / "limits.yaml")["broadsiding"]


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


def test_the_slope_may_follow_from_two_speeds(tmp_path):
    limits = load(tmp_path, TEXT.replace("max_slope: 0.018", SPEEDS))
    assert limits.max_slope == 0.016 and LimitsFile.of({"broadsiding": limits}).by_pass()["broadsiding"] == limits


def test_an_addition_at_the_ends_counts_towards_the_slope(tmp_path, limits):
    at_ends, steep = load(tmp_path, TEXT + "G_b_means: added_at_ends"), ThicknessProfile(100, 400, 7, 0.5)
    assert limits.violations(steep, OWN, 2000) == []
    assert at_ends.violations(steep, OWN, 2000) == ["(Dh_b + G_b) / L2_b is steeper than 0.018"]


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("G_b: [0, 1.5]", "").replace(", G_b: 0.5", "")])
def test_an_unused_addition_needs_no_range_and_stays_the_mills_own(tmp_path, text):
    limits, own = load(tmp_path, text + "G_b_means: unused"), ThicknessProfile(100, 600, 6, 99)
    assert limits.violations(ThicknessProfile(100, 600, 7, 99), own, 2000) == []
    assert limits.violations(ThicknessProfile(100, 600, 7, 98.9), own, 2000) == ["G_b is too far from the mill's own"]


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
        ("max_slope: 0.018", "", "give either max_slope, or cylinder_speed_mm_s with rolling_speed_m_s, to limit"),
        ("max_slope: 0.018", "rolling_speed_m_s: 1", "give either max_slope"),
        ("0.018", f"0.018\n{SPEEDS}", "but not both ways"),
        ("max_slope: 0.018", SPEEDS.replace("24", "0.024"), "line 5: cylinder_speed_mm_s: .*give it in mm a second"),
        ("max_slope: 0.018", SPEEDS.replace("1.5", "90"), "line 6: rolling_speed_m_s: .*give it in metres a second"),
        ("G_b: [0, 1.5]", "", "G_b needs its range, unless G_b_means is unused"),
        (", G_b: 0.5", "", "max_step needs a G_b"),
        ("0.018", "0.018\nG_b_means: dip", "line 6: G_b_means: .*'centre_dip', 'added_at_ends' or 'unused'"),
        (TEXT, "", "expected lines of"),
        (TEXT, "a: " + "[" * 30 + "]" * 30, "nested more than"),
    ],
)
def test_a_bad_file_is_refused_by_line_and_key(tmp_path, old, new, complaint):
    with pytest.raises(InputError, match=complaint):
        load(tmp_path, TEXT.replace(old, new))


SIZING = "L1_s: [100, 100]\nL2_s: [250, 850]\nDh_s: [-6, 9]\nG_s: [0, 0]\n"
BROADSIDING = "L1_b: [100, 100]\nL2_b: [250, 850]\nDh_b: [0, 10]\nG_b: [0, 1.5]\nmax_slope: 0.018\n"
STEPS = "max_step: {L2_b: 350, Dh_b: 4, G_b: 1, L2_s: 350, Dh_s: 6, G_s: 0}\n"


def test_the_sizing_profile_has_limits_of_its_own_and_may_be_negative(tmp_path):
    (tmp_path / "limits.yaml").write_text(BROADSIDING + SIZING + STEPS)
    both, own = read_limits(tmp_path / "limits.yaml"), ThicknessProfile(100, 433, 1, 0)
    assert LimitsFile.of(both).by_pass() == both
    assert both["sizing"].violations(ThicknessProfile(100, 433, -5, 0), own, 2000) == []
    assert both["sizing"].violations(ThicknessProfile(100, 260, -5.5, 0), own, 700) == [
        "Dh_s is too far from the mill's own",
        "Dh_s / L2_s is steeper than 0.018",
        "L1_s + L2_s is more than half the slab's length",
    ]
    assert "_s" not in " ".join(LimitsFile.of({"broadsiding": both["broadsiding"]}).model_dump()["max_step"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Dh_s: [-6, 9]", "L1_s needs its range"),
        (STEPS, "L1_s needs its range"),
        (SIZING + "max_step: {L2_b: 350, Dh_b: 4, G_b: 1}", "max_step needs a L2_s"),
    ],
)
def test_sizing_limits_must_be_whole(tmp_path, text, problem):
    with pytest.raises(InputError, match=problem):
        load(tmp_path, BROADSIDING + text)
