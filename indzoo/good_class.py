"""What the name of a class or a folder says: good parts, rejects, or only a batch."""

import re
import unicodedata
from collections.abc import Collection, Iterable

GOOD_NAMES = ("good", "ok", "normal", "no_defect", "defect_free")
"""A stored model that names no good class has the first of these. So a new name here would change its results."""

# These patterns are for reading data, and match a name as `_plain` gives it.
_GOOD = re.compile(
    r"good|ok|okay|normal|pass(ed)?|accept(ed)?|(no|non) ?defect(s|ive)?|defect ?free|gut|i ?o"
    r"|合格品?|良品|正常|无缺陷|양품|정상"
)
_PERHAPS_GOOD = re.compile(
    r"\b(good|ok|okay|normal|gut)\b|^pass(ed)?\b|合格|良品|正常"
    r"|^(clean|fine|sound|intact|perfect|healthy|golden|none|negative|background)$"
)
_NEGATED = re.compile(r"(?:no|non|not|un|without|无) ?(.+)|(.+?) ?(?:free|less)")
_REJECT = r"ng|n ?ok|n ?i ?o|not? ?(good|ok)|bad|fail(s|ed)?|reject(s|ed)?|scrap|ausschuss|不合格品?|不良品?|次品"
_DEFECT = r"defect(s|ive)?|faulty|abnormal|anomal(y|ies|ous)|缺陷"
_UNCHECKED = r"un(sorted|checked|reviewed|label+ed)|to ?do|(to )?review|to ?(check|label|sort)|未标注|待标注"
_BATCH = re.compile(
    r"((week|wk|[ck]w|day|shift|batch|lot|coil) ?\d[\d ]*)|第 ?\d+ ?[周天批]|20\d\d ?[01]\d( ?[0-3]\d)?"
)


def usual_good_class(names: Iterable[str]) -> str | None:
    """Return the good class of a model that has these classes, and names none."""
    return next((name for name in names if name.lower().replace("-", "_").replace(" ", "_") in GOOD_NAMES), None)


def means_good(name: str | None) -> bool:
    """Return whether a name in a data set can only mean good parts."""
    return name is not None and bool(_GOOD.fullmatch(_plain(name)))


def may_mean_good(name: str, classes: Collection[str]) -> bool:
    """Return whether a name leaves doubt, as `good_2` does, or `no_crack` beside the class `crack`."""
    negated = _NEGATED.fullmatch(_words(name))
    if negated:
        absent = negated[1] or negated[2]
        forms = {_plain(other) + ending for other in classes for ending in ("", "s", "ed")}
        if absent in forms or re.fullmatch(_DEFECT, absent):
            return True
    return bool(_PERHAPS_GOOD.search(_words(name))) and not mentions_defect(name)


def means_reject(name: str) -> bool:
    """Return whether a name is a verdict on its images, as `NG` is. `defects` may name a whole data set."""
    return bool(re.fullmatch(_REJECT, _words(name)))


def means_any_defect(name: str) -> bool:
    """Return whether a name stands for all that is not good, and so implies a good class."""
    return means_reject(name) or bool(re.fullmatch(_DEFECT, _words(name)))


def are_yes_and_no(names: Iterable[str]) -> bool:
    """Return whether the classes are the two answers to a question, which may be "good?" or "defective?"."""
    return set(map(_plain, names)) in ({"0", "1"}, {"yes", "no"}, {"y", "n"}, {"true", "false"})


def mentions_defect(name: str) -> bool:
    return bool(re.search(rf"\b({_REJECT}|{_DEFECT})\b", _words(name)))


def means_batch(name: str) -> bool:
    """Return whether a folder's name says only when its images were taken, or that nobody has sorted them."""
    return bool(_BATCH.fullmatch(_plain(name))) or means_unchecked(name)


def means_unchecked(name: str) -> bool:
    """Return whether a folder's name says that nobody has looked at its images yet."""
    return bool(re.fullmatch(_UNCHECKED, _words(name)))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _words(name: str) -> str:
    """Return a plain name without its numbers, and with the words of `GoodParts` or `OK品` apart."""
    return _plain(re.sub(r"\d+|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z])(?=[\u2e80-\ud7ff])", " ", name))
