"""PyTorch's own training code, under the real torchrun."""

import torch
from ranks import PROGRAMS, torchrun


def test_each_kind_of_parallelism_ends_with_the_bits_that_gloo_gives(tmp_path):
    results = {}
    for backend in "gloo", "muster":
        (folder := tmp_path / backend).mkdir()
        torchrun(2, PROGRAMS / "parallelisms.py", backend, folder)
        results[backend] = [torch.load(folder / f"{rank}.pt") for rank in range(2)]
    assert len(results["gloo"][0]) == 8
    torch.testing.assert_close(results["muster"], results["gloo"], rtol=0, atol=0)
