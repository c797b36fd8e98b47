from pathlib import Path

import click

from czsl_core import cli


@click.command()
@click.argument("run", type=cli.PATH)
@cli.json_flag
def command(run: Path, as_json: bool) -> None:
    """Print a run's closed-world AUC on each split."""
    from czsl_core import RunFolder  # It loads torch, which --help should not wait for.

    metrics = RunFolder.of_finished_run(run).metrics
    areas = {split: worlds["closed"]["auc"] for split, worlds in metrics.items()}
    if as_json:
        cli.print_json(areas)
    else:
        cli.echo(", ".join(f"{split} {area:.1f}" for split, area in areas.items()))
