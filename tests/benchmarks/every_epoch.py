"""Runs czsl, and prints the test split's exact AUC after each epoch, in the validation's world.

It shows how much of a result is the choice of epoch. Nothing may be chosen on what it prints.

    python tests/benchmarks/every_epoch.py sweep ut-zappos --variant canet --data PATH --out DIR
"""

import torch

from czsl_core.cli.main import main
from czsl_core.evaluation.loop import EvaluationLoop
from czsl_core.evaluation.metrics import exact_metrics
from czsl_core.evaluation.top_scores import outcome_of


def validate(loop, name="closed", real=EvaluationLoop.validate):
    world = loop._world(name, "test")
    rows = loop._observe("test", {name: loop._encoded(world)}, {})
    print(f"test AUC {exact_metrics(outcome_of(rows[name, ''], world))['auc']:.1f}", flush=True)
    return real(loop, name)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    EvaluationLoop.validate = validate
    main()
