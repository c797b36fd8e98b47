"""Writes a dataset in the field's layout, so that other people's code can read it."""

import io
import shutil
from pathlib import Path

from czsl_core.console import progress_bar
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.field_layout import METADATA, SPLIT_FOLDER
from czsl_core.data.new_folder import new_folder
from czsl_core.data.photos import SUFFIXES


def write_field_layout(dataset: Dataset, out: Path) -> None:
    """Photos are copied under their digests, so that no label or user's path shapes a path."""
    import torch

    attributes = list(map(_one_word, dataset.attributes))
    objects = list(map(_one_word, dataset.objects))
    records = []
    with new_folder(out) as folder, progress_bar("Copying", len(dataset.images)) as advance:
        (folder / "images").mkdir()
        (folder / SPLIT_FOLDER).mkdir()
        for index, (attribute, thing) in enumerate(dataset.labels.tolist()):
            suffix = dataset.path(index).suffix.lower()
            digest = dataset.digests[index]
            # One folder deep, as in MIT-States: the field's feature extractor relies on that.
            image = f"{digest[:2]}/{digest}{suffix if suffix in SUFFIXES else ''}"
            (folder / "images" / digest[:2]).mkdir(exist_ok=True)
            shutil.copyfile(dataset.path(index), folder / "images" / image)
            records.append(
                {
                    "image": image,
                    "attr": attributes[attribute],
                    "obj": objects[thing],
                    "set": SPLITS[dataset.splits[index]],
                    "source": dataset.images[index],
                }
            )
            advance(1)
        for split in SPLITS:
            lines = [f"{attributes[a]} {objects[o]}\n" for a, o in dataset.pairs[split].tolist()]
            (folder / SPLIT_FOLDER / f"{split}_pairs.txt").write_bytes("".join(lines).encode())
        # Through memory: on a full disk torch's own writer raises no OSError.
        metadata = io.BytesIO()
        torch.save(records, metadata)
        (folder / METADATA).write_bytes(metadata.getvalue())


def _one_word(label: str) -> str:
    """The field's code cuts pairs at spaces, and leaves out an attribute that is spelt `NA`."""
    return "na" if label == "NA" else "_".join(label.split())
