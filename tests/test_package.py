"""The package's shape: who may import whom, what is declared, and what the docs cover."""

import ast
import re
import shlex
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import pytest
from manual import ROOT, examples
from typer.main import get_command

from hmfs.cli.app import app

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LAYERS = ["featurestore", "encoders", "queries", "heads", "web", "cli"]
SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
COMMANDS = get_command(app).commands
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(source):
    """The absolute name of each module that a file imports, at any depth."""
    for node in ast.walk(ast.parse((ROOT / source).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["hmfs", *source.parts][: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def test_folders_import_only_downwards():
    upwards = [
        (str(source), name)
        for source in SOURCES
        for name in imports(source)
        if name[0] == "hmfs" and LAYERS.index(name[1]) > LAYERS.index(source.parts[0])
    ]
    assert upwards == []


def test_only_the_store_imports_lance():
    users = {s.parts[0] for s in SOURCES for name in imports(s) if name[0] in ("lance", "lancedb")}
    assert users == {"featurestore"}


def test_every_folder_is_packaged():
    folders = {".".join(["hmfs", *source.parent.parts]) for source in SOURCES}
    assert folders == set(PROJECT["tool"]["setuptools"]["packages"])


def test_every_library_that_is_imported_is_required():
    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    extras = PROJECT["project"]["optional-dependencies"]
    optional = [each for name, extra in extras.items() if name != "dev" for each in extra]
    required = set(map(plain, PROJECT["project"]["dependencies"] + optional))
    providers = packages_distributions()
    imported = {name[0] for s in SOURCES for name in imports(s)} - {
        "hmfs",
        *sys.stdlib_module_names,
    }
    assert [m for m in imported if not required & set(map(plain, providers.get(m, [m])))] == []


def test_help_imports_nothing_heavy():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "import hmfs.cli; hmfs.cli.main(['--help'])",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pyarrow", "lance", "duckdb", "torch", "PIL", "sklearn"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_the_usual_options_and_all_of_it_is_documented(name):
    options = {opt for parameter in COMMANDS[name].params for opt in parameter.opts}
    assert {"--store", "--json"} <= options
    manual = (ROOT / "docs/commands.md").read_text()
    long = [f"hmfs {name}", *(option for option in options if option.startswith("--"))]
    assert [words for words in long if words not in manual] == []


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.stem)
def test_the_commands_on_a_page_are_accepted(page):
    for line in re.findall(r"^hmfs ([a-z]+ .*)", "".join(examples(page)), re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        COMMANDS[name].make_context(name, arguments)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.stem)
def test_links_lead_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert target.suffix != ".md" or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = DOCS[0].read_text()
    assert [page.name for page in DOCS[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_folders_inside_a_layer_import_one_way():
    folders = {source.parent.parts for source in SOURCES if len(source.parts) > 2}
    used = {folder: set() for folder in folders}
    for source in SOURCES:
        if (own := source.parent.parts) in folders:
            used[own] |= {tuple(name[1:3]) for name in imports(source)} & folders - {own, own[:2]}
    TopologicalSorter(used).prepare()
