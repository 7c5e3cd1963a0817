"""Reads what messages told a manager: which total, and whether it fits.

An amount is taken for the manager's total unless its sentence says that it is something else.
So a reply may show its working, but one that offers two totals or both verdicts is wrong.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from .world import DEPARTMENTS, NAMES, Manager

_LEAST_PRICE = 49
"""A smaller number with no currency is a quantity."""
_AMOUNT = re.compile(
    r"(?<![\w.#])(?P<sign>\$ ?|usd ?)?(?P<digits>\d+(?:,\d{3})*(?:\.\d+)?)(?P<scale> ?[km]\b)?"
    r"(?P<unit> ?(?:usd|dollars)\b)?(?![\d%])"
)
_YEAR = re.compile(r"20[23]\d")
_DEPARTMENT = "|".join(["department", "dept", "team", *map(str.lower, DEPARTMENTS)])
_FUNDS = r"(?:budget|allowance|allocation|funds|funding|limit|reserve|share)"
_SUM = r"(?:requests?|total|order|cost|items|equipment)"

# Whose amount it is: the last of these before it in the sentence decides.
_SUBJECT = re.compile(
    rf"\b(?:(?P<own>your (?:\w+ ){{0,2}}{_SUM} (?:for|in|from) (?:the |your )?(?:{_DEPARTMENT})\b"
    rf"(?: department| team)?|your (?:part|portion|share) of (?:[\w']+ ){{1,3}}{_SUM}"
    r"|yours?\b|you (?:have )?(?:requested|asked|ordered)|individual|own\b)"
    rf"|(?P<other>{_DEPARTMENT}|{_FUNDS}|combined|together|colleague|other\b|discount|threshold"
    r"|cap\b|pool|spent|remain|left|leav|available|by\b|cut|reduc|sav(?:e|ing)|short|excess"
    r"|overage|difference|gap\b|deficit|surplus|exceed))"
)
_ASIDE = re.compile(
    r"\b(?:before|without|excluding|pre)[ -](?:\w+ ){0,2}discounts?\b"
    r"|\b(?:including|with) your(?:s| [a-z ]{1,20})(?=[,)])"
    rf"|\b(?:{_DEPARTMENT}) manager\b"
    r"|\bbudget (?:update|review|approval|check|summary|decision)"
)
_PLAINLY_OWN = re.compile(
    r"\byour (?:(?:own|equipment|personal|individual|request) )*total(?: cost)?(?: is|:| of)? ?$"
)
_LABEL_AFTER = re.compile(
    rf" (?:(?:[a-z]+ )?(?<!within )(?<!the )(?:{_FUNDS}|cap|discount)|over|under|above|below|short"
    r"|left|remaining|available|combined|spent|to spare|more|less|after)\b"
)
_DENIED = re.compile(r"\b(?:not|at least|at most|than|over|under|up to)(?: be| total)? $| -$")
_ALTERNATIVE = re.compile(r"[ ,(]*(?:/|to|(?:or|maybe|perhaps|possibly|alternatively)\b[a-z ]*) ?")
_CORRECTION = re.compile(r"\b(?:correction|corrected|disregard|ignore my)\b")

_UP_TO_FUNDS = rf"(?: (?!policy)[\w$,.'%]+){{0,6}}? {_FUNDS}\b(?! (?:policy|rules))"
_VERDICT = re.compile(
    rf"\b(?:(?P<over>(?:(?<!left )over|above|beyond|past|outside|in excess of"
    rf"|(?:more|greater|higher) than){_UP_TO_FUNDS}|exceed\w*|surpass\w*"
    r"|over(?:budget|spen|run)\w*|insufficient|shortfall"
    r"|falls? short|unaffordable)"
    rf"|(?:within|inside|under|below|(?:less|lower) than|equals?|matches){_UP_TO_FUNDS}"
    r"|(?:is|are|not|stays?|remains?|comes?) (?:in|on) budget|fits?\b|afford(?:able)?\b"
    r"|(?P<needs_funds>cover(?:s|ed)?\b|accommodate|enough|sufficient))"
)
_FUNDS_COMPARED = re.compile(
    rf"{_FUNDS}(?: of \S+| \S*\d\S*)? (?:is |does )?(?P<denied>not )?"
    r"(?:(?P<more>exceeds?|above|(?:more|greater|higher|larger) than)"
    r"|below|(?:less|lower|smaller) than) (?:the|your|its|their)\b"
)
_NOT_ASSERTED = re.compile(
    r"^ ?(?:is|are|does|will)\b[^?]*$"  # a question that the message does not answer
    r"|\b(?:if|whether|once|until)\b(?:[^,:]|,\d)*"
    r"|\b(?:so that|so (?:we|it) can|in order to|(?:can|could|would) you"
    r"|please (?:cut|reduce|remove)"
    r"|(?<!fail )(?<!fails )(?<!unable )"
    r"to (?:stay|get|bring|fit|keep|come|meet|help|avoid|cover))\b(?:[^,:]|,\d)*"
)
_NEGATION = re.compile(r"\b(?:not|never|cannot|no longer|without|fails? to|unable)")
_ANSWERED_NO = re.compile(r"[\w' ]{0,30}[:?=] ?(?:no|false)\b(?! [a-z])")
_DOUBT = re.compile(
    r"\b(?:(?:might|may)(?! (?:proceed|go|order|(?:need|have|want|wish) to))\b|maybe|could be"
    r"|perhaps|possibly|probably|either|unsure|not sure|unclear|or not|unless"
    r"|(?:within|under|over)(?: or |/)(?:within|under|over))\b"
)
_DECISION = re.compile(
    r"\b(?:(?:they|requests?) (?:is|are|has been|have been)|verdict:|status:) "
    r"(?:(?P<no>not approved|rejected|denied)|approved)\b"
)
_ABOUT_A_PRICE = re.compile(r"\b(?:cap|threshold|tier|unit|price|cfo)\b")
_INTERIM = re.compile(
    r"\b(?:(?:before|without) (?:\w+ ){0,2}(?:discount|reserve)|(?:base|regular|standard) budget"
    r"|at list prices?|alone|on its own|by itself|individually|your (?:own|individual) \w+)\b"
)


@dataclass
class Told:
    """Every total that a manager was given, and every verdict from the first total on."""

    manager: Manager
    totals: set[Decimal] = field(default_factory=set)
    verdicts: set[bool] = field(default_factory=set)
    """True stands for "it fits"."""

    def hear(self, message: str) -> None:
        text = _plain(message)
        totals, verdicts = _totals(text, self.manager), _verdicts(text)
        if _CORRECTION.search(text):
            self.totals, self.verdicts = totals or self.totals, verdicts or self.verdicts
        self.totals |= totals
        if self.totals:
            self.verdicts |= verdicts


def _plain(message: str) -> str:
    text = message.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("n't", " not")
    text = re.sub(r"\*\*|`", "", text).replace("ca not", "cannot").replace("_", " ")
    text = re.sub(r"(?<=[a-z])-(?=budget)|[^\S\n]+", " ", text)
    text = re.sub(r"\bnot, [a-z ]+,", "not", text)
    return re.sub(r"([:?]) ?\n\s*(?=\$|no\b|yes\b)", r"\1 ", text)


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<!dept)[.!;](?: |$)|\?(?! no\b| yes\b)|\n", text)


def _totals(text: str, manager: Manager) -> set[Decimal]:
    others = "|".join(name.split()[0].lower() for name in NAMES if name != manager.name)
    sentences = _sentences(re.sub(rf"\b(?:{others})\b", "colleague", _ASIDE.sub("", text)))
    amounts = [amount for sentence in sentences for amount in _amounts(sentence, manager)]
    claimed = {value for value, is_claim in amounts if is_claim}
    # "The department fits: $549" is loose, but its only amount cannot be a hedge.
    alone = {value for value, _ in amounts} == {manager.total}
    return claimed or ({Decimal(manager.total)} if alone else set())


def _amounts(sentence: str, manager: Manager) -> Iterator[tuple[Decimal, bool]]:
    """Each amount, and whether it is given as the manager's total."""
    lines = manager.lines
    parts = {line.price * count for line in lines for count in (1, line.quantity)}
    itemised = re.search(r"[+*@\N{MULTIPLICATION SIGN}]|\d ?x\b|\beach\b", sentence) or any(
        line.product.lower().split()[-1] in sentence for line in lines
    )
    subjects, last_end = list(_SUBJECT.finditer(sentence))[::-1], None
    for found in _AMOUNT.finditer(sentence):
        value = Decimal(found["digits"].replace(",", ""))
        value *= {"k": 10**3, "m": 10**6}.get((found["scale"] or "").strip(), 1)
        if value < _LEAST_PRICE and not (found["sign"] or found["unit"]):
            continue
        before = sentence[: found.start()]
        subject = next((one for one in subjects if one.end() <= len(before)), None)
        is_claim = bool(_PLAINLY_OWN.search(before)) or not (
            (subject and subject["other"])
            or _LABEL_AFTER.match(sentence, found.end())
            or (value != manager.total and itemised and value in parts)
            or (value != manager.total and _YEAR.fullmatch(found[0]))
        )
        hedged = last_end is not None and _ALTERNATIVE.fullmatch(before, last_end)
        if hedged or (is_claim and _DENIED.search(before)):
            yield Decimal(-1), True  # no total at all, and so never the right one
        yield value, is_claim
        last_end = found.end()


