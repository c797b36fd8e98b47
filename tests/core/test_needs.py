"""Without any one package, everything else works or names the package that is missing."""

import shutil
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import czsl_core
import kit
from czsl_core import Registration, UserError
from czsl_core.plugins.registry import Registry, registry
from czsl_core.plugins.shipped import COMMAND_PACKAGES, DEFAULT_PACKAGES
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.stored_settings import stored_settings
from czsl_core.testing.tiny import TinyCnn, TinyVit

PACKAGES = sorted(registry().shipped - {"czsl_core"})
IMPORTERS = ("czsl_deploy", "czsl_export", "czsl_report", "czsl_tools")
"""The packages that import czsl_data or czsl_deploy."""
STORED = Path(__file__).parents[1] / "stored"

pytestmark = pytest.mark.usefixtures("own_registry")


def modules_of(packages):
    return [name for name in sys.modules if name.partition(".")[0] in packages]


@contextmanager
def removed(package):
    """Take a package out of the registry, and make importing it fail as if it were not there."""
    forgotten = {package}
    if package in ("czsl_data", "czsl_deploy"):
        forgotten.update(IMPORTERS)
    entries, settings = registry().entries, registry().settings
    modules = {name: sys.modules.pop(name) for name in modules_of(forgotten)}

    class Absent:
        @staticmethod
        def find_spec(name, path, target=None):
            if name == package:
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)

    registry().remove(package)
    sys.meta_path.insert(0, Absent)
    try:
        yield
    finally:
        sys.meta_path.remove(Absent)
        for name in modules_of(forgotten):
            del sys.modules[name]
        sys.modules.update(modules)
        registry().entries, registry().settings = entries, settings


def refusal(function, *arguments, **keywords):
    """Return the message of the `UserError` that a call raises, or None if it works."""
    try:
        function(*arguments, **keywords)
    except UserError as error:
        return str(error)
    return None


@pytest.mark.parametrize("package", PACKAGES)
def test_every_recipe_resolves_or_names_the_missing_package(package, default_recipe):
    with removed(package):
        for recipe in [None, *(entry.name for entry in czsl_core.list_parts("recipe"))]:
            message = refusal(czsl_core.resolve, recipe)
            assert message is None or f"needs {package}, which is not" in message, recipe


@pytest.mark.parametrize("package", [each for each in PACKAGES if each != "czsl_tools"])
def test_a_sweep_declares_the_packages_whose_names_it_uses(package):
    from czsl_tools.sweeps.description import read_sweep

    def names_in(table):
        for key, value in table.settings.items():
            *tables, last = key.removeprefix("parts.").split(".")
            if not tables and last in ("recipe", *czsl_core.PART_KINDS):
                for name in value if isinstance(value, list) else [value]:
                    yield last, name
            elif len(tables) > 1 and tables[0] in czsl_core.PART_KINDS:
                yield tables[0], tables[1]

    with removed(package):
        for entry in czsl_core.list_parts("sweep"):
            messages = [refusal(read_sweep, entry.name)]
            if messages == [None]:
                sweep = read_sweep(entry.name)
                tables = [sweep.common, *sweep.variants.values()]
                names = {each for table in tables for each in names_in(table) if each[1] != "none"}
                messages = [refusal(registry().find, kind, name) for kind, name in names]
            for message in filter(None, messages):
                assert f"needs {package}, which is not" in message, entry.name


@pytest.mark.parametrize(
    ("package", "arguments", "words"),
    [
        ("czsl_cot", {"recipe": "best"}, "The recipe 'best' needs czsl_cot, which is not"),
        ("czsl_cot", {"recipe": "best-finetuned"}, "The recipe 'best-finetuned' needs czsl_cot"),
        ("czsl_defa", {"recipe": "best-finetuned", "backbone": "clip-vitb32"}, "needs czsl_defa"),
        ("czsl_data", {"recipe": "csp"}, "needs czsl_data"),
        ("czsl_cot", {"recipe": "best", "composer": "sun"}, "Unknown composer 'sun'"),
        ("czsl_cot", {"composer": "czsl_cot/cot-linear"}, "'cot-linear' needs czsl_cot"),
        ("czsl_vision", {}, "does not give --backbone needs czsl_vision"),
        ("czsl_words", {"labels": "graph"}, "does not give --words needs czsl_words"),
        ("czsl_words", {"feasibility": True}, "does not give --filter needs czsl_words"),
        ("czsl_words", {"filter": "compcos"}, "The filter 'compcos' needs czsl_words"),
        ("czsl_words", {"loss": "feasibility-margin"}, "'feasibility-margin' needs czsl_words"),
    ],
)
def test_the_message_says_what_needs_which_package(package, arguments, words):
    with removed(package):
        assert words in refusal(czsl_core.resolve, **arguments)


