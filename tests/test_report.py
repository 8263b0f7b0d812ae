import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import noisy, photo, run, shake, store

import invkit as ik

NASTY = '<img src=x onerror="window.hacked=1">$\\nope$ _&amp;'
TRUTH = np.stack([photo(32), photo(32).T, photo(32)[::-1]])
A = ik.Blur(shake(), (32, 32))


@pytest.fixture(scope="module")
def comparison():
    return ik.compare(
        A, noisy(A @ TRUTH, 0.01), {NASTY: ik.TV(0.002), "smooth": ik.Tikhonov(0.01, 1)}, TRUTH
    )


@pytest.fixture(scope="module")
def page():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_page()


def test_the_page_in_a_browser(comparison, page):
    ik.save_report({NASTY: comparison}, "report.html")
    problems = []
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", "file:")) or problems.append(request),
    )
    page.goto(Path("report.html").resolve().as_uri())
    assert page.locator("td").first.inner_text() == NASTY
    assert page.locator("option").last.text_content() == f"{NASTY} 2"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.get_by_alt_text("box plots").is_visible()
    assert page.get_by_alt_text("convergence curves").first.is_visible()
    page.select_option("#item", index=1)
    views = page.locator(".view:visible")
    views.nth(1).click(position={"x": 150, "y": 40})
    moves = views.locator("img").evaluate_all(
        "all => all.map(one => getComputedStyle(one).transform)"
    )
    assert len(moves) == 5 and len(set(moves)) == 1 and moves[0].startswith("matrix(2, 0, 0, 2, -1")
    assert not problems and page.evaluate("window.hacked") is None


def test_notebook_output_in_a_browser(comparison, page):
    page.set_content(
        comparison._repr_html_() + ik.tasks.denoise(TRUTH[0], ik.TV(0.1))._repr_html_()
    )
    assert page.frame_locator("iframe").locator("td").first.inner_text() == NASTY
    assert page.get_by_alt_text("the estimate").is_visible()
    assert "PrimalDual" in page.inner_text("body")


@pytest.mark.parametrize(
    "operator",
    [
        ik.CumulativeSum(np.arange(9)),
        ik.Fourier((8, 8)),
        ik.Identity((4, 8, 8)),
        ik.Identity((8, 8, 2), -1),
    ],
    ids=["signal", "complex", "volume", "two channels"],
)
@pytest.mark.parametrize("has_truth", [False, True])
def test_any_unknown_makes_a_page(operator, has_truth):
    x = np.random.default_rng(0).random((2, *operator.in_shape))
    found = ik.compare(operator, operator @ x, {"plain": None}, x if has_truth else None)
    found.save("report.html")
    assert Path("report.html").read_text("utf-8").count("data:image/png") >= 2
    assert str(x.shape) in found["plain"].solution._repr_html_()


@pytest.mark.parametrize(
    "problem", ["denoise", "deblur", "demosaic", "upscale", "single-pixel", "ct"]
)
def test_command(problem):
    store("a&b.png", photo(32, colour=True))
    store("c.png", photo(64, colour=True)[:41])
    result = run(f"compare 'a&b.png' c.png --problem {problem} --method least-squares --method tv")
    plain, tv = (float(line.split()[1]) for line in result.output.splitlines()[1:3])
    assert tv > plain - 0.2
    assert "<option>a&amp;b.png</option>" in Path("report.html").read_text("utf-8")
