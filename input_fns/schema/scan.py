"""The one pass over the files. It splits the rows, keeps them, and gathers column statistics."""

import contextlib
import dataclasses
import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from estimator_base.errors import DataError
from estimator_base.progress import Progress
from input_fns.arrays import Spool
from input_fns.column_stats import ColumnStats, ParsedColumn
from input_fns.feature_types import FEATURE_TYPES, infer_kind, observe
from input_fns.features import Spec
from input_fns.schema.options import ColumnRoles, LoadOptions, PriorSchema
from input_fns.split import MAX_DUPLICATES_TOGETHER, Hashes, Split, row_hashes
from input_fns.table import Table, coalesce

_ROW_NUMBER = r"(?i)id|uuid|index|row|row_?id|unnamed: \d+|column_1"
# Stricter than what leaves a column out of the spec, so that more rows seldom change the verdict.
_MIN_DISTINCT_SHARE_OF_AN_UNHASHED_ID = 0.99
_MIN_DISTINCT_ROWS = 50
_MAX_SHARE_OF_FREQUENT_DUPLICATES = 0.05


class Partition:
    """The rows for training, or those for evaluation, as they were read."""

    def __init__(self) -> None:
        self.tables: Spool[Table] = Spool()
        self.rows = 0
        self.columns: set[str] = set()
        # For each column of lists, its longest, and its number of cells.
        self.max_lengths: Counter[str] = Counter()
        self.cell_counts: Counter[str] = Counter()
        self.digest = hashlib.sha256()

    def add(self, table: Table, rows: NDArray[np.bool_], hashes: Hashes) -> None:
        if not rows.any():
            return
        table = table if rows.all() else table.take(rows)
        self.tables.append(table)
        self.rows += len(table)
        self.columns |= table.columns.keys()
        self.digest.update(hashes[rows].data)
        for name, column in table.columns.items():
            if column.lengths is not None:
                self.max_lengths[name] = max(self.max_lengths[name], int(column.lengths.max()))
                self.cell_counts[name] += int(column.lengths.sum())


@dataclasses.dataclass
class Scan:
    """What has been read so far. Without a split, every row is in `train`."""

    roles: ColumnRoles
    # Without it the columns' statistics are gathered, to infer one from.
    spec: Spec | None
    split: Split | None
    # What a split with no columns yet leaves out of its key.
    id_columns: set[str]
    train: Partition = dataclasses.field(default_factory=Partition)
    held_out: Partition = dataclasses.field(default_factory=Partition)
    stats: dict[str, ColumnStats] = dataclasses.field(default_factory=dict)
    _key_columns: set[str] = dataclasses.field(default_factory=set)

    @property
    def applied_split(self) -> Split | None:
        """The split with the columns that had a part in it, as a spec stores it."""
        if not (self.split and self._key_columns):
            return None
        return dataclasses.replace(self.split, columns=tuple(sorted(self._key_columns)))

    def add(self, whole: Table) -> None:
        names = whole.columns.keys() - self.roles.excluded
        if self.spec and not self.split:  # Other columns could matter only to the split.
            names &= {*self.spec.features, self.roles.label}
        table = dataclasses.replace(whole, columns={n: whole.columns[n] for n in sorted(names)})
        parsed = {name: ParsedColumn(column) for name, column in table.columns.items()}
        hashes = {name: column.hashes for name, column in parsed.items()}
        held_out = self._held_out(whole, hashes)
        contents = row_hashes(hashes, len(table))
        self.train.add(table, ~held_out, contents)
        self.held_out.add(table, held_out, contents)
        if not self.spec:
            for name, column in parsed.items():
                observe(self.stats.setdefault(name, ColumnStats(name)), table, column, ~held_out)

    def _held_out(self, table: Table, hashes: Mapping[str, Hashes]) -> NDArray[np.bool_]:
        if not (split := self.split):
            return np.zeros(len(table), bool)
        if split.columns:
            names = split.columns_among(table.columns)
        else:
            # A stored split finds its columns in any letter case, and must not find an ID.
            ids = Split(tuple(self.id_columns)).columns_among(table.columns)
            names = _default_key(table.columns, self.roles) - ids
        excluded = {n: ParsedColumn(table.columns[n]).hashes for n in names - hashes.keys()}
        key = {name: hashes[name] for name in names & hashes.keys()} | excluded
        self._key_columns |= {name for name in names if key[name].any()}
        if self.roles.key in names:
            split = dataclasses.replace(split, keeps_duplicates_together=True)
        # Duplicates are counted within each chunk as it was read, so that coalescing moves no row.
        chunks = table.split_by_source(row_hashes(key, len(table)))
        return np.concatenate([split.is_held_out(chunk) for chunk in chunks])


