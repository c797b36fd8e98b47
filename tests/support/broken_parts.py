"""Parts with one mistake each. `CAUGHT` says which check must find it, and some of its words."""

import os
import zlib

import torch
import torch.nn.functional as F
from torch import nn

import czsl_core as czsl
from czsl_core.testing import TinyCnn

CAUGHT = []


def caught_by(check, words):
    def note(cls):
        CAUGHT.append((cls, check, words))
        return cls

    return note


class Sound(czsl.Composer):
    def __init__(self, options, context):
        super().__init__(options, context)
        self.layer = nn.Linear(context.width, context.width)

    def forward(self, attributes, objects):
        return self.spoil(self.layer(attributes + objects))

    def spoil(self, x):
        return x


@caught_by("partial-labels", "takes the id of a missing label for a class")
class IndexesWithMissingLabel(czsl.Loss):
    reads = ("attribute",)

    def forward(self, step):
        return {"own": F.cross_entropy(step.logits("attribute"), step.attribute_ids)}

    def partial(self, step, samples):
        log_probs = step.logits_of("attribute", samples.embeddings).log_softmax(1)
        return {"own": -log_probs[torch.arange(len(log_probs)), samples.labels[:, 0]]}


@caught_by("shapes", "The term 'own' of `partial`")
class PartialTermOfWholeBatch(IndexesWithMissingLabel):
    def partial(self, step, samples):
        return {"own": step.logits("attribute").sum(1)}


@caught_by("options", "class Options(Loss.Options)")
class LostWeight(czsl.Loss):
    class Options(czsl.Options):
        pass

    def forward(self, step):
        return {}


@caught_by("shapes", "take every size from the context")
class FixedWidth(Sound):
    def spoil(self, x):
        return x @ torch.eye(300)


