"""The methods of `Run` that answer for new photos."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

from czsl_core.common.errors import UserError, did_you_mean
from czsl_core.common.progress import restored_reporting
from czsl_core.parts.records import Embeddings, LabelEmbeddings
from czsl_core.runs.answers import Answer
from czsl_core.runs.callback import Callback
from czsl_core.runs.deployment import (
    DataFrame,
    Deployment,
    NewWordOptions,
    Pair,
    Photos,
    PredictOptions,
    TableOptions,
    deployment_class,
)
from czsl_core.runs.job import Job

FrameT = TypeVar("FrameT", bound=DataFrame)


class Predicting:
    """The base class of `Run`. Each method hands its work to the installed `Deployment`."""

    job: Job
    callbacks: list[Callback]

    @overload
    def predict(self, photos: FrameT, **options: Unpack[PredictOptions]) -> FrameT: ...

    @overload
    def predict(
        self,
        photos: Photos,
        top_k: int = 5,
        *,
        cache: bool = False,
        **options: Unpack[PredictOptions],
    ) -> list[Answer]: ...

    def predict(
        self,
        photos: Any,
        top_k: int | None = None,
        *,
        cache: bool = False,
        **options: Unpack[PredictOptions],
    ) -> Any:
        """Predict the best pairs for each photo.

        Args:
            photos: Files, folders, files' bytes, PIL images, RGB arrays and tensors, or a
                DataFrame.
            top_k: How many pairs to return per photo: 5 by default. A table's row gets one.
            cache: Keep the files' embeddings in the cache, and use those that it has.
            options: The candidates, the bias and the precision to accept at.

        Returns:
            One `Answer` per photo, in order. A file that cannot be read gets an `error`. For a
            DataFrame, the DataFrame of `predict_table`.
        """
        _refuse_unknown(options, PredictOptions)
        if not isinstance(photos, DataFrame):
            if top_k is None:
                top_k = 5
            return self._deployment.predict(photos, top_k, cache, options)
        if cache:
            raise UserError("`cache` is for photos, and not for a table.")
        if top_k not in (None, 1):
            raise UserError(
                f"A table's row gets one answer, so top_k cannot be {top_k}. For several pairs, "
                "give the photos themselves, as in predict(frame['image'], top_k)."
            )
        return self.predict_table(photos, **options)

    __call__ = predict
    """`run(photos)` is the same as `run.predict(photos)`."""

    def stream(
        self,
        photos: Photos,
        top_k: int = 5,
        *,
        shared: bool = False,
        **options: Unpack[PredictOptions],
    ) -> Iterator[Answer]:
        """Yield the answers of `predict` as they come, holding only a few batches.

        Args:
            photos: As in `predict`. An iterator is read only as far as it is needed.
            top_k: How many pairs to return per photo.
            shared: Divide the work among the processes that torchrun started. Each must give the
                same photos, and gets every answer.
            options: As in `predict`.
        """
        _refuse_unknown(options, PredictOptions)
        return self._deployment.stream(photos, top_k, shared, options)

    def predict_into(
        self,
        out: str | Path,
        photos: Photos,
        top_k: int = 5,
        *,
        resume: bool = False,
        **options: Unpack[PredictOptions],
    ) -> None:
        """Write the answers to a file as they come. Under torchrun, every process must call it.

        Args:
            out: A .csv, .jsonl or .parquet file.
            photos: Files and folders.
            top_k: How many pairs to write per photo.
            resume: Add only the photos that `out` lacks.
            options: As in `predict`.

        Raises:
            UserError: Some photos could not be read. The others' answers are written first.
        """
        _refuse_unknown(options, PredictOptions)
        self._deployment.predict_into(Path(out).expanduser(), photos, top_k, resume, options)

    @overload
    def predict_table(
        self, table: FrameT, out: str | Path | None = None, **options: Unpack[TableOptions]
    ) -> FrameT: ...

    @overload
    def predict_table(
        self,
        table: str | Path | Any,
        out: str | Path | None = None,
        **options: Unpack[TableOptions],
    ) -> list[dict[str, Any]]: ...

    def predict_table(
        self, table: Any, out: str | Path | None = None, **options: Unpack[TableOptions]
    ) -> Any:
        """Add to each row of a table the labels that it lacks. A product's rows get one answer.

        Args:
            table: A file, a DataFrame or a Hugging Face dataset.
            out: A new file to write.
            options: As in `predict`, with `accept` at 0.9 by default. With `fill`, accepted
                answers go to the table's empty cells, and no column is added. The others say how
                to read the table. By default, it is read as the run's training table was.

        Returns:
            For a DataFrame, a copy with the answers. Otherwise, a dict for each row.
        """
        file = Path(out).expanduser() if out else None
        return self._deployment.predict_table(table, file, options)

    def search(
        self, pair: Pair | Sequence[str], photos: Photos, **options: Unpack[NewWordOptions]
    ) -> list[Answer]:
        """Rank photos for a pair, an attribute, an object, or several attributes with an object.

        Args:
            pair: Seen or unseen, as "red handbags", "red" or ("red", "summer", "handbags").
            photos: As in `predict`. Files' embeddings are cached.
            options: Labels to add that have no training photo.

        Returns:
            One `Answer` per photo: best first, and unreadable ones last. It has a prediction for
            each attribute, and the sum of their scores ranks it.
        """
        _refuse_unknown(options, NewWordOptions)
        return self._deployment.search(pair, photos, options)

    def embed_photos(self, photos: Photos) -> Embeddings:
        """Return the embeddings of any number of photos, which are computed in batches.

        Args:
            photos: Files, folders, files' bytes, PIL images, RGB arrays and tensors, as in
                `predict`. Of a table, give the column of paths.

        Returns:
            A tensor [N, W] for each path that the run uses, such as `result["attribute"]`, and the
            backbone's global features as `result.extras["pooled"]`. They are in the order of
            `predict`'s answers, in float32 on the CPU, and not normalised.

        Raises:
            UserError: A photo cannot be read.
        """
        return self._deployment.embed_photos(photos)

    def embed_labels(self, pairs: Path | Iterable[Pair]) -> LabelEmbeddings:
        """Return the embeddings of named pairs, seen or unseen, and of their two labels.

        Args:
            pairs: Names such as "red handbags" or ("red", "handbags"), or the `Path` of a file of
                them. A pair that a file repeats is taken once.

        Returns:
            One row per pair, in order: `result[path]` is the tensor [N, W] that a photo's
            embedding on that path is compared with. It is in float32 on the CPU, and not
            normalised.

        Raises:
            UserError: The run does not have one of the labels.
        """
        return self._deployment.embed_labels(pairs)

    @restored_reporting()
    def calibrate(
        self, data: str | Path | Any = None, *, folds: int | None = None, **flags: Any
    ) -> None:
        """Fit the probabilities and the thresholds of `accept`, and store them in the run's folder.

        Args:
            data: Labelled photos to calibrate on. Those that the run trained on are skipped. By
                default, or if they are the run's own, its validation photos are used.
            folds: Without other photos, how many more models to train on other held-out pairs.
                By default, as many as the run did.
            flags: Fields of `DataSettings` that say how to read `data`. By default, it is read as
                the run's training data was.
        """
        self._deployment.calibrate(data, folds, flags)

    @cached_property
    def _deployment(self) -> Deployment:
        return deployment_class("Prediction")(self.job, self.callbacks)


def _refuse_unknown(options: Mapping[str, object], schema: type) -> None:
    known = schema.__annotations__
    unknown = sorted(options.keys() - known.keys())
    if unknown:
        raise UserError(f"Unknown argument '{unknown[0]}'. {did_you_mean(unknown[0], known)}")
