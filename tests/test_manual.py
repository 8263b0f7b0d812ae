"""Every example and every Python snippet of the manual runs."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "common"]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_ends_with_its_best_method(path, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr("sys.argv", [path.name, "2"])  # Those that train take two steps.
    names = runpy.run_path(path)
    if "comparison" in names:
        scores = [result.psnr for result in names["comparison"].results.values()]
        assert scores[-1] == max(scores) > scores[0] + 1
    if isinstance(names.get("scores"), dict):
        scores = np.array(list(names["scores"].values()))
        assert (np.diff(scores) > 0).all()
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.stem
)
def test_page_runs_and_links(path):
    text = path.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_reference_follows_the_docstrings():
    built = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert built == (ROOT / "docs" / "reference.md").read_text("utf-8")
