"""Every example and every Python snippet of the manual runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_ends_with_its_best_method(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = [result.psnr for result in runpy.run_path(path)["comparison"].results.values()]
    assert scores[-1] == max(scores) > scores[0] + 1
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.stem
)
def test_page_runs_and_links(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = path.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (path.parent / link).exists()] == []
