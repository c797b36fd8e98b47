"""One trained run for all tests of tagging."""

import pandas as pd
import pytest

import kit


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    frame = pd.DataFrame(kit.rows()).rename(columns={"attribute": "Shade", "object": "Shape"})
    frame["image"] = [kit.table().parent / each for each in frame["image"]]
    frame.to_csv(folder / "shop.csv", index=False)
    columns = "--attribute-column", "Shade", "--object-column", "Shape", "--epochs", 6
    kit.czsl("run", *kit.small_flags(folder / "shop.csv"), *columns, "--out", folder / "run")
    return kit.czsl_core.load_run(folder / "run", plugins=[kit.TINY_PLUGIN])


@pytest.fixture
def photos():
    return [str(each) for each in sorted((kit.table().parent / "images").iterdir())[:8]]
