import itertools
import json

import pytest
from click.testing import CliRunner
from PIL import Image

from czsl_core.cli.main import cli
from czsl_core.data import demo


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A table of 60 tiny photos with a split. Tests leave it as it is."""
    return demo.draw(tmp_path_factory.mktemp("shapes"), photos=60, size=8)


@pytest.fixture
def rows(shapes):
    """Its rows, with absolute paths."""
    lines = [line.split(",") for line in shapes.read_text().splitlines()[1:]]
    return [[(shapes.parent / image).as_posix(), *rest] for image, *rest in lines]


@pytest.fixture
def write_table(tmp_path):
    def write(rows, header="image,attribute,object,split"):
        path = tmp_path / "table.csv"
        path.write_text("\n".join([header, *map(",".join, rows)]), encoding="utf-8")
        return path

    return write


@pytest.fixture
def photo():
    """Writes a photo that differs from every other."""
    numbers = itertools.count()

    def write(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2), (*divmod(next(numbers), 256), 0)).save(path, "PNG")
        return path

    return write


@pytest.fixture
def czsl_data():
    """Runs `czsl data ...` and checks its exit status. With --json it gives the document."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, ["data", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture
def content():
    """All of a dataset that training sees, without paths or spellings."""
    from czsl_core.common.names import plain_name

    return lambda dataset: (
        [plain_name(name) for name in dataset.attributes],
        [plain_name(name) for name in dataset.objects],
        dataset.digests,
        dataset.labels.tolist(),
        dataset.splits.tolist(),
        {split: pairs.tolist() for split, pairs in dataset.pairs.items()},
    )


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
