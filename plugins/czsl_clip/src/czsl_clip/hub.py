"""Files from the Hugging Face hub, with a quick answer when it cannot be reached."""

from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import EntryNotFoundError

_SECONDS = 5


def download(repository: str, *names: str) -> Path:
    """The first of these files that the repository has. One that is cached needs no network."""
    for name in names:
        if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
    for name in names:
        try:
            # One try: with no network, the download itself goes on retrying for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=_SECONDS)
        except EntryNotFoundError:
            continue
        return Path(hub.hf_hub_download(repository, name))
    raise FileNotFoundError(f"{repository} has no {names[0]}")
