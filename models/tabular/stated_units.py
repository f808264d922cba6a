"""Reading a model's numeric inputs from a table, in the units that it was trained on."""

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.tabular.columns import listed, required_numbers
from platevision.models.tabular.details import TableDetails
from platevision.tables.quantities import conversion, converted
from platevision.tables.reading import Table
from platevision.tables.units import split_suffix, unit_in_brackets, usual_spelling, without_remarks

NO_TRAINED_UNIT = "with no unit for it; if the values are as in training, take the unit off"


def read_inputs(table: Table, details: TableDetails) -> tuple[Array, dict[str, list[str]]]:
    """Read the numbers, (rows, numbers), converted to the units of training, and the other inputs' text by name."""
    found = {name: _column_for(table, name, details) for name in details.inputs}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(f"{table.path}: lacks columns that the model needs: {listed(missing)}")
    columns = {name: column for name, column in found.items() if column}
    texts = {name: table.text(columns.pop(name)) for name in details.categories}
    factors = [_unit_factor(table, name, column, details) for name, column in columns.items()]
    return converted(required_numbers(table, list(columns.values())), factors), texts


def _recorded_unit(name: str, details: TableDetails) -> str:
    return usual_spelling(without_remarks(details.units.get(name, "")))


def _trained_unit(name: str, details: TableDetails) -> str:
    """An input's unit as the training table stated it, or else its name's suffix. A final `in` may mean 'entry'."""
    suffix = split_suffix(name)[1]
    return _recorded_unit(name, details) or ("" if suffix == "in" else suffix)


def _given_unit(table: Table, column: str) -> str:
    return usual_spelling(table.unit(column)) or split_suffix(column)[1]


def _column_for(table: Table, name: str, details: TableDetails) -> str | None:
    """The column of that name, or else the one that differs from it only in stating another unit."""
    if name in table:
        return table.columns[table.index(name)]
    has_unit = name not in details.categories and _trained_unit(name, details)
    alike = table.columns_by_stem.get(split_suffix(name)[0], []) if has_unit else []
    stated = [column for column in alike if column not in details.inputs and _given_unit(table, column)]
    return stated[0] if len(stated) == 1 else None


def _unit_factor(table: Table, name: str, column: str, details: TableDetails) -> float:
    trained = _trained_unit(name, details)
    given = usual_spelling(table.unit(column)) if name in table else _given_unit(table, column)
    if (factor := conversion(given, trained)) is None:
        # A bundle without sizes recorded only some of the units that its training table stated.
        may_be_as_trained = _recorded_unit(name, details) in ("", usual_spelling(unit_in_brackets(column)))
        if details.sizes is None and name in table and may_be_as_trained:
            return 1.0
        raise InputError(
            f"{table.path}, column {column}: is in {table.unit(column) or given}, but the model was trained "
            + (f"on {details.units.get(name, trained)}" if trained else NO_TRAINED_UNIT)
        )
    return factor
