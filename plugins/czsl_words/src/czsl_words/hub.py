"""Files from the Hugging Face hub. What is in its cache is used without asking the network."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub

from czsl_core import UserError

ANSWER_SECONDS = 5


def download(repository: str, needed: str, beside: list[str], advice: str) -> Path:
    """The folder that holds the file `needed`, and those that match the patterns in `beside`."""

    def snapshot(cached: bool) -> Path:
        patterns = [needed, *beside]
        return Path(
            hub.snapshot_download(repository, allow_patterns=patterns, local_files_only=cached)
        )

    with suppress(OSError, ValueError):
        if ((folder := snapshot(cached=True)) / needed).is_file():
            return folder
    try:
        # Asked once, with no retry: a download tries a hub that is down for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, needed), timeout=ANSWER_SECONDS)
        return snapshot(cached=False)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Cannot get {needed} of '{repository}' from the Hugging Face hub ({reason}). {advice}"
        ) from error
