"""Shared runs on the Hugging Face hub, whose address is `hf://USER/REPO` or `hf://USER/REPO@REV`."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from czsl_core.common.downloads import bars_on_a_terminal_only
from czsl_core.common.errors import DownloadError, UserError, first_line

logger = logging.getLogger(__name__)

_PREFIX = "hf:/"
"""How an address starts once it is a `Path`, which turns its two slashes into one."""
_FILES = ["recipe.toml", "*.json", "*.safetensors"]
"""What is downloaded. None of it is code."""


def is_address(path: str | Path) -> bool:
    """Return whether `path` is meant as an address on the hub."""
    return Path(path).as_posix().startswith(_PREFIX)


def address_of(folder: Path) -> str | None:
    """Return the address of a snapshot in the hub's cache, or None for any other folder."""
    found = re.search(r"/models--([^/]+)--([^/]+)/snapshots/(\w+)$", folder.absolute().as_posix())
    if found is None:
        return None
    user, name, commit = found.groups()
    return f"hf://{user}/{name}@{commit}"


def download_run(address: str | Path) -> Path:
    """Return the run's folder in the hub's cache. If the hub cannot be reached, a copy there does.

    Raises:
        UserError: The address is malformed, the hub has no run there, or it is out of reach and
            nothing is cached.
    """
    from huggingface_hub import constants, errors, model_info, snapshot_download

    place = Path(address).as_posix().removeprefix(_PREFIX)
    address = f"hf://{place}"
    found = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", place)
    if found is None or ".." in place:
        raise UserError(f"{address} is not of the form hf://USER/REPO or hf://USER/REPO@REVISION.")
    repository, revision = found.groups()
    try:
        info = model_info(repository, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        # Asked first, so that the weights of some other model are not fetched in vain.
        if any(file.rfilename == "run.json" for file in info.siblings or ()):
            with bars_on_a_terminal_only():
                return Path(snapshot_download(repository, revision=revision, allow_patterns=_FILES))
    except errors.RevisionNotFoundError as error:
        raise DownloadError(f"hf://{repository} has no revision '{revision}'.") from error
    except errors.RepositoryNotFoundError as error:
        raise DownloadError(
            f"The Hugging Face hub has no repository {repository} that you can read. If it is "
            "private or gated, log in with `hf auth login`."
        ) from error
    except Exception as error:  # The hub's, its HTTP client's or the disk's.
        problem = (
            f"Cannot get {address} from the Hugging Face hub ({first_line(error).rstrip('.')})"
        )
        with suppress(OSError, ValueError):
            cached = snapshot_download(
                repository, revision=revision, allow_patterns=_FILES, local_files_only=True
            )
            logger.warning(f"{problem}. Using the copy in the cache.")
            return Path(cached)
        raise DownloadError(f"{problem}, and the cache has no copy of it.") from error
    raise UserError(f"{address} is not a run: it has no run.json.")
