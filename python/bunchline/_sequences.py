"""What packing sequences takes and reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real


@dataclass(frozen=True)
class Packing:
    """What `Dataset.pack_sequences` did.

    Of the `documents`, the `empty` ones are in no row, and the `split` ones were longer than a row. The `rows` hold
    all the `tokens`, and `padding` places that have none.
    """

    documents: int
    empty: int
    split: int
    tokens: int
    rows: int
    padding: int

    @property
    def padding_share(self) -> float:
        """The share of the packed rows that is padding, from 0 to 1."""
        return self.padding / max(self.tokens + self.padding, 1)


def paddings(column: str, value: float | Mapping[str, float] | None) -> list[tuple[str, float]]:
    """Each column that has a padding value of its own, with that value."""
    given: Mapping[str, object] = {} if value is None else value if isinstance(value, Mapping) else {column: value}
    pairs = []
    for name, number in given.items():
        if not isinstance(number, Real):
            raise TypeError(f"value takes a number, or a dict from columns to numbers, not {number!r}")
        if abs(float(number)) >= 2**53 and not isinstance(number, float):
            raise ValueError(f"column {name!r}: a whole padding value must be within 2**53 of 0, and {number} is not")
        pairs.append((name, float(number)))
    return pairs
