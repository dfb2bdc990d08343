"""Reads Parquet, a batch at a time and only the columns that are needed."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hoped.files.headers import columns_of
from hoped.files.rows import PartColumns, Rows, Table
from hoped.files.text import FileFaultError
from hoped.settings import Settings

_BATCH_ROWS = 2**18


def parquet_table(file: BinaryIO, settings: Settings) -> Table:
    # Spark's INT96 timestamps would wrap around as nanoseconds.
    parquet = pq.ParquetFile(
        file, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit="us"
    )
    names = [name for name in _flat(parquet.schema_arrow.empty_table()).column_names if not name.startswith("__index_")]
    try:
        column_of = columns_of(names, len(names), settings)
    except ValueError as error:
        raise FileFaultError("schema", str(error)) from None
    return Table("Parquet", names, column_of, _rows(parquet, names, column_of), "row", parquet.metadata.num_rows)


def _rows(parquet: pq.ParquetFile, names: Sequence[str], column_of: PartColumns) -> Iterator[Rows]:
    done = 0
    for batch in parquet.iter_batches(_BATCH_ROWS, columns=sorted({names[index] for index in column_of.values()})):
        table = _flat(pa.table(batch))
        columns = {part: table[names[index]].combine_chunks() for part, index in column_of.items()}
        columns = {part: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for part, c in columns.items()}
        yield Rows(columns, done + 1 + np.arange(len(batch)))
        done += len(batch)


def _flat(table: pa.Table) -> pa.Table:
    """Nested columns under dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
