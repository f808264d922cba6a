"""The allowances as a table for slab designers, with a row for each product family."""

from dataclasses import astuple, fields
from pathlib import Path

from platevision.edge.results.allowances import Allowance, Allowances, FamilyAllowances
from platevision.tables.rows import Cell, write_table

HEADER = (
    *("family", "grade", "thickness_from_mm", "thickness_under_mm", "width_from_mm", "width_under_mm", "route"),
    *("verdict", "remark", "rolled", "measured", "least_plates", "missed"),
    *(f"length_{each.name}_percent" for each in fields(Allowance)),
    *(f"width_{each.name}_mm" for each in fields(Allowance)),
    *("lighter_percent", "tonnes_a_year", "risk", "simulated"),
)


def write_allowances(path: Path, advice: Allowances) -> None:
    """Write CSV, TSV or a workbook, by the name's ending. Excel needs the byte order mark to read UTF-8."""
    rows = ([*_cells(family), advice.risk, int(advice.simulated)] for family in advice.families)
    write_table(path, HEADER, rows, "utf-8-sig")


def _cells(family: FamilyAllowances) -> list[Cell]:
    grade, thickness, width = family.product
    return [
        *(family.name, grade, *thickness, *width, family.route),
        *(family.verdict, family.statement, family.rolled, family.measured, family.least_plates, family.missed),
        *astuple(family.length_percent),
        *astuple(family.width_mm),
        *(family.lighter_percent, family.tonnes_a_year),
    ]
