"""Which columns' hash decides whether a row is held out."""

import contextlib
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
_SHARE_DISTINCT_IN_AN_ID = 0.99
_FEWEST_DISTINCT_ROWS = 50
_SHARE_OF_MUCH_COPIED_ROWS = 0.05


def hashed_columns(
    names: Collection[str], roles: Roles, unhashed: Collection[str], params: Mapping[str, Any]
) -> set[str]:
    if inherited := _among(names, Lineage.among(params).split_by):
        return inherited
    telling = _telling(names, roles)
    return telling - _among(telling, unhashed) or telling


def unhashed_columns(first: Rows, roles: Roles, params: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the IDs, by which two copies of a row would fall on both sides.

    Where there are earlier weights their choice stands, or trained rows would be evaluated on.
    """
    lineage = Lineage.among(params)
    if earlier := params["spec"] or lineage.spec:
        return tuple(earlier.unhashed)
    if "text" in (params["label_kind"], roles.declared_kind(roles.label)):
        return ()  # For such a model, text that never recurs is the data.
    parsed = {name: Parsed(first.columns[name]) for name in _telling(first.columns, roles)}
    undecided = parsed.keys() - roles.declared.keys() - _among(parsed, lineage.split_by)
    ids = {name for name in undecided if _is_id(name, parsed[name], first)}
    others = {name: column.hashes for name, column in parsed.items() if name not in ids}
    return tuple(sorted(ids)) if ids and _can_be_split(row_hashes(others, len(first))) else ()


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
    if column.cells.is_bytes or len(np.unique(hashes)) < _SHARE_DISTINCT_IN_AN_ID * len(hashes):
        return False
    profile = Profile(name)
    profile.add(rows, column, np.ones(len(rows), bool))
    with contextlib.suppress(DataError):  # The inference of the spec will raise it.
        return is_id(profile, feature_kind(profile))
    return False
