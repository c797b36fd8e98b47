"""Export of a dataset in the benchmarks' layout, so that other people's code can read it."""

import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from czsl_core import SPLITS, Dataset, UserError, load_dataset, utils
from czsl_data.flags import data_settings, refuse_idle_seed
from czsl_data.formats.field_layout import METADATA, SPLIT_FOLDER
from czsl_data.inspection import counts_of


def split_data(path: str | Path, out: str | Path, **flags: Any) -> dict[str, Any]:
    """Write the photos at `path`, with a compositional split, in the benchmarks' layout.

    Args:
        path: A table or a folder of photos. A split of its own is kept, unless `resplit` is set.
        out: A new folder.
        **flags: How to read it: any field of `DataSettings`, such as `attribute_column`.

    Returns:
        The counts that `czsl data split --json` prints.
    """
    with utils.new_folder(Path(out).expanduser()) as folder:
        dataset = load_dataset(data_settings(path, flags))
        refuse_idle_seed(dataset, flags)
        if dataset.columns or dataset.other_attributes:
            raise UserError(
                "The benchmarks' layout has one attribute to a photo, and this has more."
            )
        _write_field_layout(dataset, folder)
    return counts_of(dataset)


def _write_field_layout(dataset: Dataset, folder: Path) -> None:
    import torch

    attributes = list(map(_one_word, dataset.attributes))
    objects = list(map(_one_word, dataset.objects))
    records = []
    with utils.progress_bar("Copying", len(dataset.images)) as advance:
        for row, (attribute, object_) in enumerate(dataset.labels.tolist()):
            records.append(
                {
                    "image": _copy_photo(dataset.path(row), dataset.digests[row], folder),
                    "attr": attributes[attribute],
                    "obj": objects[object_],
                    "set": SPLITS[dataset.splits[row]],
                    "source": dataset.images[row],
                }
            )
            advance(1)
    records += _partial_records(dataset, folder)
    (folder / SPLIT_FOLDER).mkdir()
    for split in SPLITS:
        lines = [f"{attributes[a]} {objects[o]}\n" for a, o in dataset.pairs[split].tolist()]
        (folder / SPLIT_FOLDER / f"{split}_pairs.txt").write_bytes("".join(lines).encode())
    # Through memory: on a full disk torch's own writer raises no OSError.
    metadata = io.BytesIO()
    torch.save(records, metadata)
    (folder / METADATA).write_bytes(metadata.getvalue())


def _partial_records(dataset: Dataset, folder: Path) -> Iterator[dict[str, str]]:
    """Copy the photos with one label, and yield records that the field's code passes over."""
    partial = dataset.partial
    for row, (attribute, object_) in enumerate(partial.labels.tolist()):
        yield {
            "image": _copy_photo(dataset.root / partial.images[row], partial.digests[row], folder),
            "attr": _one_word(dataset.attributes[attribute]) if attribute >= 0 else "",
            "obj": _one_word(dataset.objects[object_]) if object_ >= 0 else "",
            "set": "NA",
            "partial": "train" if dataset.partial_trains[row] else "waiting",
            "source": partial.images[row],
        }


def _copy_photo(photo: Path, digest: str, folder: Path) -> str:
    """Copy a photo under its digest, so that no label shapes a path. Return its path in images/."""
    # One folder deep, as in MIT-States: the field's feature extractor relies on that.
    name = f"{digest[:2]}/{digest}"
    if photo.suffix.lower() in Image.registered_extensions():
        name += photo.suffix.lower()
    copy = folder / "images" / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(photo, copy)
    return name


def _one_word(label: str) -> str:
    """Escape a label for the field's code, which splits at spaces and drops the attribute `NA`."""
    return "na" if label == "NA" else "_".join(label.split())
