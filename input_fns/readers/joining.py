"""Joins the chunks of small files, since every later step has a fixed cost for each chunk."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from input_fns.readers.cells import Cells
from input_fns.readers.rows import Rows, rows_a_chunk

_MOST_BYTES = 2**23


def join_small(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """Keeps the rows in order. Only chunks with the same columns, of the same types, are joined."""
    waiting: list[Rows] = []
    fullness = 0.0
    for rows in chunks:
        share = _share_of_a_chunk(rows)
        if waiting and (fullness + share > 1 or _form(rows) != _form(waiting[0])):
            yield _joined(waiting)
            waiting, fullness = [], 0.0
        waiting.append(rows)
        fullness += share
    if waiting:
        yield _joined(waiting)


def _share_of_a_chunk(rows: Rows) -> float:
    columns = rows.columns.values()
    if any(cells.is_bytes for cells in columns):
        return np.inf  # Images grow many times over when they are decoded.
    cell_count = sum(len(cells.values if cells.codes is None else cells.codes) for cells in columns)
    size = sum(cells.values.nbytes for cells in columns)
    return max(len(rows) / rows_a_chunk(cell_count // max(1, len(rows))), size / _MOST_BYTES)


def _form(rows: Rows) -> object:
    columns = {
        name: (c.values.type, c.lengths is None, c.shape, c.is_declared_category, c.problem)
        for name, c in rows.columns.items()
    }
    return columns, rows.unit, rows.is_sparse, rows.keeps_types


def _joined(chunks: Sequence[Rows]) -> Rows:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    return dataclasses.replace(
        first,
        columns={
            name: _joined_cells([rows.columns[name] for rows in chunks]) for name in first.columns
        },
        positions=np.concatenate([np.asarray(rows.positions) for rows in chunks]),
        joined_from=[(rows.source, len(rows)) for rows in chunks],
    )


def _joined_cells(pieces: Sequence[Cells]) -> Cells:
    first = pieces[0]
    values, codes, lengths = pa.concat_arrays([cells.values for cells in pieces]), None, None
    if first.is_text:
        encoded = values.dictionary_encode()
        ends = np.cumsum([len(cells.values) for cells in pieces])
        new_codes = np.split(encoded.indices.to_numpy(), ends[:-1])
        values = encoded.dictionary
        codes = np.concatenate(list(map(Cells.spread, pieces, new_codes)))
    if first.lengths is not None:
        lengths = np.concatenate([cells.lengths for cells in pieces])
    return dataclasses.replace(first, values=values, codes=codes, lengths=lengths)
