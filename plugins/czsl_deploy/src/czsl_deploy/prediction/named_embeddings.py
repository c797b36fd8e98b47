"""The embeddings of photos and of named pairs, for `Run.embed_photos` and `Run.embed_labels`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from czsl_core import DataFrame, Embeddings, Job, LabelEmbeddings, Pair, Photos, UserError
from czsl_core.utils import progress_bar, without_pillows_warnings
from czsl_deploy.prediction.candidates import pair_ids
from czsl_deploy.prediction.embedding import PhotoEmbedder
from czsl_deploy.prediction.photo_inputs import listed_photos


def embed_photos(job: Job, photos: Photos) -> Embeddings:
    """Return the embeddings [N, W] of photos on the CPU. One that cannot be read is an error."""
    if isinstance(photos, DataFrame):
        raise UserError("Give the table's photos themselves, as in embed_photos(frame['image']).")
    listed = listed_photos(photos)
    if not listed:
        raise UserError("There are no photos to embed.")
    embedder = PhotoEmbedder(job)
    done = []
    with (
        job.runtime.working(),
        without_pillows_warnings(),
        progress_bar("Photos", len(listed)) as advance,
    ):
        batches = embedder.batched(enumerate(listed))
        for batch in embedder.embedded(batches, job.frozen_pass(len(listed))):
            if batch.bad:
                index, _, error = batch.bad[0]
                raise UserError(f"{error} It is at index {index} of the {len(listed):,} photos.")
            assert batch.embeddings is not None
            done.append(_on_cpu(batch.embeddings))
            advance(len(batch.good))
    return _concatenated(done)


@torch.no_grad()
def embed_labels(job: Job, pairs: Path | Iterable[Pair]) -> LabelEmbeddings:
    """Return the embeddings [N, W] of each pair, of its attribute and of its object, on the CPU."""
    ids = torch.tensor(pair_ids(job.dataset.vocabulary, pairs))
    if not len(ids):
        raise UserError("There are no pairs to embed.")
    model = job.model.eval()
    pair_embeddings = None
    with job.runtime.working(), job.runtime.autocast():
        attributes, objects = model.labels.primitives()
        if model.labels.embeds_pairs or model.zero_shot is not None:
            pair_embeddings = model.embed_pairs(ids).cpu()
    return LabelEmbeddings(
        attribute=attributes.float().cpu()[ids[:, 0]],
        object=objects.float().cpu()[ids[:, 1]],
        pair=pair_embeddings,
    )


def _on_cpu(embeddings: Embeddings) -> Embeddings:
    """Keep the paths and the global feature. Other extras, such as tokens, can be very large."""
    kept = Embeddings(**embeddings.present(), extras={"pooled": embeddings.extras["pooled"]})
    return kept.apply(Tensor.cpu)


def _concatenated(batches: Sequence[Embeddings]) -> Embeddings:
    paths = {path: torch.cat([batch[path] for batch in batches]) for path in batches[0].present()}
    pooled = torch.cat([batch.extras["pooled"] for batch in batches])
    return Embeddings(**paths, extras={"pooled": pooled})