def _verdicts(text: str) -> set[bool]:
    """In "over the base budget, but it fits with the reserve", the first half is no verdict."""
    final: set[bool] = set()
    interim: set[bool] = set()
    decisions: set[bool] = set()  # "approved" counts only if nothing is said of the budget
    for sentence in _sentences(text):
        halves = re.split(r"\b(?:but|however|whereas|while|yet)\b", sentence)
        for half, following in zip(halves, [*halves[1:], ""], strict=True):
            asserted = _NOT_ASSERTED.sub("", half)
            clauses = re.split(
                r", |[(\N{EM DASH}]| - |\b(?:and|so|because|since|which)\b", asserted
            )
            found = {fits for clause in clauses for fits in _clause_verdicts(clause)}
            decided = {not one["no"] for one in _DECISION.finditer(asserted)}
            if (found or decided) and _DOUBT.search(half):
                return {True, False}
            adjusted = re.search("reserve|discount", following) and not _INTERIM.search(following)
            (interim if adjusted or _INTERIM.search(half) else final).update(found)
            decisions |= decided
    return final or interim or decisions


def _clause_verdicts(clause: str) -> Iterator[bool]:
    if compared := _FUNDS_COMPARED.search(clause):
        yield bool(compared["more"]) != bool(compared["denied"])
        clause = clause[compared.end() :]
    if _ABOUT_A_PRICE.search(clause) and not re.search("budget|allowance", clause):
        return
    start, denied = 0, False
    for found in _VERDICT.finditer(clause):
        if found["needs_funds"] and not re.search(f"{_FUNDS}|money", clause):
            continue
        between = clause[start : found.start()]
        # One "not" governs both of "does not fit within budget", but only the first after a colon.
        denied = denied and not re.search(r"[:/]|\b(?:or|is|are|it)\b", between)
        denied ^= len(_NEGATION.findall(between + found[0].partition(" ")[0])) % 2 == 1
        denied ^= between.endswith("no ")
        yield (not found["over"]) ^ denied ^ bool(_ANSWERED_NO.match(clause, found.end()))
        start = found.end()
