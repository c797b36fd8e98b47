"""Any part works with any other: a set of runs in which every two registered parts meet."""

import itertools
import random
from dataclasses import replace
from functools import cache

import pytest
import torch

import tiny_clip
from czsl_core import get_part, resolve
from czsl_core.data.loading import load_dataset
from czsl_core.model import assembly
from czsl_core.plugins.registry import Registry
from czsl_core.runtime.runtime import Runtime
from czsl_core.testing.tiny import TinyCnn, TinyVit
from czsl_core.training.batches import Batches
from czsl_core.training.objective import Objective
from kit import narrow, small

KINDS = ("labels", "encoder", "composer", "scorer", "augmenter", "loss", "debiaser")
KINDS += ("filter", "adaptation")
PLAIN = {"backbone": "cnn", "labels": "vectors", "encoder": "mlp", "composer": "cot-linear"}
PLAIN |= {"scorer": "similarity", "loss": "cross-entropy"}
"""What a run gets where no part of that kind has anything new to meet."""
STACKED = ("augmenter", "loss")
BACKBONES = {"cnn": lambda: TinyCnn, "vit": lambda: TinyVit}
BACKBONES["clip"] = lambda: f"open-clip:{tiny_clip.random_clip()}"


def installed():
    found = Registry()
    found.add_installed()
    assert not found.failures
    names = {kind: [entry.name for entry in found.of_kind(kind)] for kind in KINDS}
    return {"backbone": list(BACKBONES), **names}


@cache
def needs(part):
    if part[0] == "backbone":
        return []
    cls = get_part(*part)
    return [*cls.requires_parts, *[("backbone", "clip")] * bool(cls.requires)]


def with_needs(parts):
    return {*parts, *(need for part in parts for need in needs(part))}


def possible(parts):
    """Whether each part's stated needs can be met, by these parts or by kinds not yet chosen."""
    single = [kind for kind, _ in with_needs(parts) if kind not in STACKED]
    return len(single) == len(set(single))


def meetings(parts):
    return set(itertools.combinations(sorted(parts), 2))


def covering(names):
    """Greedily, runs that hold every possible two parts, two augmenters or losses included.

    Each comes with those of its parts that meet another for the first time.
    """
    everything = [(kind, name) for kind, each in names.items() for name in each]
    left = {m for m in meetings(everything) if m[0][0] != m[1][0] or m[0][0] in STACKED}
    left, draw, runs = set(filter(possible, left)), random.Random(0), []

    def holding(wanted):
        parts = with_needs(wanted)

        def gain(part):
            return sum(tuple(sorted([part, other])) in left for other in parts)

        for kind in sorted(names, key=lambda kind: -len(names[kind])):
            for _ in range(1 + (kind in STACKED) - sum(part[0] == kind for part in parts)):
                free = [(kind, name) for name in names[kind] if possible({*parts, (kind, name)})]
                best = max(draw.sample(free, len(free)), key=gain)
                parts = with_needs({*parts, best}) if gain(best) else parts
        return parts | {each for each in PLAIN.items() if each[0] not in dict(parts)}

    while left:
        parts = sorted(holding(min(left)))
        meeting = {part for two in meetings(parts) & left for part in two}
        runs.append(pytest.param(parts, meeting, id="+".join(name for _, name in parts)))
        left -= meetings(parts)
    return runs


dataset_of = cache(load_dataset)