@pytest.mark.parametrize(
    ("package", "arguments"),
    [
        ("czsl_cot", {"recipe": "best", "composer": "sum"}),
        ("czsl_defa", {"recipe": "best-finetuned"}),
        ("czsl_vision", {"recipe": "compcos-ut-zappos", "backbone": TinyCnn}),
        ("czsl_deploy", {"recipe": "best"}),
        ("czsl_words", {}),
    ],
)
def test_a_run_that_uses_nothing_of_the_missing_package_is_not_refused(package, arguments):
    with removed(package):
        assert package not in czsl_core.resolve(**arguments).to_toml()


def test_a_part_that_wraps_another_packages_part_names_that_package():
    """Here `needs` is passed over, as it is for a stored run, so the look-up itself must say it."""
    model, _ = kit.build()
    with removed("czsl_words"):
        cls = registry().find("filter", "compcos").load()
        message = refusal(cls(cls.Options(), model.context).feasibility)
    assert "The filter 'nearest-seen' needs czsl_words" in message

    backbone = SimpleNamespace(text=SimpleNamespace(padded_length=None))
    context = replace(model.context, backbone=backbone)
    for name in ("dfsp", "plid", "rapr"):
        with removed("czsl_clip"):
            assert f"'{name}' needs czsl_clip" in refusal(czsl_core.get_part, "labels", name)
            cls = registry().find("labels", name).load()
            assert "'soft-prompt' needs czsl_clip" in refusal(cls, cls.Options(), context)


def test_a_new_run_checks_the_needs_of_its_parts():
    needy = Registration("backbone", "needy", TinyVit, needs=("czsl_absent", "czsl-gone"))
    registry().add([needy], "mine", "1")
    message = refusal(czsl_core.resolve, backbone="needy")
    assert "The backbone 'needy' needs czsl_absent and czsl_gone, which are not" in message
    assert kit.czsl_json("plugins", "needy")[0]["name"] == "needy"

    registry().failures["czsl_gone"] = "ImportError: broken"
    message = refusal(czsl_core.resolve, backbone="needy")
    assert "needs czsl_gone, which failed to load (ImportError: broken)" in message


def test_needs_must_be_a_list_of_packages(tmp_path):
    with pytest.raises(UserError, match=r"needs=\('czsl_clip',\)"):
        Registry().add([Registration("loss", "a", "a:A", needs="czsl_clip")], "mine", "1")
    recipe = tmp_path / "mine.toml"
    recipe.write_text("needs = { czsl_cot = 1 }\n")
    assert "needs cannot be" in refusal(czsl_core.resolve, recipe)
    assert "Unknown setting 'needs'" in refusal(czsl_core.resolve, overrides={"needs": ["a"]})


def test_a_users_recipe_names_the_package_of_the_recipe_that_it_extends(tmp_path):
    recipe = tmp_path / "mine.toml"
    recipe.write_text('extends = "theirs"\nneeds = ["czsl_theirs"]\n')
    assert f"The recipe '{recipe}' needs czsl_theirs" in refusal(czsl_core.resolve, recipe)


def test_the_recipe_of_a_run_has_no_needs():
    for recipe in ("best", "best-finetuned"):
        settings = czsl_core.resolve(recipe, backbone="clip-vitb32")
        assert "needs" not in tomllib.loads(settings.to_toml())


@pytest.mark.parametrize("package", PACKAGES)
def test_a_stored_run_resolves_or_names_the_missing_package(package, tmp_path):
    folder = RunFolder(shutil.copytree(STORED / "format-4/finished", tmp_path / "run"))
    is_used = package in {part["package"] for part in folder.info["parts"]}
    with removed(package):
        message = refusal(stored_settings, folder)
    assert package in message if is_used else message is None


@pytest.mark.parametrize("package", sorted(set(COMMAND_PACKAGES.values())))
def test_a_command_of_a_missing_package_names_it(package):
    commands = [each.name for each in czsl_core.list_parts("command") if each.package == package]
    with removed(package):
        for name in commands:
            assert f"The command '{name}' needs {package}" in kit.refused(name)


def test_a_command_that_imports_a_missing_package_names_it():
    run = STORED / "format-4/finished"
    with removed("czsl_data"):
        assert "needs czsl_data" in kit.refused("predict", run, "photo.png")
    with removed("czsl_deploy"):
        assert "needs czsl_deploy" in kit.refused("export", run)


def test_the_core_knows_which_package_has_each_default():
    assert {kind: registry().defaults(kind)[0].package for kind in DEFAULT_PACKAGES} == (
        DEFAULT_PACKAGES
    )
