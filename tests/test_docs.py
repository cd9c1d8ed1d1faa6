import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from cycle_ir import Plan
from cycle_ir.cli import infer, train
from cycle_ir.layout.concerns import Concern

pytestmark = pytest.mark.usefixtures("quick_compilation")

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def sample_files(cli, photo):
    shutil.copytree(ROOT / "examples", "examples")
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/a.jpg"):
        Image.fromarray(photo).resize((640, 480)).save(name)
    mask = Image.new("L", (640, 480))
    mask.paste(255, (400, 100, 600, 400))
    mask.save("mask.png")


@pytest.mark.parametrize("page", ["README.md", "docs/library.md", "docs/recipes.md"])
def test_python_examples_run(sample_files, page):
    examples = read_code_blocks(page, "python")
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md", "docs/recipes.md"])
def test_commands_run(sample_files, cli, page):
    commands = re.findall(r"cycle-ir ([^\n<]*)\n", "".join(read_code_blocks(page, "sh")))
    assert commands
    for command in commands:
        assert cli(*shlex.split(command, comments=True)) == (0, []), command


@pytest.mark.parametrize(("command", "page"), [(infer, "command-line"), (train, "training")])
def test_every_option_is_documented(command, page):
    options = set(re.findall(r"--[a-z-]+", command.build_parser().format_help())) - {
        "--help",
        "--version",
    }
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / f"docs/{page}.md").read_text()))


def test_every_report_field_and_code_is_documented():
    page = (ROOT / "docs/command-line.md").read_text()
    fields = list(Plan((1, 1), (1, 1), [1], [1]).report())
    (example,) = read_code_blocks("docs/command-line.md", "json")
    assert list(json.loads(example)) == ["input", "output", *fields]
    assert {*fields, *(concern.code for concern in Concern)} <= set(re.findall(r"`(\w+)`", page))
