"""Simulated heats of a 250 t basic oxygen converter, from an oxygen balance whose constants are partly invented."""

from datetime import datetime, timedelta

import numpy as np

from platevision.tables.rows import Cell

# Oxygen that burns a kilogram of each element; carbon leaves as nine parts CO to one of CO2.
M3_PER_KG = {"carbon": 1.03, "silicon": 0.80, "manganese": 0.20, "phosphorus": 0.90, "iron": 0.22}
ORE_M3_PER_T = 190.0
SCATTER_M3 = 220.0


def simulate_heats(count: int, rng: np.random.Generator) -> dict[str, list[Cell]]:
    """Simulate `count` heats. Returns a table's columns by name, with a row for each heat, oldest first.

    The shop runs a low-scrap and a high-scrap practice.
    """
    high_scrap = rng.random(count) < 0.7
    scrap_t = np.where(high_scrap, rng.normal(48, 6, count), rng.normal(22, 4, count))
    hot_metal_t = 275 - scrap_t + rng.normal(0, 7, count)
    hot_metal_c = rng.normal(1345, 30, count)
    carbon, silicon = rng.normal(4.4, 0.17, count), rng.lognormal(np.log(0.42), 0.3, count)
    manganese, phosphorus = rng.normal(0.3, 0.05, count), rng.normal(0.11, 0.015, count)
    aim_carbon, aim_c = rng.choice([0.03, 0.04, 0.06, 0.1, 0.15], count), rng.normal(1655, 14, count).round()
    lime_t = hot_metal_t * silicon * 0.07 + rng.normal(3, 0.6, count)
    lance_m = rng.normal(1.8, 0.12, count)

    # Spare heat is cooled with ore, which brings oxygen. Missing heat is made by burning iron, which takes more.
    spare_heat = (hot_metal_c - 1345 - (aim_c - 1655)) / 30 + (silicon - 0.42) * 7 - (scrap_t - 42) / 7
    ore_t = np.maximum(1.3 * spare_heat + rng.normal(0, 0.5, count), 0)
    burnt_percent = {
        "carbon": carbon - aim_carbon,
        "silicon": silicon,
        "manganese": 0.65 * manganese,
        "phosphorus": 0.88 * phosphorus,
        "iron": 1.0 + 0.05 / aim_carbon + 0.7 * np.maximum(-spare_heat, 0),
    }
    needed_m3 = sum(M3_PER_KG[element] * 10 * hot_metal_t * percent for element, percent in burnt_percent.items())
    efficiency = np.where(high_scrap, 0.92 - 0.22 * (lance_m - 1.8), 0.96 - 0.6 * (lance_m - 1.8) ** 2)
    numbers = {
        "hot_metal_t": hot_metal_t,
        "hot_metal_temperature_c": hot_metal_c,
        "carbon_percent": carbon,
        "silicon_percent": silicon,
        "manganese_percent": manganese,
        "phosphorus_percent": phosphorus,
        "scrap_t": scrap_t,
        "lime_t": lime_t,
        "ore_t": ore_t,
        "lance_height_m": lance_m,
        "aim_carbon_percent": aim_carbon,
        "aim_temperature_c": aim_c,
        "oxygen_m3": ((needed_m3 - ORE_M3_PER_T * ore_t) / efficiency + rng.normal(0, SCATTER_M3, count)).round(),
    }
    labels: dict[str, list[Cell]] = {
        "heat_id": [f"H{heat + 1:06d}" for heat in range(count)],
        "blown_at": [str(datetime(2025, 1, 6) + timedelta(minutes=42 * heat)) for heat in range(count)],
        "simulated": [1] * count,
    }
    return labels | {name: values.round(3).tolist() for name, values in numbers.items()}
