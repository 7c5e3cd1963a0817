"""Reads the unit of a number. Any word after it is one, unless it merely goes on the sentence."""

import re

_SYNONYMS = {
    name: names.split()[0]
    for names in (
        *("$ dollar", "usd us$", "cad c$ ca$", "aud a$ au$", "eur € euro", "gbp £", "jpy yen"),
        *("inr ₹ rs rs. rupee", "¢ cent", "% percent pct", "° deg degree", "°c c ℃ celsius"),
        *("°f f ℉ fahrenheit", "kg kilo kilogram", "g gram", "mg milligram", "lb pound"),
        *("mcg μg \u00b5g ug microgram", "oz ounce", "km kilometer kilometre", "m meter metre"),
        *("cm centimeter centimetre", "mm millimeter millimetre", "mi mile", "ft feet foot"),
        *("inch inche", "l liter litre", "ml milliliter millilitre", "s sec second"),
        *("ms millisecond", "min minute", "h hr hour", "day", "yr year", "mi/h mph", "km/h kph"),
        *("KB kilobyte", "MB megabyte", "GB gigabyte", "TB terabyte", "W watt", "V volt"),
    )
    for name in names.split()
}
_MAY_MEAN = {
    "$": {"usd", "cad", "aud", "nzd", "sgd", "hkd", "mxn"},
    "¥": {"jpy", "cny"},
    "°": {"°c", "°f"},
    "lb": {"gbp"},
}
_SENTENCE_WORDS = re.compile(
    r"a|an|the|is|are|was|were|will|would|and|or|but|so|as|at|by|for|from|in|of|on|to|with|if"
    r"|after|before|because|since|when|which|that|it|per|each|total|exactly|only|left|now"
)
_WORD = r"[^\W\d_]++(?:\^?[23]\b)?"
_UNIT = re.compile(
    rf"[ -]?(?:(?:°\ ?|degrees?\ )(?=(?i:[CF]|celsius|fahrenheit)\b))?"
    rf"((?a:{_WORD})[²³]?(?:(?:/|\ per\ ){_WORD})*|{_WORD}|[%‰°℃℉$¢-¥\u20a0-\u20c0])"
)


def unit_of(currency: str, after: str) -> str:
    """Given the currency before a number, if any, and the text after it."""
    found = _UNIT.match(after.replace("per cent", "percent"))
    word = found[1] if found and not _SENTENCE_WORDS.fullmatch(found[1]) else ""
    parts = [_name(part) for part in re.split("/| per ", word)]
    if sign := _name(currency.strip(" -")):
        return parts[0] if parts[0] in _MAY_MEAN.get(sign, ()) else sign  # as in $30 CAD
    return "/".join(parts)


def agree(one: str, other: str) -> bool:
    """Whether they can be the same unit. No unit agrees with any."""
    if not one or not other or one == other:
        return True
    return one in _MAY_MEAN.get(other, ()) or other in _MAY_MEAN.get(one, ())


def _name(word: str) -> str:
    """A symbol keeps its letter case, as Mb is not MB. A currency's code does not."""
    word = word.replace("^", "").replace("²", "2").replace("³", "3")
    lower = word.lower()
    if known := _SYNONYMS.get(lower) or (len(word) > 2 and _SYNONYMS.get(lower.removesuffix("s"))):
        return known
    if len(word) > 3:
        return re.sub(r"(?:ie|y|e)$", "", lower.removesuffix("s"))  # one form for a plural too
    return lower if word.isupper() and len(word) == 3 else word
