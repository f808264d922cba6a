"""Simulated coils from a seven-stand hot strip mill: 45 process variables and a nine-channel flatness gauge.

Flatness follows the change of relative crown in the last stands, as on a real mill, but the constants are invented.
"""

from datetime import datetime, timedelta

import numpy as np
from numpy.polynomial.legendre import legvander

from platevision.core.arrays import Array
from platevision.tables.rows import Cell

CHANNELS = 9
GAUGE_NOISE_I = 0.5
FLOW_STRESS_MPA = {"Q235": 150.0, "Q355": 172.0, "SUS430": 160.0}
DRAFT_SHARES = np.array([0.25, 0.21, 0.17, 0.135, 0.105, 0.08, 0.05])  # of the whole strain, F1 to F7
ROLL_RADIUS_MM = np.array([400, 400, 400, 350, 330, 330, 330])
MILL_MODULUS_MN_PER_MM = 6.0


def simulate_coils(count: int, rng: np.random.Generator) -> dict[str, list[Cell]]:
    """Simulate `count` coils. Returns a table's columns by name, with a row for each coil, oldest first."""
    grades = rng.choice(list(FLOW_STRESS_MPA), count)
    process = _roll(np.array([FLOW_STRESS_MPA[grade] for grade in grades]), rng)
    channels = _modes(process, rng) @ legvander(np.linspace(-1, 1, CHANNELS), 4)[:, 1:].T
    channels += rng.normal(0, GAUGE_NOISE_I, channels.shape)

    columns: dict[str, list[Cell]] = {
        "coil_id": [f"C{coil + 1:06d}" for coil in range(count)],
        "rolled_at": [str(datetime(2025, 1, 6) + timedelta(seconds=150 * coil)) for coil in range(count)],
        "grade": grades.tolist(),
        "simulated": [1] * count,
    }
    for name, values in process.items():
        by_stand = {f"F{stand + 1}_{name}": column for stand, column in enumerate(values.T)} if values.ndim > 1 else {}
        columns |= {key: column.round(3).tolist() for key, column in (by_stand or {name: values}).items()}
    return columns | {f"flat_{index + 1}": channel.round(2).tolist() for index, channel in enumerate(channels.T)}


def _roll(flow_stress_mpa: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Draw the process variables, by name, each of shape (coils,) or (coils, stands)."""
    count = len(flow_stress_mpa)
    exit_mm = np.exp(rng.uniform(np.log(1.8), np.log(8.0), count))
    bar_mm = 30 + 1.5 * exit_mm + rng.normal(0, 1.0, count)
    width_mm = rng.uniform(900, 1400, count).round(-1)
    shares = DRAFT_SHARES * rng.normal(1, 0.05, (count, 7))
    strain = np.log(bar_mm / exit_mm)[:, None] * shares / shares.sum(axis=1, keepdims=True)
    out_mm = bar_mm[:, None] * np.exp(-strain.cumsum(axis=1))
    in_mm = out_mm * np.exp(strain)
    exit_speed_m_s = 16 / np.sqrt(exit_mm) * rng.normal(1, 0.05, count)
    entry_c = rng.normal(1020, 16, count)
    exit_c = entry_c - 175 + 6 * exit_mm + 2 * exit_speed_m_s + rng.normal(0, 6, count)
    tension_mpa = np.linspace(6, 18, 6) * rng.normal(1, 0.12, (count, 6))

    stress_mpa = flow_stress_mpa[:, None] * np.exp((1020 - np.linspace(entry_c, exit_c, 7).T) / 420) * strain**0.12
    stress_mpa -= np.pad(tension_mpa, ((0, 0), (1, 0))) / 2
    contact_mm = np.sqrt(ROLL_RADIUS_MM * (in_mm - out_mm))
    friction_hill = 0.8 + 0.4 * contact_mm / (in_mm + out_mm)
    force_mn = stress_mpa * friction_hill * contact_mm * width_mm[:, None] / 1e6 * rng.normal(1, 0.015, (count, 7))
    return {
        "speed_m_s": (exit_speed_m_s * exit_mm)[:, None] / out_mm * rng.normal(1, 0.004, (count, 7)),
        "tension_mpa": tension_mpa,
        "entry_thickness_mm": in_mm,
        "force_mn": force_mn,
        "gap_mm": out_mm - (force_mn - 10) / MILL_MODULUS_MN_PER_MM + rng.normal(0, 0.02, (count, 7)),
        "bending_kn": 300 + 25 * force_mn + rng.normal(0, 70, (count, 7)),
        "entry_temperature_c": entry_c,
        "exit_temperature_c": exit_c,
        "exit_thickness_mm": exit_mm,
        "exit_width_mm": width_mm,
    }


def _modes(process: dict[str, Array], rng: np.random.Generator) -> Array:
    """Work out c1..c4 in I-units, (coils, 4), long fibres positive, with scatter from unlogged wear and wedge."""
    force, bending = process["force_mn"], process["bending_kn"]
    width, exit_mm = process["exit_width_mm"] / 1150, process["exit_thickness_mm"]
    out_mm = np.column_stack([process["entry_thickness_mm"][:, 1:], exit_mm])
    relative_crown = (5 * force - 0.1 * (bending - 300) * width[:, None] ** 2) / out_mm
    mismatch = relative_crown[:, 6] - 0.55 * relative_crown[:, 5] - 0.15 * relative_crown[:, 4]
    thin = np.sqrt(3.5 / exit_mm)  # thick strip spreads sideways instead of buckling
    slack = 18 / process["tension_mpa"][:, 5]
    cooling = (process["entry_temperature_c"] - process["exit_temperature_c"] - 135) / 10
    c1 = 0.7 * (force[:, 6] + force[:, 5] - 8) * slack + 2.5 * cooling * (width - 0.8)
    c2 = 14 * np.tanh(mismatch / 8) * slack
    c3 = 0.25 * c1 * width + 6 * (slack - 1) * thin
    c4 = -(bending[:, 6] - 400) / 45 * width**3 * thin + 0.15 * c2 + 0.6 * cooling
    return np.asarray(np.column_stack([c1, c2, c3, c4]) + rng.normal(0, (0.4, 0.5, 0.2, 0.3), (len(width), 4)))
