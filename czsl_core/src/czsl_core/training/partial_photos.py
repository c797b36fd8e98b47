"""The training photos that have only an attribute or only an object."""

import numpy as np
import torch
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.model.model import Model
from czsl_core.parts.loss import Loss


def takes_partial_samples(part: object) -> bool:
    """Return whether a part is a loss that overrides `Loss.partial`."""
    return isinstance(part, Loss) and type(part).partial is not Loss.partial


def learns_from_partial_rows(model: Model) -> bool:
    return any(map(takes_partial_samples, model.of_kind("loss").values()))


class PartialPhotos:
    """The P photos of a dataset's partial rows that train, if the model can learn from them."""

    def __init__(self, dataset: Dataset, model: Model) -> None:
        partial = dataset.partial
        ids_by_photo: dict[str, list[int]] = {}
        if learns_from_partial_rows(model):
            for row in np.flatnonzero(dataset.partial_trains).tolist():
                ids_by_photo.setdefault(partial.digests[row], []).append(row)
        first_ids = torch.tensor([ids[0] for ids in ids_by_photo.values()], dtype=torch.long)
        self.rows = len(dataset.images) + first_ids
        """[P] each photo's row in `dataset.with_partial_rows()`."""
        self._labels = [partial.labels[ids].tolist() for ids in ids_by_photo.values()]
        self._vocabulary = dataset.vocabulary

    def __len__(self) -> int:
        return len(self.rows)

    def samples(self, photos: Tensor, first_place: int) -> dict[str, Tensor]:
        """Return the fields of a `PartialBatch`, on the CPU.

        Args:
            photos: Indices into `rows`.
            first_place: Where in the micro-batch's inputs these photos begin.
        """
        column_of = self._vocabulary.column_of
        places = []
        labels = []
        excluded = []
        for place, photo in enumerate(photos.tolist(), first_place):
            true_attributes = [attribute for attribute, _ in self._labels[photo] if attribute >= 0]
            for attribute, object_ in self._labels[photo]:
                if attribute < 0:
                    masks = [column_of != column for column in range(len(self._vocabulary.columns))]
                else:
                    mask = column_of != column_of[attribute]
                    mask[true_attributes] = True
                    mask[attribute] = False
                    masks = [mask]
                for mask in masks:
                    places.append(place)
                    labels.append((attribute, object_))
                    excluded.append(mask)
        return {
            "photos": torch.tensor(places),
            "labels": torch.tensor(labels),
            "excluded_attributes": torch.from_numpy(np.stack(excluded)),
        }
