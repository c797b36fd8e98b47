"""docs/notebook.ipynb runs, on a few small photos and a tiny backbone."""

import ast
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import nbformat
from optuna.trial import TrialState

from czsl_core import RunFolder
from kit import small

NOTEBOOK = nbformat.read(Path(__file__).parents[2] / "docs/notebook.ipynb", as_version=4)
CELLS = [cell for cell in NOTEBOOK.cells if cell.cell_type == "code"]


def test_it_is_valid_has_no_outputs_and_uses_public_names():
    nbformat.validate(NOTEBOOK)
    assert not any(cell.outputs or cell.execution_count for cell in CELLS)
    nodes = [node for cell in CELLS for node in ast.walk(ast.parse(cell.source))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.name for node in nodes if isinstance(node, ast.alias)]
    assert [module for module in modules if module.startswith("czsl")] == ["czsl_core"]
    attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    assert not [name for name in attributes if name.startswith("_")]


def test_it_trains_draws_and_searches(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    figures = []
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    monkeypatch.chdir(tmp_path)
    common = small()
    del common["epochs"]
    settings = common.pop("overrides")
    parameters = {"COMMON": common, "SETTINGS": settings, "EPOCHS": 4, "TRIALS": 5}
    found = {}
    for cell in CELLS:
        exec(cell.source, found)
        if "parameters" in cell.metadata.get("tags", ()):
            assert parameters.keys() <= found.keys()
            found |= parameters
    plt.close("all")

    _, synthesis, attention, _ = figures
    without, full = found["cosines"].values()
    assert full > without + 0.1
    points = [len(each.get_offsets()) for each in synthesis.axes[1].collections]
    assert len(points) == 8 and sum(points) == 2 * len(found["photos"])
    assert len(attention.axes) == 4 * (1 + len(found["maps"])) > 4
    assert all(cells.std() > 0 for cells in found["maps"].values())

    study = found["study"]
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert pruned and all(len(trial.intermediate_values) < 4 for trial in pruned)
    for trial in study.get_trials(states=[TrialState.COMPLETE]):
        metrics = RunFolder(trial.user_attrs["folder"]).metrics
        assert "test" not in metrics and trial.value == metrics["val"]["closed"]["exact"]["auc"]
    assert found["final"]["val"]["closed"]["exact"]["auc"] == study.best_value
    assert "test" in found["final"]
