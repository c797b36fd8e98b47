"""Labels as words."""

import re
import unicodedata


def plain_name(label: str) -> str:
    """`Faux.Leather`, `faux_leather` and ` Faux  leather` all become `faux leather`.

    Labels are compared, tokenised and looked up in this form. A point between digits stays.
    """
    text = unicodedata.normalize("NFKC", label).lower()
    return " ".join(re.sub(r"_|(?<!\d)\.|\.(?!\d)", " ", text).split()) or text.strip()
