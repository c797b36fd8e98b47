"""Writing a new plugin's folder."""

import keyword
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import jinja2

from czsl_core import KINDS, PLUGIN_API, UserError, list_parts, utils

_WITHOUT_TEMPLATE = ("data-provider", "deployment", "check")
TEMPLATE_KINDS = tuple(kind for kind in KINDS if kind not in _WITHOUT_TEMPLATE)
"""The kinds that `czsl new-plugin` has a template for."""
_HERE = Path(__file__).parent
_USES = {
    "data": "czsl run --data PHOTOS --data-format {name}",
    "command": "czsl run --out runs/first\nczsl {name} runs/first",
    "tracker": "czsl run --set runtime.trackers={name}",
    "splitter": "czsl run --resplit --splitter {name}",
    "callback": "czsl run",
    "method": "czsl plugins {name}",
    "engine": "czsl run --set runtime.engine={name}",
    "sweep": "czsl sweep {name} --out runs/{name}",
    "section": "czsl run --out runs/first\nczsl report runs/first",
}


def write_plugin(folder: str | Path, kind: str) -> str:
    """Write a package with one small working part, as `czsl new-plugin` does.

    Args:
        folder: A new folder, after which the package is named.
        kind: The kind of part, such as "composer".

    Returns:
        The shell commands that install, check and use the package.
    """
    folder = Path(folder)
    kind = kind.replace("-", "_")
    if kind not in TEMPLATE_KINDS:
        raise UserError(f"Unknown kind '{kind}'. {utils.did_you_mean(kind, TEMPLATE_KINDS)}")
    package, name = _names(utils.real_path(folder).name, kind)
    name = name.replace("-", "_") if kind == "method" else name
    use = _USES.get(kind, f"czsl run --{kind.replace('_', '-')} {{name}}").format(name=name)
    values = {"package": package, "name": name, "kind": kind, "use": use, "api": PLUGIN_API}
    if kind in ("recipe", "sweep"):
        files = {f"src/{package}/{kind}s/{name}.toml": _read(f"parts/{kind}.toml")}
    else:
        source = _read(f"parts/{kind}.py")
        files = {f"src/{package}/{kind}.py": source}
        values["cls"] = re.findall(r"^(?:class|def) (\w+)", source, re.MULTILINE)[0]
    places = {
        "pyproject.toml": "",
        "README.md": "",
        "__init__.py": f"src/{package}/",
        "plugin.py": f"src/{package}/",
        "test_conformance.py": "tests/",
    }
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    for file, place in places.items():
        template = environment.from_string(_read(f"package/{file}.jinja"))
        files[place + file.replace("conformance", package)] = template.render(values)
    with utils.new_folder(folder) as partial:
        for file, text in {**files, f"src/{package}/py.typed": ""}.items():
            (partial / file).parent.mkdir(parents=True, exist_ok=True)
            (partial / file).write_text(text, encoding="utf-8")
    return f"pip install -e .\nczsl check {package}\n{use}"


def _names(folder_name: str, kind: str) -> tuple[str, str]:
    """Return the package and part names: `czsl-my-idea` gives `czsl_my_idea` and `my-idea`."""
    if not re.fullmatch(r"[A-Za-z]([-_]?[A-Za-z0-9])*", folder_name):
        raise UserError(
            f"'{folder_name}' cannot name a package. Use letters, digits and dashes, and begin "
            "with a letter, as in my-idea."
        )
    package = folder_name.lower().replace("-", "_")
    name = re.sub(r"^czsl[-_]", "", folder_name.lower())
    # A folder in the working directory is found as a package with no file, and is no clash.
    installed = package in sys.modules or getattr(find_spec(package), "origin", None)
    if installed or keyword.iskeyword(package) or package in ("czsl", *sys.stdlib_module_names):
        raise UserError(f"Python already has something named '{package}'. Choose another name.")
    if name == "none" or list_parts(kind, name):
        raise UserError(f"The name '{name}' is taken, as in --{kind} {name}. Choose another.")
    return package, name


def _read(file: str) -> str:
    return (_HERE / file).read_text(encoding="utf-8")
