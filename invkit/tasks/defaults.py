"""The methods that tasks fall back on."""

from functools import cache
from typing import Any

from invkit.learned import Denoiser, Restorer, load
from invkit.solvers import PlugAndPlay


def usual_prior(prior: Any, options: dict[str, Any]) -> Any:
    """`prior`, or else the bundled denoiser, unless the options name a solver that takes none."""
    solver = options.get("solver")
    is_open = prior is None and (solver is None or isinstance(solver, PlugAndPlay))
    return Denoiser() if is_open else prior


def restoring(prior: Any, options: dict[str, Any], is_known: bool = True) -> dict[str, Any]:
    """The arguments of `solve`: the bundled restorer, if it knows the job and is not ruled out."""
    asks_for_more = any(options.get(name) is not None for name in ("solver", "loss", "x0"))
    if prior is None and is_known and not asks_for_more:
        return options | {"solver": _restorer()}
    return options | {"prior": usual_prior(prior, options)}


@cache
def _restorer() -> Restorer:
    return load("restorer")
