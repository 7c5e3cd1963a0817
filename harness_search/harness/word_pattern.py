"""What counts as a word, in any script: a number, a run of letters, or one other character."""

import re

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, where each character counts as a word."""
_LETTER = (
    rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff])"
)
WORD = re.compile(
    rf"(?:\d{{1,3}}(?:,\d{{3}}){{1,6}}(?:\.\d++)?|\d++\.\d++)(?!{_LETTER})|{_LETTER}++|\S"
)
