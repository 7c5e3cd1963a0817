"""Whether a user has agreed to what the assistant asked, judged from English words.

In doubt the answer is no: that costs one more question, where a wrong yes costs a write.
"""

import re


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_PLAIN_MARKS = str.maketrans("\uff1f\u061f\u2019", "??'")
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!](?=\w))+[.!?]?")
_MORE_HELP = r"(?:anything|something) else|(?:further|more|other) (?:help|assistance|questions)"
_OFFER = _words(_MORE_HELP)
_REQUEST = _words(r"please (?:provide|give|tell|share|send|specify|confirm|let me know)")
_FOR_AGREEMENT = _words(
    r"please confirm|(?:reply|say|answer|type|respond|confirm)(?: with)?\W+yes|yes ?(?:/|or) ?no"
    r"|let me know (?:if|whether) (?:you(?:'d| would)? (?:like|want|wish|agree)|i should)"
)
_FOR_FACTS = _words(
    r"^\W*(?:and |so |but |\w+, )?(?:what|which|who|whose|when|where|why|how)"
    rf"|{_MORE_HELP}"
    r"|(?:you|please)(?: please| also)? (?:provide|give|tell|share|send|specify|describe)"
    r"|(?:may|can|could) i (?:please )?(?:have|get|ask|know|help)|do you (?:have|know|remember)"
    r"|(?:confirm|verify|is|is that|is this) your (?:\w+ )?(?:name|id|email|identity|number)"
)
_YES = (
    r"yes|yeah|yep|yup|y(?=\W*$)|ok|okay|sure|alright|all right|correct|confirm(?:ed)?|agreed?"
    r"|approved?|absolutely|definitely|certainly|of course|proceed|go ahead|go for it|do it"
    r"|please do|(?:sounds|looks) (?:good|great|right)|that(?:'s| is) (?:right|correct|fine)"
    r"|that works|i (?:confirm|agree|approve)"
)
_COURTESY = r"please|great|perfect|good|fine|thanks|thank you|oh|then"
_AGREES = re.compile(rf"(?:^|[.!]\s)[^\w.!]*(?:(?:{_COURTESY}),? )*(?:{_YES})\b", re.IGNORECASE)
_HARMLESS = _words(r"no (?:problem|worries)|not a problem")
_DOUBT = _words(
    r"no|nope|nah|not|never|\w+n't|dont|cant|wont|cannot|nothing|neither|none|stop|wait|hold|hang"
    r"|but|however|though|although|except|unless|if|only|provided|assuming|as long as|instead"
    r"|rather|actually|first|before|after|once|until|later|maybe|perhaps|might|unsure|think"
    r"|let me|second thoughts?|forget|nevermind|my mind|leave|keep|make (?:it|that)"
    r"|(?:cancel|scratch|skip) that(?=\W*$)|wrong|incorrect|mistake"
    r"|decline|refuse|reject|(?:i|i'll|will) pass|skip it|as is|too (?:much|expensive)|(?:good)?bye"
)


def asks_user(text: str) -> bool:
    """Whether the assistant's text waits for a reply. An offer of more help does not."""
    return any(
        (sentence.endswith("?") or _REQUEST.search(sentence) or _FOR_AGREEMENT.search(sentence))
        and not _OFFER.search(sentence)
        for sentence in _sentences(text)
    )


def asks_agreement(text: str) -> bool:
    """Whether it holds a question that a yes would answer, as against a request for facts."""
    return any(
        (sentence.endswith("?") or _FOR_AGREEMENT.search(sentence))
        and not _FOR_FACTS.search(sentence)
        for sentence in _sentences(text)
    )


def agrees(text: str) -> bool:
    """Whether it says yes, with no refusal, condition, change or question."""
    text = _HARMLESS.sub("", text.translate(_PLAIN_MARKS))
    return bool(_AGREES.search(text)) and not _DOUBT.search(text) and "?" not in text


def _sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text.translate(_PLAIN_MARKS))
