"""The thresholds by which the gauge decides about a frame. docs/measurement.md explains the stages.

The sizes of filters and tables stand beside their code, and the times and speeds of a sequence in fusion.py.

A *cell* is a pixel of the reduced frame, about a hundredth of a plate's width. A *share* is a plain ratio.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class GaugeParameters:
    """The defaults hold for every camera that has been tried. They are not part of the configuration."""

    # The rough outline. Its levels are those after gamma, where the brightest steel is 255.
    reduced_side_cells: int = 190
    aiming_side_cells: int = 280  # finer, where the rough outline is the result
    table_below_share: float = 0.6  # of the brightest steel
    vivid_ratio: float = 3.0  # steel over table: a lit roll or steam never reaches this
    white_end_ratio: float = 2.2  # of an end face to the rest of its plate
    clipped_share: float = 0.0005  # of a channel's pixels at its top level, above which it counts as clipped
    table_level: int = 51
    dimmest_plate_level: int = 110
    plate_above_share: float = 0.7  # of the brightest level within nearby_cells
    nearby_cells: int = 17
    canny_levels: tuple[int, int] = (50, 100)
    widest_streak_cells: int = 4
    steamy_below_share: float = 0.6  # of the outlines, that is sharp
    notch_cells: int = 11  # narrower notches are closed, since scale on an edge makes most of them
    unchanged_ratio: float = 1.3  # what is no brighter than this, against the empty table, is not steel
    least_area_share: float = 0.0005  # of the frame
    least_sharp_shares: tuple[float, float] = (0.3, 0.04)  # of an outline, in a dim frame and in a vivid one
    least_solidities: tuple[float, float] = (0.78, 0.65)  # likewise: its area over its convex hull's
    filling_shares: tuple[float, float] = (0.6, 0.2)  # of the view, for a dim plate; less if it runs right through
    least_glaring_share: float = 0.1  # of a plate, in a colour frame that clips: the rest is daylight
    most_lamp_share: float = 0.02  # of a calibrated view: if nothing larger clips, the plate need not clip either
    most_plates: int = 4
    narrowest_plate_share: float = 0.35  # of the largest plate's width: anything narrower beside it is a patch of sun
    most_light_share: float = 0.08  # of the view: a larger glow may be a plate's body, so the table is not empty
    steady_light_share: float = 0.003  # of the view: a glow that changes by more is not the table's
    empty_after_s: float = 0.6  # for so long the table must look the same; steam may hide a plate for less

    # Edge candidates. A height is a share of that of the plate's usual edge.
    side_spacing_cells: float = 2.0  # between profiles on a side; on an end it is 1
    profiles_a_turn: float = 6.0  # for each radian that the rough outline turns outwards
    profile_reach_cells: float = 7.0  # each way from the rough outline
    least_squareness: float = 0.3  # the cosine of the angle between a profile and an edge's normal
    least_step_noises: float = 4.4  # a candidate's height, in standard deviations of the noise
    least_step_share: float = 0.07  # of the highest step on its profile
    most_spark_share: float = 0.2  # of the points: more that are so bright are a bright side face
    standing_share: float = 0.5  # of a step's height, which the empty table must have shown for it to be the table's
    spark_ratio: float = 1.3  # over the brightest steel: such a step counts as the lowest there can be
    least_foot_share: float = 0.25  # of the step at its top edge, for a side face's foot to be followed
    least_moved_face_px: float = 6.0  # a narrower face is left to the sub-pixel fit
    least_points: int = 12  # of any stretch of edge that is judged by itself
    least_patch_share: float = 0.2  # the height of a step that counts as that of scale or water
    faintest_patch_share: float = 0.12  # the height of a step that could be the plate's edge under them
    sure_share: float = 0.6  # scale, water or light make no higher step, unless the plate shows that they do
    sure_level_share: float = 0.7  # of the usual level inside the edge: a dimmer patch may be light on the table
    cold_rise: float = 1.06  # of the level's square root, over a cell inwards from a cold edge
    table_ratio: float = 1.3  # over the table's brighter parts: a dimmer patch is more likely table than scale
    roll_within_rad: float = 0.12  # of square to the table: a dim step there could be a roll's edge
    square_within_rad: float = 0.02  # and so many dim steps in such a line are taken for one:
    least_roll_profiles: int = 12  # an even number
    least_lit_profiles: int = 4  # in a row, where a dim patch has more light beyond it: it is that light, not scale

    # The best path. Scores and costs are on one scale.
    full_score: float = 6.0  # of a step that only bare steel can make
    doubtful_score: float = 1.8  # the most for one that scale, water or light could have made
    faint_share: float = 0.33  # the height below which such a step scores less
    inner_share: float = 0.91  # of that, for the inner of two steps on one profile
    lit_share: float = 0.6  # of its score, for a step that could be a lit roll's or guide's
    table_share: float = 0.3  # of that, if it is no brighter than the table elsewhere
    break_cost: float = 4.0  # of a kink or a jump in the path
    jump_cost: float = 2.0  # more, for each cell by which it jumps along the profiles
    junction_cost: float = 6.0  # more, for leaving an edge that runs on, and again for joining one
    smooth_link_cost: float = 1.5  # an edge runs on over a link that costs less
    turn_cost: float = 7.0  # for a turn of one radian between neighbours
    outward_turn_cost: float = 14.0  # the same, into a hollow: a plate has corners, but few sharp hollows
    sideways_px: float = 1.0  # a link that misses a smooth arc by this, plus sideways_share of its length, costs 1
    sideways_share: float = 0.12
    widest_link_profiles: float = 2.5  # candidates that lie further apart have a gap between them
    least_corner_rad: float = 0.4  # a link that turns less is an arc

    # The sub-pixel fit.
    points_a_profile: float = 2.3
    noisy_above_px: float = 0.11  # a point with more error is fitted again, on a wider profile
    least_edge_noises: float = 7.5  # an edge's height, in standard deviations of the noise and misfit
    faintest_edge_share: float = 0.05  # of the usual edge's height
    most_extra_blur_share: float = 0.7  # an edge that is so much softer than the rest is steam or scale
    most_fall_heights: float = 2.5  # across a point's whole profile: with more, its step is the lesser part of a slope
    least_bias_errors: float = 3.0  # standard errors: so much of a point's bias may be noise, and is not undone
    least_error_px: float = 0.04
    clear_error_px: float = 0.5  # a point with more is doubtful
    candidate_error_px: float = 0.7
    side_face_prior: float = 0.025  # the share of an edge's energy that a side face must explain, to be believed
    least_face_blurs: float = 1.3  # a narrower face does not show how bright it is
    unknown_foot_share: float = 0.3  # the standard deviation of its share of the edge then
    least_dark_face_px: float = 1.5  # a narrower face is lost in the blur
    most_dark_face_pattern: float = 0.5  # the share of the table's pattern that may show where a dark face stands
    least_pattern_gain: float = 0.25  # by which a bright face shows more of it than blur alone would on a dark one
    least_inner_step_errors: float = 3.0  # standard errors of the slight step at a bright face's top edge
    least_outer_step_errors: float = 5.0  # likewise at a dark face's foot, where the table has steps of its own
    # Of the noise on steel to that on the table, which gamma and clipping lower. Shot noise raises it on bright steel.
    least_linear_noise_ratios: tuple[float, float] = (0.8, 1.05)  # below and above bright_above_share
    bright_above_share: float = 0.75  # of the full scale
    compression_error_blurs: float = 0.25  # by how much they then may have moved an edge
    white_share: float = 0.92  # of the level at which the camera clips, which its flat-field correction makes uneven
    most_shared_error_px: float = 1.0
    most_overexposure: float = 6.0  # times the level at which the camera clips

    # The sides. A slope is in mm along the plate for each mm across it.
    steepest_side_deg: float = 25.0  # so skews of up to about 20 degrees are measured
    least_width_px: float = 150.0
    least_side_share: float = 0.15  # of the width: how much of both sides must show
    least_whole_side_share: float = 0.5  # likewise, of a dim or a second body that lies wholly in view
    least_straight_side_share: float = 0.35  # likewise, behind the dead straight end of a second body
    deepest_neck_share: float = 0.05  # of the width: anything further in belongs to the end
    longest_neck_mm: float = 2000.0  # or the plate's width, if that is less: the body's width is taken within this
    steepest_taper: float = 0.003  # mm of width for each mm of length: anything steeper is a neck or a barrel
    usual_taper_mm: float = 1.5  # by which a taper changes the width, over the stretch that it is taken from
    most_taper_mm: float = 3.0  # by which the width may still be changing where the sides leave the view
    wobble_points: int = 5  # so many points in a row share one eddy of hot air
    uneven_necks: float = 0.3  # of their depth: by how much the two sides' necks usually differ
    most_uneven_necks: float = 0.35  # of the change in width: how far the centre line may move with it
    least_bow_errors: float = 6.0  # standard errors: a slighter bow of the centre line may be shimmer
    most_skew_error_rad: float = 0.003

    # The lanes.
    steepest_end: float = 3.0  # a slope: anything steeper is a side that necks
    steepest_neck: float = 25.0  # anything steeper cannot be placed on a lane
    neck_fit_mm: float = 25.0  # a side is fitted while it lies about this close to the outer lane that it crosses
    least_comeback_errors: float = 6.0  # by which a side may come back inside the outer lane that it has crossed
    least_lane_corner_rad: float = 0.65  # between the chords on either side of two points
    least_spike_px: float = 1.5
    deepest_sliver_px: float = 9.0  # a deeper dent may be a notch
    waviness_nodes: float = 0.002  # a typical third difference of an end's edge, in node spacings
    most_smoothing_errors: float = 2.5  # of a node's own error: how far smoothing may move it
    corner_error_share: float = 0.8  # of a node's own error: the least that smoothing leaves of it on an outer lane
    drift_share: float = 0.15  # of the distance: the error of carrying an edge on from a neighbour

    # The verdict.
    most_bridged_lanes: int = 25
    widest_bridge_lanes: int = 11  # out of any twenty in a row
    widest_overhang_lanes: float = 2.5  # at a corner, where a bridge has only one foot
    widest_dark_bridge_lanes: float = 2.5  # and half as many unless the edge bends evenly across
    even_within_rad: float = 0.33
    least_doubtful_lanes: float = 1.5  # near a kink or a notch, for it to count in full
    sharpest_doubtful_kink_rad: float = 0.6  # from one lane to the next
    least_outvoting_frames: int = 4  # light stays behind as the plate moves on, so in as many it makes no kink or bump
    sharpest_doubtful_junction_rad: float = 0.35  # a kink outwards, as where a patch of light meets the end
    sharpest_flares_rad: tuple[float, float] = (0.6, 0.22)  # over two lanes, near a sure corner and a doubtful one
    deepest_doubtful_hollow_lanes: float = 0.8  # below the chord over six lanes
    highest_bumps_mm: tuple[float, float] = (8.0, 4.5)  # above that chord: on a sure edge, and on a doubtful one
    bump_within_lanes: int = 12  # of a hollow as deep, on both sides
    steepest_jump: float = 2.5  # a slope, beyond that of the steepest end or of the side there
    past_the_corner_mm: float = 60.0  # how far beside or beyond a corner an edge may still be the plate's
    doubtful_flare_mm: float = 20.0  # likewise, beside a doubtful corner
    side_behind_mm: float = 180.0  # a side must show within this behind a corner
    corner_reach_mm: float = 250.0  # along the plate, either way: where an edge counts as beside a corner
    least_guide_share: float = 0.07  # of the brightest steel: the step at a side that could be a lit guide's
    least_steel_share: float = 0.65  # likewise: a brighter strip beside the plate is steel
    least_cut_off_lanes: float = 2.5  # a straight stretch so wide, square to the table, may be the edge of a beam
    least_cut_off_kink_lanes: float = 1.5  # its width, times the slope at which the edge leaves it
    least_cooling_share: float = 0.03  # by which real edges are dimmer than the steel a few cells further in
    dead_straight_px: float = 0.3  # an end that usually lies this close to a straight line was not rolled
    wobble_share: float = 0.9  # of the sides' wobble: what smoothing leaves of it on the end
    most_shear_uncertainty_mm: float = 2.8  # two standard errors of the shear line, which moves every lane
    most_uncertainty_mm: float = 4.6  # or most_uncertainty_px, whichever is more
    most_uncertainty_px: float = 1.0
    most_width_uncertainty_mm: float = 3.4  # likewise
    most_width_uncertainty_px: float = 0.75


PARAMETERS = GaugeParameters()