def assembled(parts):
    flags = {kind: [name for own, name in parts if own == kind] for kind, _ in parts}
    flags = {kind: names if kind in STACKED else names[0] for kind, names in flags.items()}
    forced = {f"augmenter.{name}.start": 0 for name in flags.get("augmenter", ())}
    forced |= {"augmenter.maa.probability": 1} if ("augmenter", "maa") in parts else {}
    forced |= narrow(parts) | {"train.batch_size": 12}
    if any(get_part(*part).uses_words for part in parts if part[0] in ("labels", "filter")):
        flags["words"], forced["words.random.width"] = "random", 11
    for path in ("attribute", "object"):
        if flags["labels"] in ("oadis", "operators", "rapr"):
            forced[f"paths.{path}.loss"] = 1  # Some of their weights serve these paths alone.
    flags["backbone"] = BACKBONES[flags["backbone"]]()
    settings = resolve(**small(forced, small_words=False, **flags))
    dataset, backbone = dataset_of(settings.config.data), assembly.build_backbone(settings)
    words = assembly.look_up_words(settings, dataset, backbone)
    model = assembly.assemble(settings, dataset, backbone, words)
    batches = Batches(model, dataset, settings.config, Runtime(settings.config.runtime))
    torch.manual_seed(0)
    return model.train(), batches, (settings, dataset, model), words


def shifted(tensor):
    """Each row gets its own shift, since a softmax hardly notices one that all rows share."""
    shifts = torch.arange(tensor.numel()).sin().reshape(tensor.shape)
    return tensor + shifts * tensor.abs().mean()


# By kind, the methods through which a part acts, and how to spoil what each gives.
SPOILERS = {
    "encoder": {"forward": lambda out: replace(out.apply(shifted), extras=out.extras)},
    "composer": {"forward": shifted},
    "labels": {"pairs": shifted},
    "scorer": {"compare": shifted},
    "augmenter": {"augment": lambda out: []},
    "loss": {"forward": lambda out: {name: value + 1 for name, value in out.items()}},
    "debiaser": {"weights": lambda out: None, "offsets": lambda out: None},
}


@pytest.mark.parametrize(("parts", "meeting"), covering(installed()))
def test_every_tensor_learns_and_every_part_counts(parts, meeting):
    model, batches, built, words = assembled(parts)
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    objective, optimizer = Objective(model), torch.optim.Adam(trained.values(), 1e-2)
    for part in model.all_parts():
        part.on_train_start()
    waiting = set(trained)
    for piece in itertools.islice(batches.epoch(0), 3):
        optimizer.zero_grad()
        loss = objective(piece)
        assert loss.isfinite()
        loss.backward()
        waiting -= {n for n, each in trained.items() if each.grad is not None and each.grad.any()}
        optimizer.step()
        with torch.no_grad():
            for part in model.all_parts():
                part.after_step(objective.step)
        if not waiting and ("scorer", "tmn") not in parts:  # Its gates start shut.
            break
    assert not waiting
    for part in model.all_parts():
        part.on_epoch_start(replace(piece.progress, epoch=1, fraction=0.5))

    @torch.no_grad()
    def loss_now():
        torch.manual_seed(1)
        return float(objective(piece))

    for weight in model.scorer.parameters() if ("scorer", "tmn") in parts else ():
        weight.detach().add_(0.3 * torch.randn_like(weight))  # Or it scores all labels alike.
    model.eval()
    whole = loss_now()
    assert loss_now() == whole
    for kind, name in (part for part in sorted(meeting) if part[0] in SPOILERS):
        part = model.of_kind(kind)[name]
        if name == "ridge" and name not in objective.terms:
            continue  # This encoder has no matrix to keep small.
        with pytest.MonkeyPatch.context() as patch:
            for method, spoil in SPOILERS[kind].items():
                real = getattr(part, method)
                patch.setattr(part, method, lambda *a, f=real, g=spoil: g(f(*a)))
            assert loss_now() != whole, f"{kind} {name} has no effect"

    with torch.no_grad():
        pairs = torch.ones_like(model.seen_index).nonzero()
        images = model.embed(piece.inputs).apply(lambda each: each[:3])
        scores = model.score(images, candidates := model.candidates(pairs))
        if adaptation := assembly.build_adaptation(*built):
            scores = adaptation.start(candidates)(images, scores)
    assert scores.shape == (3, len(pairs)) and scores.isfinite().all()
    if "filter" in dict(parts):
        feasibility = assembly.rate_feasibility(*built, words)
        assert feasibility.shape == model.seen_index.shape and feasibility.isfinite().all()
        assert feasibility.std() > 0 or ("labels", "one-hot") in parts  # Its labels are all unlike.
