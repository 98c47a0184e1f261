"""A list of records that can become a DataFrame."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from node_runtime.wire import from_json
from sky_jupyter.errors import Unsupported

if TYPE_CHECKING:
    import pandas

R = TypeVar("R")

# By annotation, so that a column's type does not depend on which rows there are.
_DTYPES = {
    "int": "int64",
    "int | None": "Int64",
    "float": "float64",
    "float | None": "float64",
    "bool": "bool",
}


def is_time(field_name: str) -> bool:
    return field_name == "at" or field_name.endswith(("_at", "_deadline", "_since"))


class Listing(list[R]):
    """A plain list in every way, with `to_dataframe()`."""

    def __init__(self, kind: type[R], records: Iterable[R] = ()) -> None:
        super().__init__(records)
        #: The class of its records.
        self.kind = kind

    def to_dataframe(self) -> pandas.DataFrame:
        """Return a row for each record and a column for each field, with times in UTC.

        Raises `Unsupported` if pandas is not installed.
        """
        try:
            import pandas
        except ImportError:
            raise Unsupported(
                "to_dataframe() needs pandas, which is not installed.",
                fix="Install it with `pip install pandas`, or in a notebook `%pip install pandas`.",
            ) from None
        columns: dict[str, Any] = {}
        for field in dataclasses.fields(self.kind):  # type: ignore[arg-type]
            values = [_plain(getattr(record, field.name)) for record in self]
            column = pandas.Series(values, dtype=_DTYPES.get(str(field.type), "object"))
            if is_time(field.name):
                column = pandas.to_datetime(column, unit="s", utc=True).dt.as_unit("us")
            columns[field.name] = column
        return pandas.DataFrame(columns)


def read_listing(kind: type[R], found: Iterable[Any]) -> Listing[R]:
    """From the broker's JSON."""
    return Listing(kind, (from_json(kind, each) for each in found))


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value