def scan_tables(tables: Iterable[Table], spec: Spec | None, options: LoadOptions) -> Scan:
    """Reads all the tables. They are split unless there is `--eval_data`."""
    scan, done = None, 0
    with Progress("read", unit="rows", total=None, only_if_slow=True) as progress:
        for table in coalesce(tables):
            scan = scan or _start_scan(table, spec, options)
            scan.add(table)
            progress.update(done := done + len(table))
    assert scan is not None
    return scan


def _start_scan(first: Table, spec: Spec | None, options: LoadOptions) -> Scan:
    if spec:
        roles = ColumnRoles.of_spec(spec, first.columns, options)
    else:
        roles = ColumnRoles.of_options(first.columns, first.source, options)
    if options.eval_data:
        return Scan(roles, spec, None, set())
    if split := _inherited_split(first.columns, roles, spec, options.prior):
        return Scan(roles, spec, split, set())
    ids = _id_columns(first, roles, options.label_kind)
    # A row with an ID is the same row in the next file, wherever it stands among its duplicates.
    return Scan(roles, spec, Split(keeps_duplicates_together=bool(ids or roles.key)), ids)


def _inherited_split(
    names: Collection[str], roles: ColumnRoles, spec: Spec | None, prior: PriorSchema
) -> Split | None:
    """Where there are earlier weights their split stands, or trained rows would be evaluated on."""
    earlier = spec or prior.spec
    if prior.split and prior.split.columns_among(names):
        return Split(prior.split.columns, bool(earlier and earlier.never_parts_copies))
    if not earlier:
        return None
    if not earlier.split:  # A spec that lists no columns was split, if at all, by its IDs too.
        return Split()
    has_all = len(earlier.split.columns_among(names)) >= len(earlier.split.columns)
    return earlier.split if spec or (has_all and not roles.key) else None


def _default_key(columns: Collection[str], roles: ColumnRoles) -> set[str]:
    """Returns the columns that tell one row from another."""
    names = set(columns) - roles.excluded
    # Without the label, so that a row whose label is corrected is not moved.
    key = names & {roles.key} or names - {roles.label, roles.weight}
    # Or a row number, which duplicates do not share and the next export may change.
    return {name for name in key if not re.fullmatch(_ROW_NUMBER, name)} or key


def _id_columns(first: Table, roles: ColumnRoles, label_kind: str | None) -> set[str]:
    """Returns the columns by which a row could be trained on while its duplicate is held out."""
    if "text" in (label_kind, roles.declared_kind(roles.label)):
        return set()  # For such a model, text that never recurs is the data.
    parsed = {n: ParsedColumn(first.columns[n]) for n in _default_key(first.columns, roles)}
    ids = {n for n in parsed.keys() - roles.declared.keys() if _is_id(n, parsed[n], first)}
    others = {name: column.hashes for name, column in parsed.items() if name not in ids}
    return ids if ids and _can_be_split(row_hashes(others, len(first))) else set()


def _can_be_split(hashes: Hashes) -> bool:
    """Where rows are alike by chance, as with a few categories, it takes the ID to part them."""
    _, counts = np.unique(hashes, return_counts=True)
    frequent = counts[counts > MAX_DUPLICATES_TOGETHER].sum() / len(hashes)
    return len(counts) >= _MIN_DISTINCT_ROWS and frequent <= _MAX_SHARE_OF_FREQUENT_DUPLICATES


def _is_id(name: str, parsed: ParsedColumn, table: Table) -> bool:
    hashes = parsed.hashes[parsed.hashes != 0]
    min_distinct = _MIN_DISTINCT_SHARE_OF_AN_UNHASHED_ID * len(hashes)
    if parsed.column.is_bytes or len(np.unique(hashes)) < min_distinct:
        return False
    stats = ColumnStats(name)
    observe(stats, table, parsed, np.ones(len(table), bool))
    with contextlib.suppress(DataError):  # The inference of the spec will raise it.
        return FEATURE_TYPES[infer_kind(stats)].is_identifier(stats)
    return False