@caught_by("shapes", "has the shape [7, 10]. It must be [B, W]")
class EvenWidth(Sound):
    def spoil(self, x):
        return x[:, : x.shape[1] // 2 * 2]


@caught_by("shapes", "changes an argument in place")
class InPlace(Sound):
    def forward(self, attributes, objects):
        return attributes.add_(objects)


@caught_by("shapes", "Guard each log and division")
class DividesByCount(czsl.Debiaser):
    def offsets(self, path):
        return self.context.counts.sum(1).log() if path == "attribute" else None


@caught_by("shapes", "has a pair that is no candidate")
class UnseenLabels(czsl.Augmenter):
    def augment(self, step, partners):
        labels = torch.stack([torch.full_like(step.object_ids, 4), step.object_ids], 1)
        return [czsl.VirtualSamples(embeddings=step.embeddings, labels=labels)]


@caught_by("batch-of-one", "use LayerNorm in place of BatchNorm")
class BatchNormed(Sound):
    def spoil(self, x):
        return F.batch_norm(x, None, None, training=True)


@caught_by("batch-of-one", "depend on the rest of its batch")
class WrongDimension(Sound):
    def spoil(self, x):
        return F.normalize(x, dim=0)


@caught_by("gradients", "No gradient passes")
class Detached(Sound):
    def spoil(self, x):
        return x.detach()


@caught_by("gradients", "nn.ModuleList")
class InAList(Sound):
    def __init__(self, options, context):
        super().__init__(options, context)
        self.more = [nn.Linear(context.width, context.width)]

    def spoil(self, x):
        return self.more[0](x)


@caught_by("gradients", "A gradient is NaN")
class RootOfZero(Sound):
    def spoil(self, x):
        return x + (x - x).sqrt()


@caught_by("determinism", "Draw from torch's own generator")
class Unseeded(Sound):
    def spoil(self, x):
        return x + int.from_bytes(os.urandom(4)) / 2**28


@caught_by("save-and-load", "self.register_buffer")
class Forgetful(Sound):
    steps = 0

    def after_step(self, step):
        self.steps += 1

    def spoil(self, x):
        return x + self.steps


@caught_by("modes", "training=self.training")
class AlwaysDrops(Sound):
    def spoil(self, x):
        return F.dropout(x, 0.5)


@caught_by("modes", "Scoring in eval mode changes")
class LearnsFromTestPhotos(Sound):
    def __init__(self, options, context):
        super().__init__(options, context)
        self.register_buffer("mean", torch.zeros(context.width))

    def spoil(self, x):
        self.mean.lerp_(x.detach().mean(0), 0.1)
        return x


@caught_by("bf16", "far from those in fp32")
class LosesDigits(Sound):
    def spoil(self, x):
        return (x + 4096) - 4095 + 30 * ((x + 4097) - (x + 4096) - 1)


@caught_by("device", "device=INPUT.device")
class MadeOnTheCpu(Sound):
    def spoil(self, x):
        return x * torch.ones(x.shape[1])


@caught_by("device", "self.register_buffer")
class ReadsTheContext(czsl.Debiaser):
    def weights(self, labels):
        return 1 / (1 + self.context.counts[labels[:, 0], labels[:, 1]])


@caught_by("contract", "Mend `grid`")
class WrongGrid(Sound):
    def grid(self, attributes, objects):
        return attributes[:, None] + objects


@caught_by("contract", "depends on which others are asked for")
class CentredPairs(czsl.get_part("labels", "word-mlp")):
    def pairs(self, pairs):
        return (each := super().pairs(pairs)) - each.mean(0)


@caught_by("contract", "against its own C labels")
class FirstPhotosLabels(czsl.Scorer):
    def compare(self, path, images, labels):
        return images[path] @ (labels[0] if labels.dim() == 3 else labels).T


@caught_by("shapes", "with the trait TEXT_TOWER")
class ClaimsText(TinyCnn):
    traits = (czsl.TEXT_TOWER,)


@caught_by("contract", "It ignores --image-size")
class OneSize(TinyCnn):
    def __init__(self, options, context):
        super().__init__(options, czsl.BackboneContext())


class Counts(czsl.Evaluator):
    def observe(self, batch):
        return {"best": batch.scores.amax(1)}

    def summarize(self, outcome, rows):
        return {"best": float(rows["best"].mean())}


@caught_by("shapes", "JSON cannot hold")
class GivesTensors(Counts):
    def summarize(self, outcome, rows):
        return {"best": rows["best"].mean()}


@caught_by("shapes", "gigabytes")
class KeepsScores(Counts):
    def observe(self, batch):
        return {"best": batch.scores}


@caught_by("batch-of-one", "depend on the size of the batches")
class PerBatch(Counts):
    def observe(self, batch):
        return {"best": batch.scores.amax(1) - batch.scores.amax()}


@caught_by("determinism", "Keep nothing on self")
class Accumulates(Counts):
    photos = 0

    def summarize(self, outcome, rows):
        self.photos += len(outcome.seen)
        return {"photos": self.photos}


@caught_by("photo-order", "depends on the order of the photos")
class RunningMean(Counts):
    def summarize(self, outcome, rows):
        mean = 0.0
        for right in outcome.right().tolist():
            mean = 0.9 * mean + 0.1 * right
        return {"accuracy": mean}


@caught_by("candidate-order", "Count a tie against the true pair")
class FirstOfATie(Counts):
    def observe(self, batch):
        return {"best": (batch.scores.argmax(1) == batch.truth).float()}


@caught_by("renamed-labels", "depends on the labels' ids")
class DistanceBetweenIds(Counts):
    def summarize(self, outcome, rows):
        errors = outcome.predictions()[:, 0] - outcome.labels
        return {"distance": float(errors.abs().double().mean())}


@caught_by("bounds", "an area is negative if its x values descend")
class NegativeAuc(Counts):
    def summarize(self, outcome, rows):
        seen, unseen = outcome.accuracies(outcome.biases())
        return {"auc": 100 * float(torch.trapezoid(unseen, seen))}


@caught_by("device", "device=INPUT.device")
class CountsOnTheCpu(Counts):
    def observe(self, batch):
        return {"best": (batch.truth == torch.arange(len(batch.truth))).float()}


@caught_by("shapes", "Every name gets the same vector")
class OneVector(czsl.WordSource):
    def vectors(self, names):
        return torch.ones(len(names), 3)


@caught_by("contract", "from the name alone")
class ByPosition(czsl.WordSource):
    def vectors(self, names):
        return torch.tensor([[i, zlib.crc32(name.encode()) % 9.0] for i, name in enumerate(names)])


@caught_by("recognition", "take over others' data")
class Greedy(czsl.DataFormat):
    def recognises(self, path):
        return True

    def read(self, path, settings):
        return czsl.Records(path, ["absent.png"], ["red"], ["car"])


@caught_by("reading", "There is no absent.png")
class LosesPhotos(Greedy):
    pass


@caught_by("writing", "Add it to `page`")
class ReturnsHtml(czsl.Section):
    def write(self, evidence, page):
        return f"<p>{evidence.split}</p>"


@caught_by("gradients", "for the name of a submodule")
class RateOfNothing(Sound):
    def rate_factors(self):
        return {"layers": 0.1}


@caught_by("shapes", "must give rows of context.train_labels")
class PartnersPastTheEnd(czsl.Loss):
    def choose_partners(self, labels, progress):
        return torch.full((len(labels), 3), len(self.context.train_labels))

    def forward(self, step):
        return {}


@caught_by("shapes", "Guard each log and division")
class BreaksInItsLastPhase(czsl.Loss):
    def forward(self, step):
        return {"term": step.logits("direct").sum(1) / (1 - step.progress.phase)}


@caught_by("contract", "token states depend on which others")
class CentredTokens(czsl.get_part("labels", "vectors")):
    def token_states(self, pairs):
        states = self.pairs(pairs)[:, None]
        return states - states.mean(0)


@caught_by("shapes", "Every pair gets the same feasibility")
class RatesAllAlike(czsl.FeasibilityFilter):
    def feasibility(self):
        return torch.ones(self.context.counts.shape)


@caught_by("device", "device=INPUT.device")
class MixesCountsAndLabels(czsl.FeasibilityFilter):
    def feasibility(self):
        attributes, objects = self.context.parts["labels"].primitives()
        return attributes @ objects.T + self.context.counts


@caught_by("shapes", "It must be [B, C]")
class KeepsTheBest(czsl.Adaptation):
    def start(self, candidates):
        return lambda images, scores: scores.amax(1)


@caught_by("contract", "Keep all state in what `start` returns")
class RemembersStreams(czsl.Adaptation):
    photos = 0

    def start(self, candidates):
        def adapt(images, scores):
            self.photos += len(scores)
            return scores * self.photos

        return adapt


@caught_by("device", "device=INPUT.device")
class AdaptsOnTheCpu(czsl.Adaptation):
    def start(self, candidates):
        return lambda images, scores: scores + torch.arange(len(candidates.pairs))
