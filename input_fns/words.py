"""What counts as a token of free text. The readers and the model's graph share these patterns."""

# Scripts that are written without spaces, where each character is taken as a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
# Those characters and punctuation marks are tokens of their own.
STANDS_ALONE = rf"[^\pL\pM\pN\s]|{UNSPACED}"
