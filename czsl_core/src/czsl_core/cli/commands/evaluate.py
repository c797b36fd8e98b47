from pathlib import Path
from typing import Any

import click

from czsl_core.cli import flags as shared
from czsl_core.cli.headings import Heading, option_under
from czsl_core.cli.metrics import show_metrics
from czsl_core.cli.output import is_main_process, print_json
from czsl_core.plugins.registry import registry

_ADDED = [each for each in registry().flags().values() if each.in_evaluate]


@click.command("evaluate")
@click.argument("run", type=shared.PATH)
@click.option(
    "--data",
    type=shared.PATH,
    help="Labelled photos to score the run on: new ones, or its own after they have moved. By "
    "default, its own validation and test photos.",
)
@shared.evaluation_flags
@option_under(
    Heading.EVALUATION,
    "--words",
    metavar="NAME",
    help="The source of word vectors for the filter of --feasibility, in place of the run's.",
)
@shared.together(*map(shared.setting_option, _ADDED))
@shared.loading_flags
@shared.data_flags
@shared.json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """Score the finished run in the folder RUN again, on its own data or on other data.

    The run is not changed.
    """
    overrides = flags["overrides"]
    loading_keys = [key for key in overrides if key.startswith(("backbone.", "runtime."))]
    flags["overrides"] = {key: overrides.pop(key) for key in loading_keys}
    loaded = shared.open_run(run, flags)

    names = ["data", "evaluator", "top_k", "feasibility", "filter", "adaptation", "words"]
    names += [setting.keyword for setting in _ADDED]
    arguments = {name: flags.pop(name) for name in names}
    # Only the data flags are left.
    data_overrides = {f"data.{name}": value for name, value in flags.items() if value is not None}
    metrics = loaded.evaluate(**arguments, overrides=data_overrides | overrides)
    if not is_main_process():
        return
    if as_json:
        print_json(metrics)
    else:
        show_metrics(metrics)
