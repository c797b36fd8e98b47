"""Finding a model: in a local folder, or on the Hugging Face hub."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from czsl_core.common.errors import DownloadError, UserError, first_line
from czsl_core.common.files import cache_folder, write_json
from czsl_core.common.progress import bar_display

logger = logging.getLogger(__name__)


def local_model(name: str, beside: Path = Path()) -> Path | None:
    """Return the path that a model's name means, or None if it means a published model.

    A name that starts with `/`, `.` or `~` is always a path, which need not exist. Any other name
    is a path only if it leads to a file, or to a folder that has a model's configuration. So an
    unrelated folder, such as a run's, does not hide a published model of the same name.

    Args:
        name: The model's name, as the user wrote it.
        beside: The folder that a relative path starts from.
    """
    path = beside / Path(name).expanduser()
    if Path(name).is_absolute() or name.startswith((".", "~")) or path.is_file():
        return path
    if any(path.glob("*config.json")) or (path / "modules.json").is_file():
        return path
    return None


def download(repository: str, *patterns: str, advice: str = "") -> Path:
    """Fetch a model repository's files into the hub's cache, and return their folder.

    If the cache already has a revision of the repository, missing files are fetched from that
    revision, and never from a newer one. No network is needed for cached files that are named in
    full, or whose patterns have been fetched before. If the hub cannot be reached, the folder may
    hold only some of the files, so check for those that you need.

    Args:
        repository: Such as `google/siglip-base-patch16-224`.
        patterns: The files to fetch, such as `*.json`. A pattern may match none.
        advice: A sentence on how to give a local copy, for the error's message.

    Raises:
        DownloadError: The files are not cached, and could not be downloaded.
    """
    from huggingface_hub import constants, model_info, snapshot_download

    receipt = _receipt(repository, patterns)
    with suppress(OSError, ValueError):
        place, names = json.loads(receipt.read_bytes())
        if all(Path(place, name).is_file() for name in names):
            return Path(place)
    cached_revision = None
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(repository, allow_patterns=[], local_files_only=True))
        cached_revision = folder.name
        if all((folder / pattern).is_file() for pattern in patterns):
            return folder
    try:
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        info = model_info(repository, revision=cached_revision, timeout=timeout)
        revision = info.sha if cached_revision else None
        logger.info(f"Fetching {', '.join(patterns)} of {repository}.")
        with bars_on_a_terminal_only():
            place = snapshot_download(repository, revision=revision, allow_patterns=list(patterns))
    except Exception as error:  # The hub's, its HTTP client's or the disk's.
        with suppress(OSError, ValueError):
            place = snapshot_download(
                repository, allow_patterns=list(patterns), local_files_only=True
            )
            if any(any(Path(place).glob(pattern)) for pattern in patterns):
                return Path(place)
        reason = first_line(error).rstrip(".")
        if Path(repository).is_dir():
            advice = f"The folder of that name holds no model's configuration. {advice}"
        raise DownloadError(
            f"Cannot get {', '.join(patterns)} of '{repository}' from the Hugging Face hub "
            f"({reason}). {advice}".strip()
        ) from error
    names = [path.relative_to(place).as_posix() for path in Path(place).rglob("*")]
    fetched = [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
    with suppress(UserError):  # Without a receipt, the next call only has to ask the hub again.
        write_json(receipt, [place, fetched])
    return Path(place)


def _receipt(repository: str, patterns: tuple[str, ...]) -> Path:
    """Return the file that records which of a repository's files these patterns matched."""
    from huggingface_hub import constants

    key = json.dumps([constants.HF_HUB_CACHE, repository, patterns])
    digest = hashlib.sha256(key.encode()).hexdigest()[:24]
    return cache_folder() / "downloads" / f"{digest}.json"


@contextmanager
def bars_on_a_terminal_only() -> Iterator[None]:
    """Hide the hub's progress bars wherever czsl shows none of its own."""
    from huggingface_hub import utils

    hide = not bar_display.get() and not utils.are_progress_bars_disabled()
    if hide:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            utils.enable_progress_bars()
