"""Full disks, odd files, other locales and GPUs that torch cannot use."""

import errno
import os
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
import torch

from czsl_core.runs import launch
from czsl_core.runtime import devices
from kit import TINY_PLUGIN, czsl, czsl_json, refused, rows, small_flags, table

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
PLUGIN = ["--plugin", TINY_PLUGIN]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    czsl("run", *small_flags(), "--epochs", 0, "--out", folder)
    return folder


def printing(text, out, limit="unlimited", **variables):
    """A command that prints `text`, in a process of its own."""
    program = (
        "from czsl_core.cli import main, output\n"
        f"main.cli.command('say')(lambda: output.echo({text!a}))\n"
        "main.main()"
    )
    python = [sys.executable, "-B"]  # Or the limit cuts the bytecode that other processes load.
    command = ["sh", "-c", f'ulimit -f {limit}; exec "$@"', "sh", *python, "-c", program]
    return subprocess.run(
        [*command, "say"], stdout=out, stderr=subprocess.PIPE, env=os.environ | variables, text=True
    )


@posix
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("before", ["", "earlier results\n"])
def test_output_that_does_not_fit_fails_and_is_taken_back(unbuffered, before, tmp_path):
    (tmp_path / "out.csv").write_text(before)
    with (tmp_path / "out.csv").open("a") as out:
        done = printing("x" * 50_000, out, limit=8, PYTHONUNBUFFERED=unbuffered)
    assert done.returncode == 2 and done.stderr.startswith("Error: Cannot write the output: File")
    left = (tmp_path / "out.csv").read_text()
    assert left.startswith(before) and "cut short" in done.stderr if before else left == ""


@posix
def test_redirected_output_is_utf_8_in_any_locale(tmp_path):
    with (tmp_path / "out.csv").open("w") as out:
        printing("赤い café", out, PYTHONIOENCODING="cp1252")
    assert (tmp_path / "out.csv").read_text("utf-8") == "赤い café\n"


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_that_a_library_meets_is_a_message(code, tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(code, os.strerror(code), "/somewhere")

    monkeypatch.setattr(launch, "build_backbone", fail)
    assert f"{os.strerror(code)}: /somewhere" in refused("run", *small_flags(), "--out", tmp_path)


@posix
def test_a_pipe_and_a_link_to_itself_among_photos_are_reported(run, tmp_path):
    shutil.copy(table().parent / "images/0000.png", tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "loop.png").symlink_to("loop.png")
    answers = czsl_json("predict", run, tmp_path, *PLUGIN, status=2)
    assert [bool(each["predictions"]) for each in answers] == [True, False, False]
    assert "not a file" in answers[2]["error"]


@posix
@pytest.mark.parametrize(
    "command",
    [
        "run --data loop --out new",
        "run --recipe loop",
        "run --plugin loop.py",
        "run --out loop",
        "compare loop",
        "evaluate loop",
        "sweep loop --out new",
        "new-plugin loop --kind loss",
        "data split demo --out loop",
    ],
)
def test_a_link_to_itself_is_a_mistake(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("loop", "loop.py"):
        (tmp_path / name).symlink_to(name)
    assert "loop" in refused(*command.replace("demo", str(table())).split())


def as_folders(root, rename):
    for row in rows():
        folder = root / rename(f"{row['attribute']} {row['object']}")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(table().parent / row["image"], folder)
    return root


@pytest.mark.skipif(sys.platform != "linux", reason="others refuse such names")
def test_a_folder_name_that_is_not_utf_8_is_named(tmp_path):
    latin = os.fsdecode(b"caf\xe9")
    moved = shutil.copytree(table().parent, tmp_path / latin) / "labels.csv"
    labels = as_folders(tmp_path / "photos", lambda name: name.replace("red", latin))
    for data, out in ((moved, "run"), (labels, "run"), (None, f"{latin}2")):
        message = refused("run", *small_flags(data), "--out", tmp_path / out)
        assert "caf" in message and "not UTF-8" in message
        assert not (tmp_path / out).exists()


@posix
def test_terminal_codes_in_names_are_spelt_out(tmp_path):
    code = "\x1b]0;title\x07\x9b"
    photos = as_folders(tmp_path / f"photos{code}", lambda name: name.replace("red", f"red{code}"))
    run = tmp_path / f"run{code}"
    results = [
        czsl("data", "inspect", photos),
        czsl("run", *small_flags(photos), "--epochs", 0, "--out", run),
        czsl("predict", run, next(photos.glob("red*")), *PLUGIN),
        czsl("predict", run, next(photos.glob("red*")), *PLUGIN, "--csv"),
        czsl("predict", run, f"gone{code}.png", *PLUGIN, status=2),
    ]
    for result in results:
        assert not set(result.output) & set("\x1b\x07\x9b")
    assert "\\x1b]0;title" in results[-1].stderr


def test_a_column_flag_with_two_values_is_refused():
    columns = ["--attribute-column", "colour", "--attribute-column", "attribute"]
    assert "use --attribute-columns" in refused("data", "inspect", table(), *columns)
    assert "Warning" not in czsl("data", "inspect", table(), *columns[2:] * 2).stderr


@posix
@pytest.mark.parametrize(("cuda", "cure"), [(None, "without CUDA"), ("13.0", "update the driver")])
def test_a_gpu_that_torch_cannot_use_is_told(cuda, cure, run, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    devices._warn_of_idle_gpu.cache_clear()
    assert cure not in czsl("evaluate", run, *PLUGIN, "--device", "cpu").stderr
    assert czsl("evaluate", run, *PLUGIN).stderr.count(cure) == 1
    assert cure in refused("evaluate", run, *PLUGIN, "--device", "cuda")


def test_version():
    assert czsl("--version").stdout == f"czsl {metadata.version('czsl')}\n"


@pytest.mark.parametrize(
    ("system", "expected"), [("linux", "'runs\\a' 'b c'"), ("win32", 'runs\\a "b c"')]
)
def test_a_command_to_paste_is_quoted_for_the_systems_shell(system, expected, monkeypatch):
    from czsl_core.utils import shell_words

    monkeypatch.setattr("sys.platform", system)
    assert shell_words("runs\\a", "b c") == expected
