"""What one pass over the training rows learns about a column, in bounded memory."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_fns.columns.hashing import Hashes, column_hashes
from input_fns.columns.pictures import Pictures
from input_fns.dates import DATE_PATTERN, OTHER_DATE_PATTERN
from input_fns.readers.cells import Cells
from input_fns.readers.rows import Rows
from input_fns.words import STANDS_ALONE, UNSPACED

LARGEST_VOCABULARY = 10_000
FEW_WORDS = 10
_SKETCH_SIZE = 2048
# Sorts of text, each of which says something about the column that holds it.
_PATTERNS = {
    "date": DATE_PATTERN,
    "other date": OTHER_DATE_PATTERN,
    "day first": r"^(1[3-9]|[23]\d)[-/.]\d\d?[-/.]\d{4}",
    "month first": r"^\d\d?[-/.](1[3-9]|[23]\d)[-/.]\d{4}",
    "year last": r"^\d\d?[-/.]\d\d?[-/.]\d{4}",
    # With thousands marks, a decimal comma, a currency sign or a percent sign.
    "dressed number": r"^[-+(−]?[$€£¥]?\s?[-−]?(\p{Nd}{1,3}([,.'\pZ]\p{Nd}{3})+|\p{Nd}+)"
    r"([.,．]\p{Nd}+)?\pZ?[$€£¥%]?\)?$",
    "number with unit": r"^-?\d[\d.,]*(\pZ[\pL°/²³]{1,5}|[kcm]?[gml]|°[CF]?)$",
}


class Parsed:
    """A column of one chunk, with what is worked out from it more than once."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.numbers = cells.value_numbers()
        self.is_word = cells.is_word(self.numbers)
        self.hashes = column_hashes(cells, self.numbers, self.is_word)


