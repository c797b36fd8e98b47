"""The `Deployment` behind `Run.predict` and its siblings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl_core import (
    Answer,
    Callback,
    DataFrame,
    Deployment,
    Embeddings,
    Job,
    LabelEmbeddings,
    NewWordOptions,
    Pair,
    Photos,
    PredictOptions,
    RunFolder,
    Settings,
    TableOptions,
)
from czsl_deploy.calibration.recalibration import calibrate
from czsl_deploy.catalogue.tagging import tag
from czsl_deploy.output.bulk import predict_into
from czsl_deploy.prediction.named_embeddings import embed_labels, embed_photos
from czsl_deploy.prediction.options import prepare_ranking
from czsl_deploy.prediction.photo_inputs import expanded, listed_photos
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.search import search
from czsl_deploy.retraining.settings import refit_settings


class CalibratedDeployment(Deployment):
    """Answers with calibrated probabilities. It keeps the encoded labels between calls."""

    def __init__(self, job: Job, callbacks: Sequence[Callback]) -> None:
        super().__init__(job, callbacks)
        self.predictor = Predictor(job, callbacks)

    def predict(
        self, photos: Photos, top_k: int, cache: bool, options: PredictOptions
    ) -> list[Answer]:
        ranker, best_pairs = prepare_ranking(self.predictor, top_k, options)
        if cache:
            return self.predictor.through_cache(listed_photos(photos), ranker, best_pairs)
        return list(self.predictor.stream(listed_photos(photos), ranker, best_pairs, shared=False))

    def stream(
        self, photos: Photos, top_k: int, shared: bool, options: PredictOptions
    ) -> Iterator[Answer]:
        ranker, best_pairs = prepare_ranking(self.predictor, top_k, options)
        if isinstance(photos, Iterator):
            return self.predictor.stream(expanded(photos), ranker, best_pairs, shared)
        return self.predictor.stream(listed_photos(photos), ranker, best_pairs, shared)

    def predict_into(
        self, out: Path, photos: Photos, top_k: int, resume: bool, options: PredictOptions
    ) -> None:
        ranker, best_pairs = prepare_ranking(self.predictor, top_k, options)
        predict_into(out, photos, self.predictor, ranker, best_pairs, resume)

    def predict_table(self, table: Any, out: Path | None, options: TableOptions) -> Any:
        edits = tag(self.predictor, table, out, options).edits
        if isinstance(table, DataFrame):
            return edits.applied_to(table)
        return edits.records()

    def search(
        self, pair: Pair | Sequence[str], photos: Photos, options: NewWordOptions
    ) -> list[Answer]:
        return search(self.predictor, pair, photos, options)

    def embed_photos(self, photos: Photos) -> Embeddings:
        return embed_photos(self.job, photos)

    def embed_labels(self, pairs: Path | Iterable[Pair]) -> LabelEmbeddings:
        return embed_labels(self.job, pairs)

    def calibrate(self, data: Any, folds: int | None, flags: Mapping[str, Any]) -> None:
        calibrate(self.job, data, folds, flags)
        self.predictor = Predictor(self.job, self.callbacks)  # It reads the new calibration.

    @classmethod
    def refit_settings(
        cls, source: RunFolder, settings: Settings, data: Path | None, overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        return refit_settings(source, settings, data, overrides)
