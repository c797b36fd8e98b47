"""The section on the long tail: accuracy by a pair's number of training photos."""

from czsl_core import Section
from czsl_report.evaluators.stored import metrics_of
from czsl_report.evidence import Evidence
from czsl_report.page import Page
from czsl_report.plots import BLUE, GREY, ORANGE
from czsl_report.summary import SPLIT_NAMES
from czsl_report.tally import Tally


class ByFrequency(Section):
    """The `long-tail` evaluator's metrics, beside the training counts."""

    title, order, per_column = "Accuracy by frequency", 35, True

    def write(self, evidence: Evidence, page: Page) -> None:
        metrics, split = metrics_of(evidence, "long-tail"), SPLIT_NAMES[evidence.split]
        groups, most = metrics["by_frequency"], metrics["tail"]["most_training_photos"]
        left, right = page.plot(
            "Left: accuracy at the bias chosen on validation data, by how many training photos a "
            f"photo's pair has. Under each bar is its number of {split} photos. Right: the "
            "training pairs, from the commonest to the rarest."
        ).subplots(1, 2, width_ratios=[3, 2])
        colours = [BLUE if group["to"] else ORANGE for group in groups]
        bars = left.bar(range(len(groups)), [g["accuracy"] for g in groups], 0.7, color=colours)
        left.bar_label(bars, fmt="{:.1f}", padding=2)
        names = [
            f"{_span(group['from'], group['to'])}\nn = {group['photos']:,}" for group in groups
        ]
        left.set_xticks(range(len(groups)), names, size=9.5 if len(groups) < 10 else 7)
        top = max(1.08 * max(group["accuracy"] for group in groups), 1)
        left.set(xlabel="Training photos of the pair", ylabel="Accuracy, %", ylim=(0, top))

        trained = Tally.of(evidence).trained
        counts = trained[trained > 0].sort(descending=True).values
        head = int((counts > most).sum())
        right.stairs(counts[:head], range(head + 1), fill=True, color=BLUE, label="head")
        right.stairs(
            counts[head:], range(head, len(counts) + 1), fill=True, color=GREY, label="tail"
        )
        right.set(xlabel="Training pairs, by rank", ylabel="Training photos", xlim=(0, len(counts)))
        if counts[0] > 30 * counts[len(counts) // 2]:
            right.set(yscale="log", ylim=(0.7, None))
        else:
            right.locator_params(integer=True)
        right.legend()

        spans = {"head": f"over {most:,}", "tail": _span(1, most), "unseen": "0"}
        rows = []
        for name, span in spans.items():
            group = metrics[name]
            accuracy = f"{group['accuracy']:.1f}" if group["photos"] else None
            rows.append([name, span, group["photos"], accuracy])
        header = ["Pairs", "Training photos each", f"{split.capitalize()} photos", "Accuracy, %"]
        page.table(header, rows)


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"
