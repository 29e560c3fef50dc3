"""Which columns' hash decides whether a row is held out."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from estimator_base.errors import DataError
from input_fns.columns.hashing import COPIES_KEPT_TOGETHER, Hashes, row_hashes
from input_fns.columns.kinds import feature_kind, is_id
from input_fns.columns.profile import Parsed, Profile
from input_fns.columns.roles import Roles
from input_fns.lineage import Lineage
from input_fns.readers.rows import Rows

_ROW_NUMBER = r"(?i)id|uuid|index|row|row_?id|unnamed: \d+|column_1"
# Stricter than what leaves a column out of the spec, so that more rows seldom change the verdict.
_SHARE_DISTINCT_IF_UNHASHED = 0.99
_FEWEST_DISTINCT_ROWS = 50
_SHARE_OF_MUCH_COPIED_ROWS = 0.05


@dataclasses.dataclass(frozen=True)
class Split:
    # The columns of an earlier split. Without any, all that tell rows apart but for the IDs.
    inherited: Collection[str] = ()
    ids: Collection[str] = ()
    never_parts_copies: bool = False

    def columns_among(self, names: Collection[str], roles: Roles) -> set[str]:
        if self.inherited:
            return _among(names, self.inherited)
        return _telling(names, roles) - _among(names, self.ids)


def choose_split(first: Rows, roles: Roles, params: Mapping[str, Any]) -> Split:
    """Where there are earlier weights their split stands, or trained rows would be evaluated on."""
    lineage, names = Lineage.among(params), first.columns
    earlier = params["spec"] or lineage.spec
    never_parts = bool(earlier and earlier.never_parts_copies)
    if _among(names, lineage.split_by):
        return Split(lineage.split_by, never_parts_copies=never_parts)
    if earlier:
        if not earlier.split_by:  # Before specs listed the columns, the IDs were hashed too.
            return Split()
        has_all = len(_among(names, earlier.split_by)) >= len(earlier.split_by)
        if params["spec"] or (has_all and not roles.key):
            return Split(earlier.split_by, never_parts_copies=never_parts)
    ids = _ids(first, roles, params["label_kind"])
    # A row with an ID is the same row in the next file, wherever it stands among its copies.
    return Split(ids=ids, never_parts_copies=bool(ids or roles.key))


def _ids(first: Rows, roles: Roles, label_kind: str | None) -> set[str]:
    """Returns the columns by which two copies of a row would fall on both sides."""
    if "text" in (label_kind, roles.declared_kind(roles.label)):
        return set()  # For such a model, text that never recurs is the data.
    parsed = {name: Parsed(first.columns[name]) for name in _telling(first.columns, roles)}
    ids = {n for n in parsed.keys() - roles.declared.keys() if _is_id(n, parsed[n], first)}
    others = {name: column.hashes for name, column in parsed.items() if name not in ids}
    return ids if ids and _can_be_split(row_hashes(others, len(first))) else set()


def _telling(columns: Collection[str], roles: Roles) -> set[str]:
    """Returns the columns that tell one row from another."""
    names = set(columns) - roles.excluded
    # Without the label, so that a row whose label is corrected stays on its side.
    telling = names & {roles.key} or names - {roles.label, roles.weight}
    # Or a row number, which copies of a row do not share and the next export may change.
    return {name for name in telling if not re.fullmatch(_ROW_NUMBER, name)} or telling


def _among(names: Collection[str], wanted: Collection[str]) -> set[str]:
    folded = {name.casefold() for name in wanted}
    return {name for name in names if name.casefold() in folded}


def _can_be_split(hashes: Hashes) -> bool:
    """Where rows are alike by chance, as with a few categories, it takes the ID to part them."""
    _, copies = np.unique(hashes, return_counts=True)
    much_copied = copies[copies > COPIES_KEPT_TOGETHER].sum() / len(hashes)
    return len(copies) >= _FEWEST_DISTINCT_ROWS and much_copied <= _SHARE_OF_MUCH_COPIED_ROWS


def _is_id(name: str, column: Parsed, rows: Rows) -> bool:
    hashes = column.hashes[column.hashes != 0]
    if column.cells.is_bytes or len(np.unique(hashes)) < _SHARE_DISTINCT_IF_UNHASHED * len(hashes):
        return False
    profile = Profile(name)
    profile.add(rows, column, np.ones(len(rows), bool))
    with contextlib.suppress(DataError):  # The inference of the spec will raise it.
        return is_id(profile, feature_kind(profile))
    return False
