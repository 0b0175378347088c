"""The examples in the docs and docstrings run, and the links lead somewhere."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import rewarp as rw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """A block that needs files or a device is fenced as `py`, and is not run."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for example in examples(page):
        exec(compile(example, page.name, "exec", dont_inherit=True), names)


@each_page
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", rw.__all__)
def test_docstring_examples_run(name):
    text = inspect.getdoc(getattr(rw, name))
    assert text
    example = doctest.DocTestParser().get_doctest(text, dict(vars(rw)), name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", sorted(set(rw.__all__) - {"Plan", "Spec"}))
def test_the_reference_has_each_signature(name):
    text = (ROOT / "docs/reference.md").read_text()
    written, shared = re.search(rf"`{name}(\(.*?\))`", text)[1], re.findall(r"`(\w+)`", text.split("\n## ")[0])
    parameters = inspect.signature(getattr(rw, name)).parameters.values()
    kept = [one.replace(annotation=one.empty) for one in parameters if "..." not in written or one.name not in shared]
    assert written.replace(", ...", "") == str(inspect.Signature(kept))
