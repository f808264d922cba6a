"""A PLC's strings and arrays have fixed lengths. Telegrams and OPC UA take the padding off in the same way."""

from collections.abc import Iterable


def unpadded(text: bytes) -> str:
    """UTF-8 text up to its first zero byte, without spaces at the end. Raises ValueError if it is not UTF-8."""
    return text.partition(b"\0")[0].rstrip(b" ").decode()


def used_slots(slots: Iterable[tuple[bytes, float]]) -> dict[str, float]:
    """Numbers by name, without the slots whose name is empty. Raises ValueError for a name that is given twice."""
    named = [(name, number) for padded, number in slots if (name := unpadded(padded))]
    if len(dict(named)) < len(named):
        raise ValueError("a name is given twice")
    return dict(named)
