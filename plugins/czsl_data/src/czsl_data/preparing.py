"""Assembly of a public benchmark from the archives that the user has."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from czsl_core import SPLITS, DataSettings, UserError, utils
from czsl_data.archives import members_of
from czsl_data.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from czsl_data.formats.field_layout import METADATA, SPLIT_FOLDER, FieldLayout
from czsl_data.inspection import counts_of
from czsl_data.loading.building import build_dataset

logger = logging.getLogger(__name__)

_SPLIT_FILES = [(METADATA,), *((SPLIT_FOLDER, f"{split}_pairs.txt") for split in SPLITS)]


def prepare_benchmark(
    name: str, archives: Sequence[str | Path], out: str | Path, *, allow_other_counts: bool = False
) -> dict[str, Any]:
    """Build a public benchmark from its archives, and check its counts against the papers'.

    Args:
        name: "mit-states", "ut-zappos", "cgqa" or "vaw-czsl".
        archives: Zip or tar files, or the folders that they unpack to, in any order.
        out: A new folder.
        allow_other_counts: Build it even if the counts are not the published ones.

    Returns:
        What `czsl data prepare --json` prints: the counts, their `version` and `differences`.
    """
    benchmark = find_benchmark(name)
    if isinstance(archives, str | Path):
        archives = [archives]
    sources = [Path(each).expanduser() for each in archives]
    for source in sources:
        if not source.exists():
            raise UserError(f"Cannot find {source}.\n{benchmark.describe()}")
    with utils.new_folder(Path(out).expanduser()) as folder:
        _copy_split(benchmark, sources, folder)
        try:
            records = FieldLayout().read(folder, DataSettings())
        except UserError as error:
            raise UserError(str(error).replace(str(folder), f"the archive's {name}")) from error
        counts = counts_of(build_dataset(records, [""] * len(records.images), DataSettings()))
        version = _nearest_version(benchmark, counts)
        differences = _differences(counts, benchmark.versions[version])
        if differences and not allow_other_counts:
            raise UserError(
                f"These are not the published counts of {benchmark.title}: "
                f"{'; '.join(differences)}. Metrics on this data would not compare with "
                "the papers'. Check the archives, or build it anyway: --allow-other-counts."
            )
        _copy_photos(benchmark, sources, folder, set(records.images))
    return {**counts, "version": None if differences else version, "differences": differences}


def _nearest_version(benchmark: Benchmark, counts: Mapping[str, Any]) -> str:
    def share_that_differs(version: str) -> float:
        published = benchmark.versions[version]
        return len(_differences(counts, published)) / len(published)

    return min(benchmark.versions, key=share_that_differs)


def _copy_split(benchmark: Benchmark, sources: Sequence[Path], folder: Path) -> None:
    others = {each.folder for each in BENCHMARKS.values()} - {benchmark.folder}
    found: dict[tuple[str, ...], set[bytes]] = defaultdict(set)
    for member in members_of(sources):
        for tail in _SPLIT_FILES:
            above = member.parts[: -len(tail)]
            if member.parts[-len(tail) :] == tail and not others.intersection(above[-1:]):
                found[tail].add(member.read())
    (folder / SPLIT_FOLDER).mkdir()
    for tail in _SPLIT_FILES:
        if len(found[tail]) != 1:
            problem = "several different versions of" if found[tail] else "no"
            raise UserError(
                f"The archives hold {problem} {'/'.join(tail)} for this benchmark.\n"
                f"{benchmark.describe()}"
            )
        folder.joinpath(*tail).write_bytes(found[tail].pop())


def _differences(counts: Mapping[str, Any], published: Mapping[str, int]) -> list[str]:
    differences = []
    for key, expected in published.items():
        quantity, _, split = key.partition(".")
        count = counts[quantity][split] if split else counts[quantity]
        if count != expected:
            where = f" in {split}" if split else ""
            differences.append(f"{count:,} {quantity.replace('_', ' ')}{where}, not {expected:,}")
    return differences


def _copy_photos(
    benchmark: Benchmark, sources: Sequence[Path], folder: Path, images: set[str]
) -> None:
    """Copy each record's photo: the member whose path ends with its `image` or `_image`."""
    images_by_suffix: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for entry in FieldLayout.load_metadata(folder / METADATA):
        image = Path("images", entry["image"].replace("\\", "/")).as_posix()
        if image not in images:
            continue
        windows = PureWindowsPath(entry["image"])  # Knows both kinds of slash, and drives.
        if windows.anchor or ".." in windows.parts or not windows.parts or "\0" in image:
            raise UserError(f"The metadata names a photo outside images/: {entry['image']!r}.")
        for source in (entry["image"], entry.get("_image", entry["image"])):
            images_by_suffix[_plain_parts(PureWindowsPath(source).parts)].add(image)
    missing = set(images)
    is_square = False
    with utils.progress_bar("Copying", len(images)) as advance:
        for member in members_of(sources):
            parts = _plain_parts(member.parts)
            is_square |= "ut-zap50k-images-square" in member.parts
            endings = (images_by_suffix.get(parts[start:]) for start in range(len(parts)))
            targets = next(filter(None, endings), set()) & missing
            if len(targets) > 1:  # Names that differ only in case or underscores are not copies.
                exact = {image for image in targets if image.endswith(f"/{member.parts[-1]}")}
                targets = exact or targets
            content = member.read() if targets else b""
            for image in targets:
                (folder / image).parent.mkdir(parents=True, exist_ok=True)
                (folder / image).write_bytes(content)
            missing -= targets
            advance(len(targets))
    if missing:
        raise UserError(
            f"The archives lack {len(missing):,} of the {len(images):,} photos: "
            f"{utils.listed(sorted(missing), limit=3)}. Give every part of a download, and "
            f"unpack an archive that holds other archives.\n{benchmark.describe()}"
        )
    if is_square:
        logger.warning("These are the square edition's photos. The papers use the 136 × 102 ones.")


def _plain_parts(parts: Sequence[str]) -> tuple[str, ...]:
    """Normalise a path. The dot that ends a folder's name is dropped by some, or spelt %2E."""
    return tuple(utils.plain_file_name(each.replace("%2E", ".").rstrip(".")) for each in parts)
