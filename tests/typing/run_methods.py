"""What a type checker must know of a `Run`. `mypy` checks this file, and nothing runs it.

An ignore that is not needed is an error, so each one asserts that its line is rejected.
"""

from pathlib import Path
from typing import assert_type

from czsl_core import Answer, Dataset, Embeddings, LabelEmbeddings, Model, Step, load_run


def a_loaded_run_has_typed_methods(path: Path, photos: list[Path]) -> None:
    assert_type(load_run(path).predict(photos), list[Answer])
    run = load_run(path)
    assert_type(run.predict(photos, top_k=3, accept=0.9, pairs=["red shoes"]), list[Answer])
    assert_type(next(run.stream(photos)), Answer)
    assert_type(run.search("red shoes", photos), list[Answer])
    assert_type(run.embed_photos(photos), Embeddings)
    assert_type(run.embed_labels([("red", "shoes")]), LabelEmbeddings)
    assert_type(run.model, Model)
    assert_type(run.dataset, Dataset)
    assert_type(run.training_step().step, Step)


def mistakes_are_rejected(path: Path, photos: list[Path]) -> None:
    run = load_run(path)
    run.predict(photos, acept=0.9)  # type: ignore[call-overload]
    run.predict(photos, accept="high")  # type: ignore[call-overload]
    run.stream(photos, feasable=True)  # type: ignore[call-arg]
    run.perdict(photos)  # type: ignore[attr-defined]
