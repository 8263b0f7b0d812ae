"""Train and score every method of Ducros, Lorente Mur and Peyrin (2020), and draw their figures.

FOLDER holds either train.npz and test.npz, or the official train_X.bin, test_X.bin and, if it is to
be used, unlabeled_X.bin. The networks are scored as their last epoch leaves them.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
import torch
from common import header, row
from matplotlib.figure import Figure

import invkit as ik
from invkit.io.stl10 import read_picture_set
from invkit.learned.completion_training import log_error, range_psnr

NETWORKS = {"pinvNET": "pinv", "compNET": "comp", "freeNET": "free"}
EXACT_TV = {"prior": ik.TV(), "loss": ik.Exact()}


def load(folder, *names):
    paths = [path for name in names for path in (folder / f"{name}.npz", folder / f"{name}_X.bin")]
    if not (found := [read_picture_set(path) for path in paths if path.exists()]):
        raise SystemExit(f"{folder} has neither {paths[0].name} nor {paths[1].name}")
    return torch.from_numpy(np.concatenate(found)) / 127.5 - 1


def train(network, pictures, watched, options):
    """The mean squared error on `watched` after each epoch."""
    A, batch = network.operator, 256 if options.as_in_paper else 32
    epochs, per_epoch = (
        options.epochs or (60 if options.as_in_paper else 20),
        len(pictures) // batch,
    )
    views = None if options.as_in_paper else ik.Views([list(pictures)], A.in_shape)

    def loss(rng):
        truths = (
            views.draw(batch, rng) if views else pictures[rng.integers(len(pictures), size=batch)]
        )
        truths = truths.to(options.device)
        measure = torch.nn.functional.mse_loss if options.as_in_paper else log_error
        return measure(network(A.apply(truths)), truths)

    def error():
        truths = watched.to(options.device)
        return float((ik.solve(A, A @ truths, solver=network).x - truths).square().mean())

    plan = ik.TrainingPlan(
        steps=epochs * per_epoch,
        validate_every=per_epoch,
        rate=1e-3 if options.as_in_paper else 3e-3,
        is_classic=options.as_in_paper,
        device=options.device,
    )
    return [score for _, score in ik.train(network, loss, error, plan).scores]


def figure(scores, curves, readings, A, network):
    page = Figure((13, 7.5), layout="constrained")
    top, bottom = page.subfigures(2, height_ratios=(1, 1))
    boxes, progress, scatter = top.subplots(1, 3, width_ratios=(1.6, 1, 1))
    boxes.boxplot(list(scores.values()), tick_labels=list(scores), showfliers=False)
    boxes.set_ylabel("PSNR (dB)")
    for name, curve in curves.items():
        progress.plot(range(1, len(curve) + 1), curve, label=name)
    progress.set(xlabel="epoch", ylabel="test error (mean square)")
    progress.legend()
    # The two readings that are most alike, in either sign.
    correlations = np.corrcoef(readings.T)
    pair = np.unravel_index(np.abs(np.triu(correlations, 1)).argmax(), correlations.shape)
    a, b = readings.T[list(pair)]
    scatter.plot(a, b, ".", markersize=1)
    scatter.axline((a.mean(), b.mean()), slope=np.polyfit(a, b, 1)[0], color="black")
    scatter.set(xlabel=f"coefficient {pair[0]}", ylabel=f"coefficient {pair[1]}")
    cell = skimage.transform.resize(skimage.data.cell()[260:490, 310:540], (64, 64))
    cell = torch.tensor(2 * cell - 1, dtype=torch.float32)
    methods = {"pseudo-inverse": {}, "TV": EXACT_TV, "compNET": {"solver": network}}
    panels = {"truth": cell} | {name: ik.solve(A, A @ cell, **m).x for name, m in methods.items()}
    for axes, (name, x) in zip(bottom.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(x, cmap="gray", vmin=-1, vmax=1)
        title = name if x is cell else f"{name}, {float(range_psnr(x[None], cell[None])):.1f} dB"
        axes.set(title=title, xticks=[], yticks=[])
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default="completion_paper.png")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--as-in-paper",
        action="store_true",
        help="60 epochs of Adam on the squared error, unaugmented",
    )
    options = parser.parse_args()
    pictures, tests = load(options.folder, "train", "unlabeled"), load(options.folder, "test")
    A = ik.patterns_by_variance(pictures, 333)
    both_ways = torch.stack([pictures, pictures.flip(-1)], dim=1)
    methods = {"pinv": {}, "TV": EXACT_TV, "comp": {"solver": ik.Completion.fit(A, both_ways)}}
    curves, sizes = {}, {}
    for name, first in NETWORKS.items():
        torch.manual_seed(0)
        network = ik.PaperNet.around(A, both_ways, first=first)
        curves[name] = train(network, pictures, tests[:500], options)
        sizes[name] = sum(p.numel() for p in network.parameters() if p.requires_grad)
        methods[name] = {"solver": network.cpu().requires_grad_(False)}
    header("method", "trained parameters", "PSNR (dB)")
    scores = {}
    for name, method in methods.items():
        found = (range_psnr(ik.solve(A, A @ part, **method).x, part) for part in tests.split(500))
        scores[name] = torch.cat(list(found)).numpy()
        row(
            name, f"{sizes.get(name, 0):,}", f"{scores[name].mean():.2f} ± {scores[name].std():.2f}"
        )
    figure(scores, curves, (A @ tests).numpy(), A, methods["compNET"]["solver"]).savefig(
        options.output, dpi=80
    )
