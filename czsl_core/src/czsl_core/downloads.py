"""Files from the Hugging Face hub."""

import hashlib
import json
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from czsl_core.errors import UserError, first_line
from czsl_core.files import cache_folder, write_json


def download(repository: str, *patterns: str, advice: str = "") -> Path:
    """Fetch a model repository's files into the hub's cache, and return their folder.

    Files that have arrived whole once are used again with no network. Otherwise huggingface_hub
    asks the hub, and falls back on its cache if there is no answer.

    Args:
        repository: Such as `google/siglip-base-patch16-224`.
        patterns: The files to fetch, such as `*.json`. A pattern may match none.
        advice: Added to the `UserError` if they cannot be had: how to give a local copy.
    """
    from huggingface_hub import constants, snapshot_download

    key = json.dumps([constants.HF_HUB_CACHE, repository, patterns])
    receipt = cache_folder() / "downloads" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    with suppress(OSError, ValueError):
        place, names = json.loads(receipt.read_bytes())
        if all(Path(place, name).is_file() for name in names):
            return Path(place)
    try:
        folder = Path(snapshot_download(repository, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's, its HTTP client's or the disk's.
        reason = first_line(error).rstrip(".")
        raise UserError(
            f"Cannot download '{repository}' from the Hugging Face hub ({reason}). {advice}".strip()
        ) from error
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    with suppress(UserError):  # A cache that cannot be written costs one question to the hub.
        write_json(
            receipt, [str(folder), [n for n in names if any(fnmatch(n, p) for p in patterns)]]
        )
    return folder
