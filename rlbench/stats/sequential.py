"""The price of looking at a comparison after every process, and of having several candidates."""

from functools import cache

from rlbench.stats.intervals import ALPHA, t_quantile

_DRAWS = 2_000_000
_MOST_SIMULATED_LOOKS = 100


@cache
def look_alpha(first: int, last: int, candidates: int) -> float:
    """The level for each look, such that all looks at all candidates miss in at most ALPHA.

    This is Pocock's constant level, for t statistics after `first` to `last` processes. It has no
    closed form, so it is found on a seeded simulation. Candidates share ALPHA equally.
    """
    import numpy as np

    share, looks = ALPHA / candidates, range(max(first, 2), last + 1)
    if len(looks) <= 1 or last > _MOST_SIMULATED_LOOKS:
        return share / max(len(looks), 1)
    draws = np.random.default_rng(0).standard_normal((last, min(_DRAWS // last, 50_000)))
    n = np.arange(1, last + 1)[:, None]
    sums, squares = draws.cumsum(axis=0), np.square(draws).cumsum(axis=0)
    n, sums, squares = (values[looks[0] - 1 :] for values in (n, sums, squares))
    t = np.abs(sums) / np.sqrt(np.maximum(n * squares - sums**2, 1e-300) / (n - 1))

    safe, unsafe = share / len(looks), share
    for _ in range(12):
        alpha = (safe + unsafe) / 2
        limits = np.array([t_quantile(alpha, count - 1) for count in looks])[:, None]
        if (t > limits).any(axis=0).mean() <= share * 0.96:  # leaves room for simulation error
            safe = alpha
        else:
            unsafe = alpha
    return safe
