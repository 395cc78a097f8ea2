"""An exported SQL cell carries a copy of this function, and comes back as SQL only with that copy.
So it stands alone, and changing it leaves the cells of earlier exports as Python."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb


def _to_frame(rows: "duckdb.DuckDBPyRelation") -> object:
    """As `rows.df()`, but without rounding the widest integers and decimals to floats."""
    from decimal import Decimal

    import pandas

    if rows is None:
        raise ValueError("the last statement gives no rows to put in a variable")
    kinds = [kind.id for kind in rows.types]
    wide = [i for i, kind in enumerate(kinds) if kind in ("hugeint", "uhugeint", "decimal")]
    wide = [i for i in wide if kinds[i] != "decimal" or rows.types[i].children[0][1] > 15]
    casts = [f"#{i + 1}{'::VARCHAR' * (i in wide)} AS c{i}" for i in range(len(kinds))]
    frame = rows.project(", ".join(casts)).df()
    for i in wide:
        read = Decimal if kinds[i] == "decimal" else int
        exact = [read(text) if isinstance(text, str) else None for text in frame[f"c{i}"]]
        known = [value for value in exact if value is not None]
        if read is int and all(-(2**63) <= value < 2**63 for value in known):
            dtype = "int64" if len(known) == len(exact) else "Int64"
        elif read is Decimal and all(Decimal(repr(float(value))) == value for value in known):
            dtype = "float64"
        else:
            dtype = "object"
        frame[f"c{i}"] = pandas.Series(exact, dtype=dtype)
    return frame.set_axis(rows.columns, axis="columns")
