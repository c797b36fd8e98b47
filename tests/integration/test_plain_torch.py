"""docs/plain-torch.md and the examples in the docstrings of both `nn` modules, as they stand."""

import doctest
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import czsl_cot.nn
import czsl_defa.nn

PAGE = (Path(__file__).parents[2] / "docs" / "plain-torch.md").read_text("utf-8")
LOOP, *EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)
PUBLIC = {
    name: getattr(module, name) for module in (czsl_defa.nn, czsl_cot.nn) for name in module.__all__
}
MODULES = {
    "FusionNetwork": (300,),
    "Projector": (512, 300),
    "TokenAttention": (256,),
    "ObjectExpert": (512, 300),
    "AttributeExpert": ([64, 128, 256], 300),
    "GuidedAttention": (256, 300),
}


def run(block):
    names = {}
    exec(block, names)
    return names


def test_the_loop_has_under_60_lines():
    assert len(LOOP.splitlines()) < 60


def test_the_loop_learns_seen_and_unseen_pairs():
    metrics = run(LOOP)["metrics"]
    # A guess is right for one of the 23 seen pairs, or one of the 7 unseen: 4%, 14% and 0.6 AUC.
    assert metrics["best_seen"] > 50
    assert metrics["best_unseen"] > 50
    assert metrics["auc"] > 25


def test_defas_example_gives_every_weight_a_gradient():
    names = run(EXAMPLES[0])
    modules = torch.nn.ModuleList([*names["projectors"], names["fusion"]])
    assert all(weight.grad.isfinite().all() for weight in modules.parameters())
    assert all(weight.grad.any() for weight in modules.parameters())


def test_maas_example_trains_on_the_photos_that_have_a_partner():
    _, example = EXAMPLES
    names = run(example)
    assert names["batch"].tolist() == [0, 2]
    has_gradient = names["embeddings"].grad.any(1)
    assert has_gradient[[0, 2, 4]].tolist() == [True, True, False]


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"CartesianPairs"}))
def test_a_public_name_is_on_the_page_and_its_example_holds(name):
    assert re.search(rf"`{name}\b", PAGE)
    names = {"torch": torch, **PUBLIC}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("name", MODULES)
def test_a_saved_module_is_the_size_of_its_weights(name):
    module = PUBLIC[name](*MODULES[name])
    file = io.BytesIO()
    torch.save(module, file)
    assert file.tell() < 1.05 * sum(weight.nbytes for weight in module.parameters())
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())


def test_importing_them_loads_no_large_library_but_torch():
    program = "import sys, czsl_defa.nn, czsl_cot.nn; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    loaded = set(done.stdout.decode().split())
    large = {"PIL", "matplotlib", "scipy", "sklearn", "timm", "transformers", "czsl_core.runs"}
    assert "torch" in loaded
    assert loaded & large == set()
