"""Reads the numbers in a text. Where a reader could take one two ways, it is left unread."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice

from harness_search.graders.units import unit_of

UNREADABLE = Decimal("NaN")
_MOST_NUMBERS = 200
_CONTEXT_CHARS = 40


@dataclass(frozen=True)
class Number:
    value: float | Decimal
    """NaN if it is malformed, as 1,23 is, or part of something else, as in √2 or "under 5"."""
    letter: str = ""
    """A letter after it that can be a unit or a scale."""
    is_ambiguous: bool = False
    """Nothing tells which: 2m is two metres or two million."""
    unit: str = field(default="", compare=False)


def _scales(words: dict[int, str]) -> dict[str, int]:
    return {word: scale for scale, names in words.items() for word in names.split()}


_SCALE_WORDS = _scales(
    {
        12: "dozen",
        10**2: "hundred",
        10**3: "thousand",
        10**5: "lakh lac",
        10**6: "million mn mln mio",
        10**7: "crore",
        10**9: "billion bn bln",
        10**12: "trillion tn trn",
    }
)
_SCALE_LETTERS = _scales({10**3: "k", 10**6: "m mm", 10**9: "b", 10**12: "t"})
_CODES = "USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢-¥\u20a0-\u20c0]|{_CODES}|Rs\.?)"
_NUMERAL = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand)"
)
_PART = (
    r"(?:half|halves|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)ths?)"
)

# A number is taken whole and checked afterwards, so that no part of one passes for another.
# Names such as A7 or INV-204, and units such as m^2, are taken whole too, and dropped.
_TOKEN = re.compile(
    rf"""
    (?P<sign>(?<![\w)])-|(?i:\b(?:minus|negative)\ ))?
    (?P<currency>{_CURRENCY}\ ?(?P<inner_sign>-)?)?
    (?:
        (?:(?P<whole>\d{{1,9}})\ )?(?P<over>\d{{1,9}})/(?P<under>\d{{1,9}}+)(?![.,]\d)
        | (?P<digits>(?:(?<![\w.,])[.,])?\d(?:[.,']?\d)*+)
          (?:(?:[eE]|\ ?[x\u00d7*·]\ ?10\^)(?P<exponent>[-+]?\d++))?
    )
    (?P<words>(?ai:[ -]?(?:{"|".join(_SCALE_WORDS)})s?\b){{1,3}})?
    (?P<letter>\ ?(?ai:mm|[kmbt])(?![A-Za-z\d/^²³&]|-[a-z]))?
    | (?<=\d)[A-Za-z]++(?:\^[23]\b)?
    | [A-Za-z][A-Za-z_]*+(?:\^[23]\b|-?\d(?:[.,]?\d|[A-Za-z_-])*+)?
    """,
    re.VERBOSE,
)
# What makes a number another number, a bound or a denial, when it comes just before or after.
_CHANGED_BY_PREFIX = re.compile(
    rf"""(?:
        [-√∛±∓≠≤≥<^/\u00d7÷負负] | (?<![-=])> | [<>!]= | マイナス | 零下 | 마이너스
        | n['\u2019]t(?:\ be)? | \w\ ?\+
        | \b(?:
            not(?:\ be|\ equal(?:\ to)?)? | never | than(?:\ or\ equal\ to)? | over | under | above
            | below | exceeds? | at\ (?:least|most) | up\ to
            | (?:minus|negative)(?::|\ about|\ approximately)? | neg | moins | menos | meno | минус
            | twice | double | triple | half | times | plus | point | {_NUMERAL}\ (?:or|to)
            | (?:twen|thir|for|fif|six|seven|eigh|nine)ty | hundred | thousand
            | (?:{_PART}|root|square|cube|factorial|power|percent)\ of
            | root | sqrt | log | ln | exp | sin | cos | tan | pm | leq? | geq? | neq? | overline
        )
    )[ (]*$""",
    re.VERBOSE | re.IGNORECASE,
)
_CHANGED_BY_SUFFIX = re.compile(
    rf"""
    [-+](?![\w>]) | [⁰¹²³⁴-₉\u0300-\u036f] | \.\.\. | … | i\b
    | \ ?[-+*\u00d7÷]\ ?[a-z]\b(?![ '-]\w) | \ ?[kmt](?:{_CODES})\b
    | \ ?(?:\^|[π√±十百千万萬億亿兆천만억]|以[上下])
    | [ -]?(?:
        squared | cubed | factorial | pi | sqrt | to\ the\ (?:power|\w+th) | point\ {_NUMERAL}
        | (?!(?:quarters?|half)\b){_PART}(?![ -](?!of\b)\w)
        | \(?(?:in\ )?(?:[a-z]+illion|thousand)s? | thou | grand | mil | mill | bil | mrd | cr
        | milli(?:onen|ones|ard\w*|on[ei]) | millón | mil[hjy]\w+ | mille | mila | tausend
        | тыс\w* | млн | млрд | милли\w{{2,4}} | juta | ribu | triệu | nghìn
        | (?:or|to|times|plus|minus)\ {_NUMERAL}
    )\b
    | \ ?(?:हज़ार|हजार|लाख|करोड़|হাজার|লাখ|লক্ষ|কোটি|ألف|مليون|مليار|ล้าน)
    | (?:\ ?[^\s.,;]+){{0,2}}?\ (?:
        below(?:\ zero|\ freezing|(?!\ \w)) | \(?negative(?!\ \w)
        | or\ (?:more|less|fewer|above|below|higher|lower|greater)
        | and\ (?:an?|{_NUMERAL})[ -]{_PART} | is\ (?:wrong|incorrect|not\ the\ answer)
    )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MONEY = re.compile(rf" ?(?:{_CURRENCY}|dollars|euros)")
_ONES = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: n for n, word in enumerate(f"{_ONES} {_TEENS}".split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_ANY_WORD = "|".join(_WORD_VALUES)
# A number in words is a rival answer after a hedge, or where it counts no noun.
_IN_WORDS = re.compile(
    rf"""\b(?:(?P<hedge>or|maybe|perhaps|possibly|probably|actually|rather),?\ |(?P<the>the\ ))?
    (?P<words>(?:{_ANY_WORD})\b(?:[ -](?:{_ANY_WORD}|hundred|thousand)\b){{0,5}}+)
    (?(hedge)|(?=[.,;!?)\n]|\ ?$))""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_RESTATEMENT = re.compile(
    r"[.!?;]\s|[\n=。]|\b(?:answer|so|is|therefore|thus|yes)\b", re.IGNORECASE
)

_SIGNS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\u02d7\u2796\ufe63", "-")
    | {"\u066b": ".", "\u066c": ",", "\u2044": "/"}
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff\u00ad", "")
)
_MARKUP = r"(?:\\(?:text\w*|math\w+|boxed|left|right)\b|</?[A-Za-z]\w*>|\\[()\[\]]|[\\{}*`])++"
_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"(?<!\\)\$(?!\s)((?:\\.|[^$\\\n]){1,200}+)(?<!\s)\$(?!\d)", r"\1"),  # TeX, and not money
    (r"(?<=\d)(?:[\u00a0\u2009\u202f\u2019]|\\,)(?=\d{3}(?!\d))", "'"),
    (r"(?<![\w.,'])[1-9]\d{0,2}(?: \d{3}(?![\d/]))++", lambda group: group[0].replace(" ", "'")),
    (r"\{([.,])\}|(,)\\!", r"\1\2"),
    (r"\\[dt]?frac\{(\d++)\}\{(\d++)\}", r"\t\1/\2"),
    (r"\\[dt]?frac", "/"),
    (r"\\(?:times|cdot)\b", "\u00d7"),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\[,;: ]|(?<!\w)_++|_++(?!\w)", " "),
    (r"(?<![\w\s])\u2014(?=\S)|(?<!\S)\u2014(?=\S)", "-"),
    # Markup between two digits stays, or 2**3 would be 23.
    (rf"((?<=\d){_MARKUP}(?=\d))|{_MARKUP}", r"\1"),
    (r"(?<=[-(])\t", ""),  # a tab has kept a fraction apart from its whole number
    (r"[^\S\n]++", " "),
]


def numbers_in(text: str, decimal: str = ".") -> list[Number]:
    text = _without_markup(text)
    tokens = (token for token in _TOKEN.finditer(text) if token["digits"] or token["over"])
    numbers: list[Number] = []
    end = 0
    for token in islice(tokens, _MOST_NUMBERS):
        before = text[max(0, token.start() - _CONTEXT_CHARS) : token.start()]
        after = text[token.end() : token.end() + _CONTEXT_CHARS]
        number = replace(_number(token, after, decimal), unit=_unit(token, after))
        # "5 times 5" and "5 feet 5 inches" do not say 5 twice.
        is_joined = number in numbers[-1:] and not _RESTATEMENT.search(text, end, token.start())
        is_bracketed = before.endswith("(") and after.startswith(")")  # negative, in accounts
        is_changed = _CHANGED_BY_PREFIX.search(before) or _CHANGED_BY_SUFFIX.match(after)
        numbers.append(Number(UNREADABLE) if is_joined or is_bracketed or is_changed else number)
        end = token.end()
    if numbers:
        numbers += islice(_in_words(text), _MOST_NUMBERS)
    return [*numbers, Number(UNREADABLE)] if any(tokens) else numbers


def _in_words(text: str) -> Iterator[Number]:
    for found in _IN_WORDS.finditer(text):
        words = re.split("[ -]", found["words"].lower())
        if found["the"] or (words == ["one"] and not found["hedge"]):  # "the two", "that one"
            continue
        value = 0
        for word in words:
            scale = _SCALE_WORDS.get(word, 1)
            value += value % 1000 * (scale - 1) + _WORD_VALUES.get(word, 0)
        yield Number(Decimal(value))


def _without_markup(text: str) -> str:
    """Plain text for Markdown, HTML, LaTeX and the other forms that Unicode has of signs."""
    text = re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = re.sub("[¼-¾⅐-⅞]", lambda part: "\t" + unicodedata.normalize("NFKC", part[0]), text)
    text = text.translate(_SIGNS)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _number(token: re.Match[str], after: str, decimal: str) -> Number:
    value = _fraction(token) if token["over"] else _decimal(token, decimal)
    if token["sign"] and token["inner_sign"]:
        return Number(UNREADABLE)
    if token["sign"] or token["inner_sign"]:
        value = value.copy_negate()
    for word in re.findall("[a-z]+", (token["words"] or "").lower()):
        value *= _SCALE_WORDS[word.removesuffix("s")]
    written = token["letter"] or ""
    letter = written.strip().lower()
    if not letter or token["words"]:
        return Number(value)
    if written in ("k", "K", "M", "B") or token["currency"] or _MONEY.match(after):
        return Number(value * _SCALE_LETTERS[letter])
    return Number(value, letter, is_ambiguous=written not in (" m", " mm", "mm", " t"))


def _unit(token: re.Match[str], after: str) -> str:
    letter = token["letter"] or ""
    is_scale = letter in ("k", "K", "M", "B") or token["currency"] or _MONEY.match(after)
    return unit_of(token["currency"] or "", after if is_scale else letter + after)


def _fraction(token: re.Match[str]) -> Decimal:
    over, under = Decimal(token["over"]), Decimal(token["under"])
    return int(token["whole"] or 0) + over / under if 0 < over < under else UNREADABLE


def _decimal(token: re.Match[str], decimal: str) -> Decimal:
    digits, exponent = token["digits"], token["exponent"] or "0"
    grouped = r"(\d*|(?!0)\d{1,3}(,\d{3})+|(?!0)\d\d?(,\d\d)+,\d{3})(\.\d+)?"  # or as in India
    readings = [digits]
    if decimal == ",":  # a point that cannot mark thousands is a decimal point even so
        readings = [digits.translate(str.maketrans(".,", ",.")), *readings * ("," not in digits)]
    for reading in (text.replace("'", ",") for text in readings):
        if len(reading) <= 1000 and len(exponent) <= 4 and re.fullmatch(grouped, reading):
            return Decimal(f"{reading.replace(',', '')}e{exponent}")
    return UNREADABLE
