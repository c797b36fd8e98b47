"""Telling a product's id from what is written where it has none."""

import re
import unicodedata

from czsl_core import DataSettings

_NO_ID = re.compile(
    r"none|unknown|does not apply|not applicable|0{4,}|\d(?:[.,]\d+)?e\+\d+", re.IGNORECASE
)
"""Beside the spellings of no label. A spreadsheet rounds long ids to 4.01E+12."""
_DOUBTFUL = re.compile(
    r"[\W0_]*|(.)\1{3,}|x+|1234567\d*|tb[acd]|todo|pending|default|missing|new|temp|test|misc"
    r"|custom|sample|various|sku|no.?(?:sku|id|code)|not.(?:set|available|assigned)",
    re.IGNORECASE,
)


def id_key(text: str) -> str:
    """Return an id without what typing or saving it may change, such as its case or a final .0."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^(\d+)\.0{1,2}$", r"\1", plain).removesuffix(".")


def is_id(text: str, settings: DataSettings) -> bool:
    """Return whether a cell may be an id. That is enough to keep its rows in one split."""
    return not (settings.is_missing(text) or _NO_ID.fullmatch(text))


def is_sure_id(text: str, settings: DataSettings) -> bool:
    """Return whether a cell looks like no placeholder, so that its rows may share a label."""
    return is_id(text, settings) and not _DOUBTFUL.fullmatch(text)
