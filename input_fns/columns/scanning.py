"""The one pass over the files: it splits the rows, keeps them, and profiles those for training."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.progress import Progress
from input_fns.columns.hashing import is_held_out, row_hashes
from input_fns.columns.profile import Parsed, Profile
from input_fns.columns.roles import Roles
from input_fns.columns.splitting import Split, choose_split
from input_fns.readers.joining import join_small
from input_fns.readers.rows import Rows
from input_fns.spool import Spool


class Side:
    """The rows for training, or those for evaluation, as they were read."""

    def __init__(self) -> None:
        self.chunks: Spool[Rows] = Spool()
        self.rows = 0
        self.columns: set[str] = set()
        # For each column of lists, its longest, and its number of cells.
        self.longest: Counter[str] = Counter()
        self.cells: Counter[str] = Counter()
        self.digest = hashlib.sha256()

    def add(self, rows: Rows, chosen: NDArray[np.bool_], hashes: NDArray[np.uint64]) -> None:
        if not chosen.any():
            return
        rows = rows if chosen.all() else rows.take(chosen)
        self.chunks.append(rows)
        self.rows += len(rows)
        self.columns |= rows.columns.keys()
        self.digest.update(hashes[chosen].data)
        for name, cells in rows.columns.items():
            if cells.lengths is not None:
                self.longest[name] = max(self.longest[name], int(cells.lengths.max()))
                self.cells[name] += int(cells.lengths.sum())


@dataclasses.dataclass
class Scan:
    roles: Roles
    split: Split
    kept: Side = dataclasses.field(default_factory=Side)
    held_out: Side = dataclasses.field(default_factory=Side)
    profiles: dict[str, Profile] = dataclasses.field(default_factory=dict)
    split_by: set[str] = dataclasses.field(default_factory=set)


def scan(chunks: Iterable[Rows], params: Mapping[str, Any], *, split: bool) -> Scan:
    """Profiles the columns unless `params` already has their spec."""
    found, done = None, 0
    with Progress("read", unit="rows", total=None, only_if_slow=True) as progress:
        for rows in join_small(chunks):
            if not found:
                roles = _roles(rows, params)
                found = Scan(roles, choose_split(rows, roles, params) if split else Split())
            _add(found, rows, params, split)
            progress.update(done := done + len(rows))
    assert found is not None
    return found


def _roles(first: Rows, params: Mapping[str, Any]) -> Roles:
    if spec := params["spec"]:
        (weight,), (key,) = (spec.of_kind(kind) or [None] for kind in ("weight", "key"))
        unwanted = {name.casefold() for name in params["exclude"]}
        unused = first.columns.keys() - {*spec.features, spec.label_name}
        excluded = frozenset(name for name in unused if name.casefold() in unwanted)
        return Roles(spec.label_name, weight, key, excluded, {})
    return Roles.among(first.columns, first.source, params)


def _add(found: Scan, rows: Rows, params: Mapping[str, Any], split: bool) -> None:
    roles, spec = found.roles, params["spec"]
    as_read, names = rows.columns, rows.columns.keys() - roles.excluded
    if spec and not split:  # Other columns could matter only to the split.
        names &= {*spec.features, roles.label}
    rows = dataclasses.replace(rows, columns={name: rows.columns[name] for name in sorted(names)})
    parsed = {name: Parsed(cells) for name, cells in rows.columns.items()}
    hashes = {name: column.hashes for name, column in parsed.items()}

    held_out = np.zeros(len(rows), bool)
    if split:
        telling = found.split.columns_among(as_read, roles)
        cells = {n: hashes[n] if n in hashes else Parsed(as_read[n]).hashes for n in telling}
        found.split_by |= {name for name in telling if cells[name].any()}
        # Copies are counted within each chunk as it was read, so that joining moves no row.
        pieces = rows.by_piece(row_hashes(cells, len(rows)))
        spread = roles.key not in telling and not found.split.never_parts_copies
        held_out = np.concatenate([is_held_out(piece, spread_copies=spread) for piece in pieces])
    contents = row_hashes(hashes, len(rows))
    found.kept.add(rows, ~held_out, contents)
    found.held_out.add(rows, held_out, contents)
    for name, column in () if spec else parsed.items():
        found.profiles.setdefault(name, Profile(name)).add(rows, column, ~held_out)
