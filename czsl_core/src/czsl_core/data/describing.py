"""Sentences about a dataset. This file imports no numpy, since `czsl --help` imports it."""


def describe_partial_photos(train: int, waiting: int) -> str:
    """Return a sentence on the counts that `Dataset.count_partial_photos` gives."""
    total = f"{train + waiting:,} photos have only an attribute or only an object"
    if not waiting:
        return f"{total}, and all of them train."
    return (
        f"{total}: {train:,} train, and {waiting:,} wait for `czsl refit`, since they could give "
        "away a pair or a photo of val or test."
    )
