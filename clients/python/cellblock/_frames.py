"""Reads a result that came as an Arrow stream. A kernel wrote it, so nothing in it is trusted."""

from typing import TYPE_CHECKING

from .errors import Error

if TYPE_CHECKING:
    import pandas
    import pyarrow

# Before this, a stream could make its reader unpickle.
OLDEST_PYARROW = (14, 0, 1)


def require(*, with_pandas: bool) -> None:
    """Fails before anything is run or fetched."""
    try:
        import pyarrow

        if with_pandas:
            import pandas  # noqa: F401
    except ImportError as error:
        raise ImportError(f"this needs {error.name}: pip install {error.name}") from error
    if tuple(int(part) for part in pyarrow.__version__.split(".")[:3]) < OLDEST_PYARROW:
        raise ImportError("this needs pyarrow 14.0.1 or later")


def to_arrow(stream: bytes) -> "pyarrow.Table":
    import pyarrow.ipc

    try:
        table = pyarrow.ipc.open_stream(stream).read_all()
        table.validate(full=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise Error(f"the kernel's table is not valid Arrow: {error}") from error
    return table


def to_pandas(table: "pyarrow.Table") -> "pandas.DataFrame":
    import pandas
    import pyarrow

    if table.schema.pandas_metadata:
        return table.to_pandas()

    def exact(kind: "pyarrow.DataType") -> object:
        return pandas.api.types.pandas_dtype(
            str(kind).replace("uint", "UInt").replace("int", "Int")
        )

    # Left to itself, Arrow makes floats of integers that have gaps, and so rounds the large ones.
    frame = table.rename_columns([str(i) for i in range(table.num_columns)]).to_pandas()
    for i, column in enumerate(table.columns):
        if pyarrow.types.is_integer(column.type) and column.null_count:
            frame[str(i)] = column.to_pandas(types_mapper=exact)
    return frame.set_axis(table.column_names, axis="columns")
