"""Parquet files. A struct's fields become columns named `outer.inner`."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from input_fns.column import Column
from input_fns.readers.base import ReadOptions, clean_names, explaining_read_errors, open_input
from input_fns.table import Table, rows_per_chunk


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Table]:
    with explaining_read_errors(path), open_input(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=2**20, page_checksum_verification=True)
        # pandas stores a nameless index as a column.
        stored = [name for name in parquet.schema_arrow.names if not name.startswith("__index_")]
        groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
        bytes_per_row = sum(g.total_byte_size for g in groups) // max(1, parquet.metadata.num_rows)
        done, size = 0, rows_per_chunk(max(len(stored), bytes_per_row // 8))
        for batch in parquet.iter_batches(size, columns=stored):
            table = pa.table(batch)
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            names = clean_names(table.column_names, path)
            named = zip(names, table.columns, strict=True)
            columns = {name: Column.of(cells, f"{path}, column {name!r},") for name, cells in named}
            yield Table(columns, str(path), "row", range(done + 1, done + len(table) + 1))
            done += len(table)
