"""When two different labels are probably one value, spelt in two ways."""

import re
import unicodedata
from collections.abc import Collection
from difflib import SequenceMatcher

_STRAY_PUNCTUATION = ".,;:'\" "
_SYNONYMS = (
    {"f", "w", "fem", "female", "females", "woman", "women"},
    {"m", "male", "males", "man", "men"},
    {"y", "t", "1", "yes", "true"},
    {"n", "f", "0", "no", "false"},
)
_WHOLE_WORDS = frozenset({"no", "not", "non", "man", "men", "low", "high", "roma", "cree"})
_LONGEST_ABBREVIATION = 4  # Longer beginnings are words of their own, as Niger is beside Nigeria.
_LEAST_LIKENESS = 0.8  # Two swapped letters in five.


def bare(text: str) -> str:
    """A key shared by labels that differ only by case, width, spaces and stray punctuation."""
    text = unicodedata.normalize("NFKC", text)
    return text.rstrip(_STRAY_PUNCTUATION).lstrip("'\"").replace(" ", "").casefold()


def are_grades(labels: Collection[str]) -> bool:
    """Whether single letters form a scale, so that A is not short for Absent."""
    return {"a", "b", "c"} <= set(map(bare, labels))


def same_value(first: str, second: str, *, grades: bool = False) -> bool:
    """Whether one label is the other's abbreviation or usual synonym."""
    short, long = sorted((first, second), key=lambda text: len(bare(text)))
    key, other = bare(short), bare(long)
    if key == other:
        return True
    if any(key in words and other in words for words in _SYNONYMS):
        return len(other) > 1 or {key, other} in ({"y", "1"}, {"n", "0"})
    if not key.isalpha() or not (words := _words(long)):
        return False
    if other in (key + "s", key + "d", key + "ed") and len(key) > 2:
        return True
    if long.casefold().startswith(f"{short.casefold()} or "):
        return True
    initials = "".join(word[0] for word in words if word not in ("or", "and", "of", "other"))
    if short.isupper() and len(key) > 1 and key == initials:
        return True
    is_code = len(words[0]) < 4 or (long.isupper() and len(other) == 4) or not words[0].isalpha()
    if is_code or key in _WHOLE_WORDS or key == words[0] or (grades and len(key) == 1):
        return False
    return words[0].startswith(key) and (len(key) <= _LONGEST_ABBREVIATION or short.endswith("."))


def resembles(absent: str, present: str) -> bool:
    """Whether a value that does not occur could be a slip for one that does."""
    if same_value(absent, present):
        return True
    first, second = _words(absent), _words(present)
    # Codes that differ by a number or a letter are different codes, however alike they look.
    codes = [re.findall(r"[1-9]\d*|\b[^\W\d]\b", text.casefold()) for text in (absent, present)]
    if absent.isdigit() and present.isdigit():
        return codes[0] == codes[1]
    if not (first and second and re.search(r"[^\W\d]", absent)) or (all(codes) and codes[0] != codes[1]):
        return False
    fewer, more = sorted((set(first), set(second)), key=len)
    if fewer <= more:
        return not (more - fewer) & {"no", "non", "not"}
    one, other = "".join(first), "".join(second)
    about_as_long = abs(len(one) - len(other)) <= max(1, len(one) // 5)
    return about_as_long and SequenceMatcher(None, one, other).ratio() >= _LEAST_LIKENESS


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
