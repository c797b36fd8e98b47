from collections.abc import Mapping

from torch import Tensor

from czsl_core import Evaluator, Outcome, ScoreBatch


class MeanRank(Evaluator):
    """The true pair's place among the candidates, without bias. 1 is best; a tie counts against."""

    def observe(self, batch: ScoreBatch) -> dict[str, Tensor]:
        true = batch.scores.gather(1, batch.truth[:, None])
        return {"rank": (batch.scores >= true).sum(1)}

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, float | None]:
        sides = {"seen": rows["rank"][outcome.seen], "unseen": rows["rank"][~outcome.seen]}
        return {
            side: float(ranks.double().mean()) if len(ranks) else None
            for side, ranks in sides.items()
        }
