"""Moving between Arrow and NumPy without losing track of null rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column = pa.Array | pa.ChunkedArray


def mask(condition: Column) -> np.ndarray:
    """An Arrow condition as NumPy booleans. Null counts as false."""
    return np.array(pc.fill_null(condition, False), dtype=bool)


def positions(wanted: Column, among: Column) -> np.ndarray:
    """Where each wanted value first stands among the others, or -1. Null is never found."""
    found = pc.index_in(wanted, among, skip_nulls=True)
    return np.array(pc.fill_null(found, -1), dtype=np.int64)


def joined(first: Column, second: Column) -> pa.Array:
    added = _whole(second).cast(first.type)
    return pa.concat_arrays([_whole(first), added]) if len(first) else added


def scatter(column: Column, rows: np.ndarray, values: Column) -> pa.Array:
    """The column with new values at these rows."""
    order = np.arange(len(column))
    if np.array_equal(rows, order):  # Spares two copies of what may be a gigabyte.
        return _whole(values).cast(column.type)
    order[rows] = len(column) + np.arange(len(rows))
    return joined(column, values).take(order)


def differs(old: Column, new: Column) -> np.ndarray:
    """Which rows changed. Null equals null, and NaN equals NaN."""
    if _whole(old).equals(_whole(new)):
        return np.zeros(len(old), dtype=bool)
    if pa.types.is_nested(old.type) or pa.types.is_floating(old.type):
        pairs = zip(old.to_pylist(), new.to_pylist(), strict=True)
        return np.array([a != b and repr(a) != repr(b) for a, b in pairs], dtype=bool)
    return mask(pc.not_equal(old, new)) | mask(pc.xor(pc.is_null(old), pc.is_null(new)))


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_fixed_size_list(kind) and pa.types.is_float32(kind.value_type)


def vector_width(kind: pa.DataType) -> int | None:
    """The width of a vector, or of a struct's part named `vector`, which heads read for it."""
    if pa.types.is_struct(kind) and "vector" in kind.names:
        kind = kind.field("vector").type
    return kind.list_size if is_vector(kind) else None


def to_vectors(matrix: np.ndarray) -> pa.Array:
    flat = np.ascontiguousarray(matrix, dtype=np.float32).reshape(-1)
    return pa.FixedSizeListArray.from_arrays(pa.array(flat), matrix.shape[1])


def to_matrix(vectors: Column) -> np.ndarray:
    """One row for each vector, of NaN where it is null."""
    if pa.types.is_struct(vectors.type):
        vectors = pc.struct_field(vectors, "vector")
    vectors = _whole(vectors)
    flat = vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, vectors.type.list_size)
    if not vectors.null_count:
        return flat
    matrix = np.full((len(vectors), flat.shape[1]), np.nan, dtype=np.float32)
    matrix[mask(vectors.is_valid())] = flat
    return matrix


def lengths(matrix: np.ndarray) -> np.ndarray:
    """Of each row, and never zero, so that it can be divided by."""
    return np.sqrt(np.vecdot(matrix, matrix)).clip(1e-30)


def unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / lengths(matrix)[:, None]


def _whole(column: Column) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
