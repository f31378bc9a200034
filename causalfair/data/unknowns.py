"""The words that say only that a value is not known."""

import re
from collections.abc import Sequence

from causalfair.data.columns import MISSING

_UNTOLD = "available|provided|specified|stated|reported|recorded|disclosed|given|answered|collected|known"
_UNKNOWN = (
    rf"na|nan|null|nk|unk|missing|no (data|answer|response|information)|(not |un)({_UNTOLD})( by .*)?"
    r"|undefined|(do not|don't|dont) know|(prefers?|preferred|chose|choose|rather) not (to )?\w+.*"
    r"|(do not|don't|does not) (wish|want) to .*|(declines?|declined|refused) to (answer|state|say|disclose"
    r"|specify|provide|respond|(self )?identify).*|#(value|ref|div/0|name|num|null)|[-–—.?]+"
)
# These answer a question about a loan or an offer, but not one about a person's race or sex.
_NO_GROUP = r"declined?|refused|withheld|not applicable|undeclared|undetermined|blank|free form text only"
_SUBJECT = r"(i |i'd |i would |(race|sex|gender|ethnicity|age|information|data|value|status|patient) )?"
_FEATURE = re.compile(rf"{_SUBJECT}({_UNKNOWN})( data| value)?")
_GROUP = re.compile(rf"{_SUBJECT}({_UNKNOWN}|{_NO_GROUP})( data| value)?")
_NUMBERED = re.compile("[1-9]")
_SHORT_CODE = re.compile(r"(?!(YES|NO|TRUE|MALE|MAN|MEN|LOW|MID|HIGH|PASS|FAIL|GOOD|BAD)$)[A-Z]{2,4}")


def unknown_among(labels: Sequence[str], *, groups: bool = False) -> tuple[str, ...]:
    """The labels of one column that stand for a blank. ``groups`` says that the column is sensitive."""
    pattern = _GROUP if groups else _FEATURE
    plain = {text: _plain(text) for text in labels if text != MISSING and not _NUMBERED.search(text)}
    found = {text for text, words in plain.items() if _says_unknown(words, pattern)}
    others = [text for text in labels if text != MISSING and text not in found]
    answers = {plain.get(text, text) for text in others}
    # "Not provided" beside "Provided" is an answer, as "-" is beside "+".
    found = {text for text in found if re.sub("^(not |un)", "", plain[text]) not in answers}
    if "+" in answers:
        found.discard("-")
    if "NA" in found and _are_short_codes(others):
        found.discard("NA")
    if groups and {"f", "m"} <= answers <= {"f", "m", "u", "x", "o"}:
        found.update(text for text in others if plain[text] == "u")
    return tuple(text for text in plain if text in found)


def _plain(text: str) -> str:
    words = re.sub(r"(?<=\w)[-_](?=\w)", " ", text.casefold().replace("’", "'"))
    return re.sub(r"#?\bn[/.] ?a\b", "na", words).strip("()[]<>.!?*_ ") or words


def _says_unknown(words: str, pattern: re.Pattern[str]) -> bool:
    if pattern.fullmatch(words):
        return True
    parts = [part for part in re.split(" ?/ ?| or ", words) if part != "other"]
    return bool(parts) and parts != [words] and all(map(pattern.fullmatch, parts))


def _are_short_codes(labels: Sequence[str]) -> bool:
    """Beside EU and APAC, NA is North America."""
    return 2 * sum(bool(_SHORT_CODE.fullmatch(text)) for text in labels) > len(labels)
