"""The answers for a table's rows, from its photos and from the labels that it has."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from czsl_core import BadPhoto
from czsl_core.utils import open_photo
from czsl_data import Catalogue
from czsl_deploy.catalogue.pooling import Pool, Pooled
from czsl_deploy.catalogue.targets import Target
from czsl_deploy.decision import Thresholds
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker


@dataclass(frozen=True)
class RowAnswer:
    """One target's answer for one row. The defaults are those of a row without a readable photo."""

    labels: Sequence[str] = ()
    """The predicted label, or all that the table gives."""
    probability: float | None = None
    accepted: bool = False
    source: str | None = None
    """"given", "photo" or "new word"."""


@dataclass(frozen=True)
class TableAnswers:
    by_target: list[list[RowAnswer]]
    """For each target, each row's answer."""
    errors: dict[str, str]
    """Why each unreadable photo could not be read."""


def answer_rows(
    table: Catalogue,
    targets: Sequence[Target],
    predictor: Predictor,
    ranker: Ranker,
    thresholds: Thresholds,
) -> TableAnswers:
    """Score the photos of the rows that lack a label, and only check the others.

    Args:
        table: The rows.
        targets: The attribute columns, and then the object.
        predictor: Reads and embeds the photos.
        ranker: Scores the candidate pairs.
        thresholds: Say which answers are accepted.
    """
    object_only = {position for position, row in enumerate(table.rows) if row.product_photos}
    rows_of = defaultdict(list)
    for position, row in enumerate(table.rows):
        answerable = targets[-1:] if position in object_only else targets
        if any(target.groups[position] not in target.given for target in answerable):
            for photo in row.photos + row.product_photos:
                rows_of[photo].append(position)

    errors = {}
    for photo in dict.fromkeys(photo for row in table.rows for photo in row.photos):
        if photo not in rows_of:
            try:
                open_photo(photo, draft=True)
            except BadPhoto as error:
                errors[photo] = str(error)
    pool = Pool(targets, list(rows_of.values()), object_only)
    for answer in predictor.stream(list(rows_of), ranker, pool, shared=True):
        if answer.error:
            errors[str(answer.image)] = answer.error
        else:
            pool.add(answer)

    by_target = []
    for index, target in enumerate(targets):
        pooled = pool.decisions(index, ranker.vocabulary, thresholds)
        by_group = {group: _predicted(answer, target, ranker) for group, answer in pooled.items()}
        for group, labels in target.given.items():
            by_group[group] = RowAnswer(labels, probability=1.0, accepted=True, source="given")
        by_target.append([by_group.get(group, RowAnswer()) for group in target.groups])
    return TableAnswers(by_target, errors)


def _predicted(answer: Pooled, target: Target, ranker: Ranker) -> RowAnswer:
    if target.is_object:
        name = ranker.vocabulary.objects[answer.label]
        is_new = ranker.is_new(object_=answer.label)
    else:
        name = ranker.vocabulary.cells[answer.label]
        is_new = ranker.is_new(attribute=answer.label)
    source = "new word" if is_new else "photo"
    return RowAnswer([name], round(answer.probability, 6), answer.accepted, source)
