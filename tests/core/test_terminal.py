"""What a newcomer reads in the terminal: help pages, the list of parts, and the metrics."""

import re

import click
import numpy as np
import pytest

import czsl_core
import kit
from czsl_core.cli.main import cli
from czsl_core.cli.metrics import show_metric_rows, show_metrics


def commands(group=cli, words=()):
    ctx = click.Context(group)
    for name in group.list_commands(ctx):
        command = group.get_command(ctx, name)
        yield (*words, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


def flags_by_heading(*words):
    sections = re.split(r"^(\S.*):\n", kit.czsl(*words, "--help").stdout, flags=re.MULTILINE)
    return {
        heading.partition(" (")[0]: re.findall(r"^  (?:-h, )?(--[\w-]+)", text, re.MULTILINE)
        for heading, text in zip(sections[1::2], sections[2::2], strict=True)
    }


def test_every_option_of_every_command_is_described():
    options = {
        " ".join([*words, parameter.opts[0]]): parameter.help
        for words, command in commands()
        for parameter in command.params
        if isinstance(parameter, click.Option) and not parameter.hidden
    }
    assert {"run --encoder", "data split --split-seed"} <= options.keys()
    assert [name for name, text in options.items() if len((text or "").split()) < 2] == []


def test_run_lists_each_option_once_under_a_heading():
    sections = flags_by_heading("run")
    assert "--recipe" in sections["Options"]
    assert "--composer" in sections["Parts of the model"]
    assert {"--epochs", "--folds"} <= set(sections["Training"])
    assert {"--top-k", "--scores"} <= set(sections["Evaluation"])
    assert "--image-column" in sections["Reading the data"]
    assert "--split-seed" in sections["Splitting the data"]
    assert max(map(len, sections.values())) <= 15
    declared = [parameter.opts[0] for parameter in dict(commands())["run",].params]
    shown = [flag for flags in sections.values() for flag in flags]
    assert sorted(shown) == sorted([*declared, "--help"])


def test_an_argument_is_not_listed_as_an_option():
    assert "RUN" not in kit.czsl("evaluate", "--help").stdout.partition("Options:")[2]


def test_the_commands_of_plugins_have_headings_too():
    assert "--device" in flags_by_heading("predict")["Loading the run"]
    assert "--resplit" in flags_by_heading("data", "split")["Splitting the data"]


def test_plugins_shows_every_part_within_two_screens(own_registry):
    listing = kit.czsl("plugins").stdout
    assert len(listing.splitlines()) <= 60
    parts = [entry for kind in czsl_core.PART_KINDS for entry in czsl_core.list_parts(kind)]
    assert {entry.usage for entry in parts} <= set(re.split(r"[\s,]+", listing))
    assert "best-finetuned" not in listing
    assert "best-finetuned" in kit.czsl("plugins", "--all").stdout
    assert {"recipe", "command"} <= {each["kind"] for each in kit.czsl_json("plugins")}


def metrics_of(noise, photos=400):
    """Score two seen and two unseen pairs. The true pair leads by 1, before the noise."""
    truth = np.arange(photos) % 4
    scores = np.eye(4)[truth] + np.random.default_rng(0).normal(0, noise, (photos, 4))
    pairs = np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
    return czsl_core.score(scores, pairs, np.array([True, True, False, False]), truth)


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_the_table_says_why_a_perfect_model_has_an_auc_below_100(capsys):
    metrics = metrics_of(noise=0.05)
    # The last of the 20 biases gets 95% of the unseen photos right. From there a straight line
    # runs to the infinite bias, where no seen photo is right, and it loses half of the last 5%.
    assert metrics["exact"]["auc"] == pytest.approx(100)
    assert metrics["auc"] == pytest.approx(97.5)
    show_metric_rows({"perfect": metrics})
    text = printed(capsys)
    assert "differ by up to 2.5 points" in text and "even a perfect model" in text


def test_a_small_gap_between_the_two_aucs_is_not_explained(capsys):
    metrics = metrics_of(noise=1, photos=4000)
    assert abs(metrics["auc"] - metrics["exact"]["auc"]) < 1
    show_metric_rows({"noisy": metrics})
    assert "differ" not in printed(capsys)


def test_the_table_explains_the_worlds_that_it_has(capsys):
    metrics = metrics_of(noise=1)
    show_metrics({"test": {"closed": metrics, "open": metrics}})
    text = printed(capsys)
    assert f"test closed {metrics['auc']:.1f} {metrics['exact']['auc']:.1f}" in text
    assert "closed: " in text and "open: " in text and "feasible: " not in text


def test_an_evaluators_small_figure_is_not_rounded_to_zero(capsys):
    metrics = czsl_core.score(np.eye(2), [[0, 0], [0, 1]], [True, False], [0, 1])
    metrics["own"] = {"error": 0.00312345, "share": 61.23456, "count": 7}
    show_metrics({"test": {"closed": metrics}})
    assert "own: error 0.003123, share 61.23, count 7" in capsys.readouterr().out
