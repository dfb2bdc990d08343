"""Reads a sparse matrix with SciPy, whole: Matrix Market, or what `scipy.sparse.save_npz` writes."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse as sp

from hoped.files.headers import columns_of
from hoped.files.rows import Rows, Table
from hoped.files.text import FileFaultError, TextBlock
from hoped.settings import Settings

_BATCH_ROWS = 2**18
_BANNER = re.compile(rb"((?:[ \t]*(?:%.*)?\n)*?)[ \t]*%%?MatrixMarket([ \t]+matrix\s.*\n)", re.IGNORECASE)
_MISREAD = re.compile(rb"^[^%\n]*[,dD]", re.MULTILINE)
_NAMES = ("row", "column", "value")


def matrix_market_table(first: TextBlock, later: Iterator[TextBlock], settings: Settings) -> Table | None:
    """None unless the comments at the top hold the format's banner."""
    if not (top := _BANNER.match(first.data)):
        return None
    # SciPy wants the banner first. It would read 2 for 2,5, for Fortran's 2D+01, and for 2.5 among integers.
    banner = b"%%MatrixMarket" + top[2].lower().replace(b"integer", b"real") + b"%\n" * top[1].count(b"\n")
    with tempfile.NamedTemporaryFile() as file:
        for block in chain([TextBlock(1, banner + first.data[top.end() :])], later):
            if any(sign in block.data for sign in b",dD") and (found := _MISREAD.search(block.data)):
                line = block.first_line + block.data.count(b"\n", 0, found.start())
                reason = "Matrix Market has spaces between numbers, decimal points, and E before an exponent"
                raise FileFaultError(f"line {line}", reason)
            file.write(block.data)
        file.flush()
        try:
            *_, entries, _, _, symmetry = scipy.io.mminfo(file.name)
            if entries > 2 * file.tell():  # SciPy would first make room for them all
                raise ValueError(f"the size line gives {entries:,} entries, but the file is too short for them")
            matrix = sp.coo_array(scipy.io.mmread(file.name, spmatrix=False))
        except (ValueError, OverflowError) as error:
            raise FileFaultError("as Matrix Market", str(error)) from None
    kinds = settings.kinds
    if symmetry in ("symmetric", "hermitian") and settings.undirected and (not kinds or kinds.source == kinds.target):
        matrix = sp.tril(matrix)  # SciPy has added the other direction, and so will the graph
    return _table(f"a {symmetry} Matrix Market matrix", matrix, 1, settings)


def npz_table(file: BinaryIO, settings: Settings) -> Table:
    try:
        stored: Any = sp.load_npz(file)
        if stored.format in ("csr", "csc", "bsr"):
            stored.check_format()
        matrix = sp.coo_array(stored)
    except (ValueError, KeyError, TypeError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise FileFaultError("as .npz", f"it is not what scipy.sparse.save_npz writes ({error})") from None
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return _table("a SciPy matrix", matrix, 0, settings)


def _table(name: str, matrix: Any, first_id: int, settings: Settings) -> Table:
    """The ids are the numbers of the rows and the columns, as the format counts them."""
    try:
        if matrix.ndim != 2 or matrix.dtype.kind == "c":
            raise ValueError("a graph's matrix has two dimensions and real values")
        chosen = settings.model_copy(update={"columns": settings.columns or "source,target,weight"})
        column_of = columns_of(_NAMES, len(_NAMES), chosen)
    except ValueError as error:
        raise FileFaultError(f"as {name}", str(error)) from None

    def rows() -> Iterator[Rows]:
        for start in range(0, matrix.nnz, _BATCH_ROWS):
            run = slice(start, start + _BATCH_ROWS)
            ids = [side[run].astype(np.int64) + first_id for side in matrix.coords]
            values = [*ids, matrix.data[run].astype(np.float64)]
            columns = {part: pa.array(values[column]) for part, column in column_of.items()}
            yield Rows(columns, start + 1 + np.arange(len(ids[0])))

    kinds = "row,column" if matrix.shape[0] != matrix.shape[1] else None
    return Table(name, _NAMES, column_of, rows(), "entry", matrix.nnz, kinds)
