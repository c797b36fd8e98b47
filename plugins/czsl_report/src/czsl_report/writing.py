"""Assembly of a report: every section writes its page, and the pages become one file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import torch

from czsl_core import (
    BadPhoto,
    Entry,
    Run,
    RunFolder,
    Section,
    UserError,
    add_plugins,
    list_parts,
    load_run,
    utils,
)
from czsl_report.evidence import Evidence
from czsl_report.page import Page, render
from czsl_report.plots import plot_style, printable
from czsl_report.relocate import with_photos_in
from czsl_report.summary import summary

_FILE = "report.html"
_MOVED = "If the photos have moved, give their folder with --photos."


@dataclass(frozen=True)
class Report:
    """The result of `write_report`."""

    path: Path
    """The HTML file."""
    split: str
    """The split that the report is about: "val" or "test"."""
    sections: list[str]
    """The registered names of the sections that were written."""
    missing: dict[str, str]
    """The reason why each missing section was not written, by registered name."""


@dataclass
class _Draft:
    name: str
    title: str
    order: int = Section.order
    blocks: list[dict[str, Any]] = field(default_factory=list)
    problem: str | None = None


@utils.restored_reporting()
def write_report(
    run: str | Path,
    out: str | Path | None = None,
    *,
    split: str | None = None,
    objects: Iterable[str] = (),
    photos: str | Path | None = None,
    backbone: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
) -> Report:
    """Write a finished run's report as one HTML file, as `czsl report` does.

    Args:
        run: The run's folder.
        out: The .html file. Unset, report.html in the run's folder, which is always replaced.
        split: "val" or "test". Unset, test if the run scored it.
        objects: The names of objects to feature. Unset, the commonest.
        photos: The folder where the run's photos are now, if they have moved.
        backbone: Where the run's backbone weights are now.
        device: The device to load the model on.
        precision: "fp32", "bf16" or "fp16".
        overrides: Settings for loading the model, by the keys that `--set` takes.
        plugins: Files or classes with parts that the run uses, or with more sections.

    Returns:
        The file's path, its split, and the sections that were written or are missing.
    """
    folder = RunFolder.of_finished_run(Path(run).expanduser())
    folder.require_held_out("report on")
    path = folder.path / _FILE if out is None else Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"--out takes the name of an .html file, not {path}.")
    is_own_report = utils.real_path(path.parent) / path.name == utils.real_path(folder.path) / _FILE
    (utils.check_writable if is_own_report else utils.check_target)(path)
    split = split or ("test" if "test" in folder.metrics else "val")
    splits = [each for each in folder.metrics if each != "folds"]
    if split not in splits:
        scored = " and ".join(splits)
        raise UserError(f"This run did not score the split '{split}', only {scored}.")
    dataset = folder.dataset
    if photos is not None:
        dataset = with_photos_in(dataset, Path(photos).expanduser())
    add_plugins(plugins)

    @cache
    def load() -> Any:
        return load_run(
            folder.path, backbone=backbone, device=device, precision=precision, overrides=overrides
        )

    named = [objects] if isinstance(objects, str) else list(objects)
    evidence = Evidence(folder, dataset, split, load, named)
    if backbone or device or precision or overrides:
        load()  # Raise on a mistake in these arguments, rather than leave sections out.
    with torch.no_grad(), plot_style():
        drafts = [_draft(entry, evidence) for entry in list_parts("section")]
    drafts.sort(key=lambda draft: draft.order)
    written, missing = [d for d in drafts if d.blocks], [d for d in drafts if d.problem]
    html = _html(sections=written, missing=missing, **summary(evidence))
    (utils.write_text if is_own_report else utils.write_target)(path, html)
    return Report(
        path, split, [d.name for d in written], {d.name: d.problem or "" for d in missing}
    )


def check_section(section: Section, run: Run) -> object:
    """Write a section for a run's test split and draw its plots, letting any error through.

    Args:
        section: The section to check.
        run: A finished run that scored its test split.

    Returns:
        What the section's `write` returned, which should be None.
    """
    folder, page = RunFolder(run.path), Page()
    write: Callable[[Evidence, Page], object] = section.write
    with torch.no_grad(), plot_style():
        result = write(Evidence(folder, folder.dataset, "test", lambda: run), page)
        render(page)
    return result


def _draft(entry: Entry, evidence: Evidence) -> _Draft:
    draft, page = _Draft(entry.spec, entry.name), Page()
    try:
        section = entry.load()()
        draft.title, draft.order = section.title or entry.name, int(section.order)
        columns = _columns_with_photos(evidence) if section.per_column else {}
        for title, column in columns.items():
            page.heading(printable(title))
            section.write(column, page)
        if not columns:
            section.write(evidence, page)
        draft.blocks = render(page)
    except BadPhoto as error:
        draft.problem = f"{error} {_MOVED}"
    except UserError as error:
        draft.problem = str(error)
    except Exception as error:  # One plugin's fault should not cost the user the other sections.
        draft.problem = (
            f"{entry.package} failed with {type(error).__name__}: {utils.first_line(error)}"
        )
    return draft


def _columns_with_photos(evidence: Evidence) -> dict[str, Evidence]:
    """Return the evidence of each attribute column by its title, if there are several columns."""
    titles = evidence.dataset.vocabulary.columns
    if len(titles) == 1:
        return {}
    columns = {title: evidence.of_column(title) for title in titles}
    return {title: column for title, column in columns.items() if len(column.ids)}


def _html(**values: Any) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template, style = (
        resources.files("czsl_report").joinpath(name).read_text("utf-8")
        for name in ("report.html.jinja", "report.css")
    )
    return printable(environment.from_string(template).render(style=style, **values))
