"""The training loop, and the files that it leaves."""

import json
from pathlib import Path

import pytest
import torch
from helpers import photo
from safetensors.torch import save_file

import invkit as ik
from invkit.learned.storage import write_tensors

PICTURES = [torch.from_numpy(photo(side, True)).permute(2, 0, 1) for side in (64, 128, 256)]


def network():
    torch.manual_seed(0)
    return ik.DenoisingUNet((16,), (1,), ())


def plan(**options):
    return ik.TrainingPlan(**{"progress": False, "validate_every": 4} | options)


def test_training_learns_to_denoise():
    log = ik.train_denoiser(network(), PICTURES, plan(steps=80, rate=5e-3, validate_every=40))
    assert [step for step, _ in log.scores] == [40, 80]
    assert log.scores[-1][1] > 22  # The noisy pictures have 20.2 dB.


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    whole, interrupted, resumed = network(), network(), network()
    ik.train_denoiser(whole, PICTURES, plan(steps=10))
    legs, calls = plan(steps=10, checkpoint=tmp_path / "run.ckpt"), iter(range(6))
    monkeypatch.setattr(
        interrupted, "zero_grad", lambda: (next(calls), torch.nn.Module.zero_grad(interrupted))
    )
    with pytest.raises(StopIteration):
        ik.train_denoiser(interrupted, PICTURES, legs)
    assert ik.train_denoiser(resumed, PICTURES, legs).step == 10
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert [path.name for path in tmp_path.iterdir()] == ["run.ckpt"]
    with pytest.raises(ValueError, match="another network"):
        ik.train_denoiser(ik.DenoisingUNet(), PICTURES, legs)


def test_a_time_budget_ends_the_run():
    assert 0.3 <= ik.train_denoiser(network(), PICTURES, plan(minutes=0.005)).seconds < 30


def test_divergence_is_an_error():
    model = torch.nn.Linear(2, 2)
    with pytest.raises(ValueError, match="diverged"):
        ik.train(model, lambda rng: model.weight.sum() * torch.nan, lambda: 0, plan(steps=2))


@pytest.mark.parametrize(
    "options", [{}, {"steps": 0}, {"steps": 1, "rate": 0}, {"steps": 1, "device": "abacus"}]
)
def test_bad_plans(options):
    with pytest.raises(ValueError, match=r"budget|rate|device"):
        ik.TrainingPlan(**options)


def test_a_saved_model_comes_back(tmp_path):
    ik.load("denoiser").save(tmp_path / "copy.safetensors")
    torch.testing.assert_close(
        *(ik.load(s).state_dict() for s in ("denoiser", tmp_path / "copy.safetensors"))
    )


def test_weights_are_small_and_each_has_a_card():
    weights = list((Path(ik.__file__).parent / "learned" / "weights").glob("*.safetensors"))
    assert 0 < sum(path.stat().st_size for path in weights) < 25e6
    assert all(path.with_suffix(".md").exists() for path in weights)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-50]), "damaged"),
        (flip_a_bit, "checksum"),
        (lambda path: torch.save(Trap(path.with_name("sprung")), path), "another program"),
        (lambda path: save_file({"w": torch.ones(1)}, path), "another program"),
        (lambda path: write_tensors(path, "checkpoint", {}), "holds a checkpoint"),
        (lambda path: write_tensors(path, "model", {}, architecture="eval", config={}), "damaged"),
        (
            lambda path: save_file({}, path, {"invkit": json.dumps({"format": 9, "kind": ""})}),
            "version 9",
        ),
    ],
)
def test_bad_files_are_refused(tmp_path, spoil, words):
    path = tmp_path / "model.safetensors"
    network().save(path)
    spoil(path)
    with pytest.raises(ValueError, match=words):
        ik.load(path)
    assert not (tmp_path / "sprung").exists()
