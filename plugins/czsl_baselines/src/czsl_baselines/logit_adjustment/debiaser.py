"""The logit-adjusted loss."""

from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.papers import LOGIT_ADJUSTMENT
from czsl_core import PAIR_PATHS, Context, Debiaser


class LogitAdjust(Debiaser):
    """Adds τ·log π to each logit in training, where π is the label's share of the training photos.

    The model's own scores then need not favour common labels. A label with no photo is counted as
    having one.
    """

    paper = LOGIT_ADJUSTMENT

    class Options(Debiaser.Options):
        strength: float = Field(
            1.0,
            ge=0,
            description="The scale τ of the adjustment. At 1, it aims at balanced accuracy.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)

        def adjustment(counts: Tensor) -> Tensor:
            prior = counts.clamp_min(1) / len(context.train_labels)
            return nn.Buffer(options.strength * prior.log(), persistent=False)

        counts = context.counts
        self.attribute, self.object = adjustment(counts.sum(1)), adjustment(counts.sum(0))
        self.pair = adjustment(counts[tuple(context.seen_pairs.T)])

    def offsets(self, path: str) -> Tensor:
        return self.get_buffer("pair" if path in PAIR_PATHS else path)
