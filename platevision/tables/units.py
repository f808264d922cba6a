"""Column names, and the units that come with them."""

import re
import unicodedata
from functools import lru_cache

from platevision.core.profiles import SETTING_COLUMNS

MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1000.0, "in": 25.4, "ft": 304.8}

# Each unit's usual spelling, then its others, all in lower case.
_SPELLINGS = (
    "um \u03bcm micron microns micrometre micrometres micrometer micrometers \u5fae\u7c73",
    "mm millimetre millimetres millimeter millimeters \u6beb\u7c73 \u043c\u043c",
    "cm centimetre centimetres centimeter centimeters zentimeter \u5398\u7c73 \u0441\u043c",
    "dm decimetre decimetres decimeter decimeters",
    "m metre metres meter meters \u7c73 \u043c",
    'in inch inches zoll " \u2032\u2032',
    "ft foot feet",
    "px pixel pixels",
    "% percent pct wt%",
    "c \u00b0c degc celsius",
    "f \u00b0f degf fahrenheit",
    "t tonne tonnes",
    "s sec seconds",
    "min minutes",
    "h hr hours",
    "mpa n/mm2",
    "i iu i-unit i-units",
    "m/s mps",
)
_OTHERS = "mm2 cm2 m2 m3 nm3 l g kg lb ms k n kn mn knm pa kpa bar psi a ka v kv kw mw kwh hz rpm ppm deg \u00b0 yd km"
_THOUSANDTHS = "mil mils thou"  # not converted: some mills say mil for a millimetre
_RATES = "mm/s m/min m3/h m3/min nm3/h nm3/min l/min kg/t t/h"
_USUAL = {
    each: group.split()[0]
    for group in (*_SPELLINGS, *f"{_OTHERS} {_THOUSANDTHS} {_RATES}".split())
    for each in group.split()
}
_NO_UNIT = frozenset({"", "-", "'-", "--", "\u2013", "\u2014", "/", "1", "n/a", "none", "ratio", "mm/mm"})
_BRACKETS = re.compile(r"\s*[(\[{\uff08\u3010](.*)[)\]}\uff09\u3011]$")
_BETWEEN_REMARKS = re.compile(r"[,;()\[\]]")
_REMARK = re.compile(r"[^\W\d]+\d?([ .-]+[^\W\d]+)*\.?")  # words, and no factor such as x10
_SIZING_KEYS = frozenset(map(str.casefold, SETTING_COLUMNS["sizing"]))  # their s is not for seconds
_BEFORE_SUFFIX = re.compile(r" in |[\s_/,-]+")


def usual_spelling(unit: str) -> str:
    """One spelling for each unit, so that two can be compared; "" for none. An unknown unit is only tidied."""
    text = unicodedata.normalize("NFKC", unit).casefold().strip("()[]{}. ").removeprefix("in ")
    text = re.sub(r"[\s^]", "", text)
    return "" if text in _NO_UNIT or not text.strip("-=") else _USUAL.get(text, text)


def is_unit(text: str) -> bool:
    """Whether this is a known unit, or a product or ratio of such."""
    return all(part in _USUAL for part in re.split(r"[/*\u00b7]", usual_spelling(text).removeprefix("1/")))


def unit_in_brackets(name: str) -> str:
    """The unit in brackets at the end of a column's name, or "": `Width (hot, mm)` gives "mm"."""
    found = _BRACKETS.search(name.strip())
    return without_remarks(found[1].strip()) if found else ""


def without_remarks(text: str) -> str:
    """Take the unit from among plain words: `hot, mm` and `mm] (avg` give mm. Other text is kept."""
    parts = [part.strip() for part in _BETWEEN_REMARKS.split(text) if part.strip()]
    units = [part for part in parts if is_unit(part) or not _REMARK.fullmatch(part)]
    return units[0] if len(units) == 1 and is_unit(units[0]) else re.sub(r"[)\]]\s*[(\[]", ", ", text)


def folded(name: str) -> str:
    """A name in lower case, with one underscore for each run of spaces and underscores."""
    return re.sub(r"[\s_]+", "_", name.casefold())


def column_key(name: str) -> str:
    """A name without its letter case, its spacing and the brackets at its end."""
    return folded(_BRACKETS.sub("", name.strip()))


@lru_cache(maxsize=4096)
def split_suffix(name: str) -> tuple[str, str]:
    """The key of a name without the known unit that ends it, and that unit or "": `x / m` gives ("x", "m")."""
    name = _BRACKETS.sub("", name.strip())
    if column_key(name) in _SIZING_KEYS:
        return column_key(name), ""
    for gap in _BEFORE_SUFFIX.finditer(name):
        unit = usual_spelling(name[gap.end() :].replace("_", "/"))
        if gap.start() and unit in _USUAL:
            return column_key(name[: gap.start()]), unit
    return column_key(name), ""
