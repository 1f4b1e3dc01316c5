"""The 2-D map."""

import numpy as np
import pytest
from fitted import fill
from scipy.spatial import KDTree

from hmfs.queries.projection import lay_out, project


def test_like_vectors_lie_together_and_the_map_never_changes():
    random = np.random.default_rng(0)
    topics = random.integers(12, size=600)
    vectors = (random.normal(size=(12, 50))[topics] + random.normal(size=(600, 50))).astype("f4")
    points = lay_out(vectors)
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    assert (topics[nearest] == topics).mean() > 0.95
    assert np.array_equal(points, lay_out(vectors))


@pytest.mark.parametrize("shape", [(1, 8), (2, 8), (3, 1), (200, 2)])
@pytest.mark.parametrize("value", [0, 1])
def test_few_or_equal_vectors_still_get_places(shape, value):
    points = lay_out(np.full(shape, value, np.float32))
    assert points.shape == (shape[0], 2) and (np.abs(points - 0.5) <= 0.5 + 1e-9).all()


def test_a_large_store_is_sampled(store):
    fill(store)
    snapshot = store.snapshot()
    drawn = project(snapshot, snapshot.feature("signal"), np.arange(100, 200), most=30)
    assert drawn.total == 100 and len(set(drawn.rows)) == 30 and drawn.rows.min() >= 100
