import pytest
import torch

import czsl_core
import kit
from czsl_core.training.objective import Objective

NARROW = {
    "visual-product": {"labels.classifiers.width": 13},
    "le-plus": {"labels.word-mlp.hidden": 19},
    "aop": {},
    "compcos": {},
    "cge": {"labels.graph.hidden": 19},
}


@pytest.fixture(scope="session")
def small():
    """Keywords of `kit.build` and `kit.train` that shrink a recipe."""

    def keywords(recipe, overrides=None, **flags):
        narrow = {} if "labels" in flags else dict(NARROW[recipe])
        if flags.get("labels", recipe) not in ("visual-product", "classifiers"):
            narrow["words.random.width"], flags["words"] = 11, "random"
        overrides = narrow | (overrides or {})
        return {"recipe": recipe, "overrides": overrides, "small_words": False, **flags}

    return keywords


@pytest.fixture(scope="session")
def first_step(small):
    """A model with disturbed weights and no dropout, its first piece, and the objective of that."""

    def make(recipe, overrides=None, **flags):
        model, batches = kit.build(**small(recipe, overrides, **flags))
        disturb(model)
        piece, objective = next(batches.epoch(0)), Objective(model.eval())
        objective.total = objective(piece)
        return model, piece, objective

    return make


def disturb(model):
    """Weights that start at zero or as the identity would hide mistakes."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight.add_(0.1 * torch.randn_like(weight))


@pytest.fixture(scope="session")
def all_pairs():
    def make(context: czsl_core.Context):
        sides = len(context.attributes), len(context.objects)
        return torch.cartesian_prod(*map(torch.arange, sides))

    return make
