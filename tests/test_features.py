"""Features cope with any units, and a row never depends on its neighbours."""

import numpy as np
import pytest
from gymnasium import spaces

from isac_dist.core.arrays import typical
from isac_dist.core.spaces import Space
from isac_dist.features import Context, default_features, make_features, rows_of


def matrix(spec, space, rows, part=slice(None)):
    features = make_features(spec, Context(Space.of(space), 50, *typical(rows)))
    result = rows_of(features.function(rows[part], (np.arange(len(rows)) % 50)[part])).toarray()
    assert result.shape[1] == features.size
    return result


@pytest.mark.parametrize("spec", ["polynomial:4", "tiles", "radial", "fourier:40+time"])
def test_a_smooth_function_is_fitted_in_any_units(spec):
    unbounded, points = (
        spaces.Box(-np.inf, np.inf, (2,), float),
        np.random.default_rng(0).normal(size=(3000, 2)),
    )
    plain, far = (matrix(spec, unbounded, rows) for rows in (points, 12_000 + points * [1000, 0.001]))
    np.testing.assert_allclose(far, plain, atol=1e-5)
    values = np.sin(points[:, 0]) + points.prod(axis=1) / 3
    assert (plain @ np.linalg.lstsq(plain, values)[0] - values).std() < 0.25 * values.std()
    np.testing.assert_array_equal(matrix(spec, unbounded, points, slice(7, 8)), plain[7:8])
    points[0] = 1e9, -1e9
    assert np.isfinite(matrix(spec, unbounded, points)).all()


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.MultiDiscrete([3, 4], start=[1, -2]), 12),
        (spaces.MultiBinary(20), 40),
        (spaces.Discrete(7), 7),
    ],
)
def test_one_hot_tells_observations_apart(space, size):
    rows = np.unique([Space.of(space).flatten(space.sample()) for _ in range(60)], axis=0).astype(int)
    result = matrix(default_features(Space.of(space), None), space, rows)
    assert result.shape[1] == size and len(np.unique(result, axis=0)) == len(rows)


def test_a_users_function_gets_the_simulators_own_form_and_the_time():
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 9, (2,)))
    result = matrix(
        lambda seen, t: [seen["a"], seen["b"].sum(), t], space, np.array([[2, 3, 4], [0, 1, 1.0]])
    )
    assert result.tolist() == [[2, 7, 0], [0, 2, 1]]
