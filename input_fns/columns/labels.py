"""Class labels: their names, their ids, and those that training never saw."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from estimator_base.errors import DataError, listing
from input_fns.columns.profile import Profile
from input_fns.features import Feature
from input_fns.readers.cells import Cells
from input_fns.readers.rows import Rows

# More unseen labels than both of these are a mismatch, not a rare class.
_RARE_SHARE, _RARE_ROWS = 0.05, 3


def class_label(profile: Profile) -> Feature:
    rows = profile.rows_with_value
    if profile.values is None or (rows >= 50 and profile.distinct > rows / 2):
        raise DataError(
            f"The label {profile.name!r} has about {profile.distinct:,.0f} values in {rows:,} "
            "training rows, too many to be classes. Check --label, or use a model that predicts "
            "numbers, or seq2seq for text."
        )
    names = Cells.of_objects(list(profile.values), profile.name)
    numbers = names.spread(names.value_numbers())
    found = dict(zip(names.spread(_class_names(names)).tolist(), numbers.tolist(), strict=True))
    is_numeric = not profile.counts["word"] and not np.isnan(numbers).all()
    if is_numeric:  # Then NA and its like are missing labels, not classes.
        vocabulary = sorted(
            (name for name in found if not np.isnan(found[name])), key=lambda name: found[name]
        )
    else:
        vocabulary = sorted(found.keys() - {""})
    if len(vocabulary) < 2:
        raise DataError(
            f"The label {profile.name!r} needs two classes or more in the training rows, and has "
            f"{vocabulary}. Check --label and the data."
        )
    return Feature("int64", kind="category", classes=len(vocabulary), vocabulary=vocabulary)


class ClassIds:
    """Turns class names into ids, and notes the names that have none."""

    def __init__(self, name: str, label: Feature) -> None:
        self._name, self._known = name, label.vocabulary or ()
        self._ids = {each: index for index, each in enumerate(self._known)}
        self.unseen: Counter[str] = Counter()
        self._first_place = ""

    def __call__(self, rows: Rows, cells: Cells) -> NDArray[np.int64]:
        """Returns -1 for a name that training never saw."""
        cells = cells.as_text()
        names = _class_names(cells)
        ids = cells.spread(np.array([self._ids.get(name, -1) for name in names], np.int64))
        if (unseen := ids < 0).any():
            numbers = cells.value_numbers()
            is_missing = unseen & cells.spread(np.isnan(numbers) & ~cells.is_word(numbers))
            if is_missing.any():
                raise missing_label(rows, self._name, cells.first(is_missing)[0])
            self._first_place = self._first_place or rows.place(int(unseen.argmax()), self._name)
            self.unseen.update(cells.spread(names)[unseen].tolist())
        return ids

    def judge_unseen(self, rows: int, *, for_training: bool, is_split: bool) -> str:
        """Returns a note on rare classes, and refuses what looks like another set of names."""
        count = self.unseen.total()
        names = listing(repr(name) for name, _ in self.unseen.most_common())
        known = listing(map(repr, self._known))
        if for_training:
            raise DataError(
                f"{self._first_place}: the label is none of this run's classes, {known}. The new "
                f"labels are {names}. Train in a new --model_dir."
            )
        is_respelled = {bare(name) for name in self.unseen} & {bare(name) for name in self._known}
        is_common = count > max(_RARE_ROWS, _RARE_SHARE * rows)
        if count == rows or (not is_split and (is_common or is_respelled)):
            raise DataError(
                f"{self._first_place}: {count:,} of {rows:,} evaluation rows have labels that "
                f"training never saw: {names}. Spell them as in training: {known}."
            )
        return (
            f"Training never saw the label of {count:,} of the evaluation rows: {names}. They "
            "count as wrong in accuracy, and not in other metrics."
        )


def missing_label(rows: Rows, name: str, row: int) -> DataError:
    fix = "Fill it in, or delete the row." if rows.unit else "Move it into the folder of its class."
    return DataError(f"{rows.place(row, name)} has no label. {fix}")


def _class_names(cells: Cells) -> NDArray[np.object_]:
    """Returns a name for each of the text values, so that 1 and 1.0 are one class."""
    numbers = cells.value_numbers()
    is_plain_number = ~np.isnan(numbers) & ~cells.matching(r"^0\d")
    plain = pa.array(numbers).cast(pa.string()).to_numpy(zero_copy_only=False)
    is_short = np.abs(numbers) < 1e9  # Longer ones would be written with an exponent.
    names = np.where(is_plain_number & is_short, plain, cells.values.to_numpy(zero_copy_only=False))
    truths = np.where(numbers == 1, "true", "false").astype(object)
    return np.where(cells.matching("(?i)^(true|false)$"), truths, names)


def bare(name: str) -> str:
    """Returns what different spellings of one name have in common."""
    if name[:1].isdigit():
        return name.removesuffix(".0")
    return re.sub(r"[\s.'\"]+", "", name.casefold())
