import numpy as np
import pytest
from helpers import noisy, photo, shake
from skimage.metrics import peak_signal_noise_ratio

import invkit as ik

X = photo(32)
A = ik.Blur(shake(), X.shape, "periodic")
Y = noisy(A @ X, 0.01)


def test_every_kind_of_method_is_scored():
    methods = {
        "plain": None,
        "TV": ik.TV(),
        "CG": ik.ConjugateGradients(),
        "robust": {"prior": ik.TV(0.1), "loss": ik.AbsoluteError()},
    }
    found = ik.compare(A, Y, methods, truth=X)
    tv = found["TV"]
    assert tv.psnr == pytest.approx(peak_signal_noise_ratio(X, tv.solution.x, data_range=np.ptp(X)))
    assert tv.residual == pytest.approx(np.linalg.norm(A @ tv.solution.x - Y) / np.linalg.norm(Y))
    assert found["plain"].ssim < tv.ssim < 1
    assert found["CG"].solution.solver == "ConjugateGradients"
    assert [line.split()[0] for line in str(found).splitlines()] == ["method", *methods]


def test_a_batch_without_a_truth(tmp_path):
    found = ik.compare(A, np.stack([Y, Y.T]), {"TV": ik.TV()})
    assert found.table()[1][1:3] == ("-", "-")
    found.save(tmp_path / "figure.pdf")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_labels_stay_text(tmp_path):
    ik.compare(A, Y, {r"<b>$\nope$": None}, X).save(tmp_path / "page.html")
    assert r"<td>&lt;b&gt;$\nope$</td>" in (tmp_path / "page.html").read_text()


def test_bad_input():
    with pytest.raises(ValueError, match="truth"):
        ik.compare(A, Y, {"plain": None}, X[1:])
    with pytest.raises(ValueError, match="methods"):
        ik.compare(A, Y, [ik.TV()])