@dataclasses.dataclass
class Profile:
    name: str
    # How many cells there are of each sort: "number", "word", "mark" (such as NA), "code" (a
    # number with a leading zero), and those of _PATTERNS.
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    # For each sort, the place and value of the first.
    examples: dict[str, tuple[str, object]] = dataclasses.field(default_factory=dict)
    # How often each value occurs, as text. None once there are too many.
    values: Counter[str] | None = dataclasses.field(default_factory=Counter)
    rows_with_value: int = 0
    lowest: float = np.inf
    highest: float = -np.inf
    is_whole: bool = True
    words: int = 0
    most_words: int = 0
    most_tokens: int = 0
    # A few of the values that are not numbers, and how long those are that are.
    some_words: set[str] = dataclasses.field(default_factory=set)
    digit_counts: set[int] = dataclasses.field(default_factory=set)
    # The lengths that its lists have, other than 0.
    lengths: set[int] = dataclasses.field(default_factory=set)
    shape: tuple[int, ...] | None = None
    # The NumPy type of typed numbers, and whether the source wants it kept.
    number_type: str | None = None
    keeps_type: bool = False
    is_declared_category: bool = False
    pictures: Pictures = dataclasses.field(default_factory=Pictures)
    _smallest_hashes: Hashes = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))

    def add(self, rows: Rows, parsed: Parsed, chosen: NDArray[np.bool_]) -> None:
        cells = parsed.cells
        taken = cells.cells_of(chosen)
        uses = (
            taken
            if cells.codes is None
            else np.bincount(cells.codes[taken], minlength=len(cells.values))
        )
        self.keeps_type |= rows.keeps_types
        self.is_declared_category |= cells.is_declared_category
        self.shape = self.shape or cells.shape
        if cells.lengths is not None:
            self.lengths |= set(np.unique(cells.lengths[chosen]).tolist()) - {0}
        self._sketch(parsed.hashes[chosen])

        def count(sort: str, marked_values: NDArray[np.bool_]) -> None:
            if found := int(uses[marked_values].sum()):
                self.counts[sort] += found
                if sort not in self.examples:
                    row, value = cells.first(cells.spread(marked_values) & taken)
                    self.examples[sort] = rows.place(row, self.name), value

        if cells.is_bytes:
            count("bytes", cells.values.is_valid().to_numpy(zero_copy_only=False))
            self.pictures.add(cells.values.filter(taken))
            return
        is_number = ~np.isnan(parsed.numbers)
        count("number", is_number)
        count("word", parsed.is_word)
        if cells.is_text:
            is_filled = pc.not_equal(cells.values, "").to_numpy(zero_copy_only=False)
            count("mark", is_filled & ~is_number & ~parsed.is_word)
        self._add_numbers(parsed.numbers[is_number & (uses > 0)])
        if not cells.is_text:
            self.number_type = np.dtype(cells.values.type.to_pandas_dtype()).name
        elif self.is_whole and is_number.any():
            widths = pc.binary_length(cells.values.filter(is_number & (uses > 0)))
            self.digit_counts |= set(widths.unique().to_pylist())
            if pc.any(pc.starts_with(cells.values, "0")).as_py():
                count("code", cells.matching(r"^0\d+$"))
        if parsed.is_word.any():
            if cells.matching(r"^\PL{0,3}\p{Nd}|^\pL{3,9}\.? \d").any():
                for sort, pattern in _PATTERNS.items():
                    count(sort, cells.matching(pattern) & parsed.is_word)
            self._add_words(cells.values.filter(parsed.is_word), uses[parsed.is_word])
        self._count_values(cells, taken)

    @property
    def distinct(self) -> float:
        """How many different values its rows have: exact when few, else within about 5%."""
        if len(self._smallest_hashes) < _SKETCH_SIZE:
            return len(self._smallest_hashes)
        return _SKETCH_SIZE * 2.0**64 / float(self._smallest_hashes[-1])

    def _sketch(self, hashes: Hashes) -> None:
        hashes = hashes[hashes != 0]
        self.rows_with_value += len(hashes)
        if len(self._smallest_hashes) == _SKETCH_SIZE:
            hashes = hashes[hashes < self._smallest_hashes[-1]]
        hashes = np.sort(pc.unique(np.concatenate([self._smallest_hashes, hashes])).to_numpy())
        self._smallest_hashes = hashes[:_SKETCH_SIZE]

    def _add_words(self, texts: pa.Array, uses: NDArray[Any]) -> None:
        texts, uses = texts.filter(uses > 0), uses[uses > 0]
        spaces = pc.count_substring(texts, " ").to_numpy()
        words = 1 + spaces + pc.count_substring_regex(texts, UNSPACED).to_numpy() // 2
        tokens = 1 + spaces + 2 * pc.count_substring_regex(texts, STANDS_ALONE).to_numpy()
        self.words += int((words * uses).sum())
        self.most_words = max(self.most_words, int(words.max(initial=0)))
        self.most_tokens = max(self.most_tokens, int(tokens.max(initial=0)))
        if len(self.some_words) < FEW_WORDS:
            self.some_words |= set(texts[:FEW_WORDS].to_pylist())

    def _add_numbers(self, numbers: NDArray[np.float64]) -> None:
        self.lowest = min(self.lowest, numbers.min(initial=np.inf))
        self.highest = max(self.highest, numbers.max(initial=-np.inf))
        self.is_whole = self.is_whole and bool((numbers == np.floor(numbers)).all())

    def _count_values(self, cells: Cells, taken: NDArray[np.bool_]) -> None:
        is_vector = not cells.is_text and max(self.lengths, default=1) > 1
        if self.values is None or is_vector or self.distinct > 2 * LARGEST_VOCABULARY:
            self.values = None
            return
        texts = cells.as_text()
        assert texts.codes is not None
        uses = np.bincount(texts.codes[taken], minlength=len(texts.values))
        present = texts.values.filter(pa.array(uses > 0)).to_pylist()
        for text, count in zip(present, uses[uses > 0].tolist(), strict=True):
            self.values[text] += count
        if len(self.values) > LARGEST_VOCABULARY:
            self.values = None
