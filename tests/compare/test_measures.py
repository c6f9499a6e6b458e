"""Each measure, on a model whose answer is known in closed form."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from firstalarm.studies.explain.quality import RADIUS, explanation_error, max_sensitivity, morf_area
from firstalarm.studies.explain.robustness import lipschitz_bound, smallest_flip
from firstalarm.studies.explain.shapley import Attribution, Shap, basic_join


def drawn(features, seed=0):
    """Weights, an event and a background."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=features), rng.normal(size=features), rng.normal(size=(5, features))


@pytest.mark.parametrize("features", [1, 2, 3, 8, 9, 40, 300])
def test_shap_of_a_linear_model_is_weight_times_distance_from_the_mean(features):
    weights, event, background = drawn(features)
    found = Shap(background, 256, 0)(lambda rows: rows @ weights + 3, event)
    assert found.values == pytest.approx(weights * (event - background.mean(axis=0)), abs=1e-9)
    assert found.base == pytest.approx(background.mean(axis=0) @ weights + 3)


@pytest.mark.parametrize("features", [4, 5, 8])
def test_shap_shares_a_product_equally_among_its_factors(features):
    found = Shap(np.zeros((1, features)), 256, 0)(
        lambda rows: rows[:, :3].prod(axis=1), np.full(features, 3.0)
    )
    assert found.values == pytest.approx([9, 9, 9] + [0] * (features - 3), abs=1e-9)


def test_sampled_shap_is_exact_for_two_way_effects_and_nears_the_rest():
    event, background = np.ones(30), np.zeros((1, 30))
    pair = Shap(background, 256, 0)(lambda rows: rows[:, 0] * rows[:, 1], event)
    assert pair.values == pytest.approx([0.5, 0.5] + [0] * 28, abs=1e-9)
    triple = Shap(background, 8192, 0)(lambda rows: rows[:, :3].prod(axis=1), event)
    assert triple.values == pytest.approx([1 / 3] * 3 + [0] * 27, abs=0.02)


def test_an_absent_field_is_a_value_like_any_other():
    background = np.array([[1.0, np.nan, 5.0]])
    found = Shap(background, 256, 0)(lambda rows: np.isnan(rows).sum(axis=1), np.array([np.nan, np.nan, 5.0]))
    assert found.values.tolist() == [1, 0, 0]


def test_shap_agrees_with_the_shap_library_on_a_tree():
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(400, 7)).astype(np.float32).astype(float)
    tree = DecisionTreeClassifier(random_state=0).fit(rows, rows[:, 0] * rows[:, 1] > rows[:, 2] ** 3)
    theirs = shap.TreeExplainer(tree, rows[:6], feature_perturbation="interventional").shap_values(
        rows[10:14]
    )
    ours = [Shap(rows[:6], 256, 0)(lambda x: tree.predict_proba(x)[:, 1], row).values for row in rows[10:14]]
    assert np.abs(ours).max() > 0.1
    assert np.array(ours) == pytest.approx(theirs[..., 1], abs=1e-6)


def test_basic_join_of_a_linear_stack_and_its_error():
    first, second = np.array([[1.0, 2.0], [0.0, 3.0], [4.0, 0.0]]), np.array([0.5, -1.0])
    event, shap = np.array([1.0, 2.0, 3.0]), Shap(np.zeros((1, 3)), 256, 0)
    joined = basic_join(shap, lambda rows: rows @ first, lambda outputs: outputs @ second, event)
    # The members give 13 and 8, so their own attributions are 6.5 and -8, and the stack gives -1.5.
    assert joined.values == pytest.approx([6.5 - 8 * 2, -8 * 6, 6.5 * 12])
    assert explanation_error(-1.5, joined) == pytest.approx(1.5 + 6.5 * 13 - 8 * 8)
    assert explanation_error(-1.5, shap(lambda rows: rows @ first @ second, event)) == 0


def test_explanation_error_is_the_gap_either_way():
    attribution = Attribution(np.array(0.25), np.array([0.5, -0.125]))
    assert [explanation_error(output, attribution) for output in (1, 0.625, 0.5)] == [0.375, 0, 0.125]


def test_sensitivity_of_a_linear_model_is_the_radius_times_the_length_of_its_weights():
    weights, event, background = drawn(6)
    units = np.array([1, 2, 0, 4, 5, 0.5])

    def explain(row):
        return Shap(background, 256, 0)(lambda rows: rows @ weights, row)

    found = max_sensitivity(explain, event, explain(event), units, 3, np.random.default_rng(0))
    assert RADIUS == 0.01
    assert found == pytest.approx(0.01 * np.linalg.norm(weights * units))


def test_sensitivity_is_the_largest_change_and_ends_at_the_radius():
    def explain(row):
        return Shap(np.zeros((1, 1)), 256, 0)(lambda rows: 1.0 * (rows[:, 0] > 1), row)

    def at(value):
        event = np.array([value])
        return max_sensitivity(explain, event, explain(event), np.ones(1), 10, np.random.default_rng(0))

    assert (at(0.991), at(0.989)) == (1, 0)


def test_morf_area_of_a_linear_model():
    weights, event, background = np.array([2.0, 7, 1, 5, 6, 3, 4]), np.ones(7), np.zeros((1, 7))
    attribution = Shap(background, 256, 0)(lambda rows: rows @ weights, event)
    # Of 28, taking away 7, 6, 5, 4 and 3 leaves 21, 15, 10, 6 and 3.
    assert (
        morf_area(lambda rows: rows @ weights, event, attribution, background) == 21 / 2 + 15 + 10 + 6 + 3 / 2
    )
    backwards = Attribution(attribution.base, -attribution.values)
    assert (
        morf_area(lambda rows: rows @ weights, event, backwards, background) == 27 / 2 + 25 + 22 + 18 + 13 / 2
    )


def flip_length(model, threshold, event, units=None, others=None):
    units = np.ones(len(event)) if units is None else units
    move = smallest_flip(
        model, threshold, event, units, np.empty((0, len(event))) if others is None else others
    )
    if move is None:
        return None
    before, after = model(np.array([event, event + move * units])) > threshold
    assert before != after
    return np.linalg.norm(move)


@pytest.mark.parametrize("seed", range(6))
def test_smallest_flip_of_a_linear_model_is_the_distance_to_its_plane(seed):
    weights, event, _ = drawn(20, seed)
    units = np.arange(20.0)
    found = flip_length(lambda rows: 1 / (1 + np.exp(-rows @ weights)), 0.5, event, units)
    assert found == pytest.approx(abs(event @ weights) / np.linalg.norm(weights * units), rel=1e-3)


def test_smallest_flip_of_a_sphere_a_box_and_a_constant():
    def radius(rows):
        return np.linalg.norm(rows, axis=1)

    def corner(rows):
        return 1.0 * ((rows[:, 0] > 0.3) & (rows[:, 1] > 0.4))

    assert flip_length(radius, 1, np.array([0.3, 0.4, 0])) == pytest.approx(0.5, rel=1e-3)
    assert flip_length(radius, 1, np.array([1.2, 1.6, 0])) == pytest.approx(1, rel=1e-3)
    assert flip_length(corner, 0.5, np.array([0.9, 0.6, 0])) == pytest.approx(0.2, rel=1e-3)
    assert flip_length(corner, 0.5, np.zeros(3), others=np.array([[2.0, 1, 3]])) == pytest.approx(
        0.5, rel=0.02
    )
    assert flip_length(lambda rows: np.zeros(len(rows)), 0.5, np.zeros(3)) is None
    assert flip_length(radius, 1, np.zeros(3), units=np.zeros(3)) is None


def test_lipschitz_bound_of_a_linear_model_is_reached_only_along_its_weights():
    weights, event, others = drawn(4)
    units = np.array([1.0, 2, 3, 4])
    constant = np.linalg.norm(weights * units)
    assert 0 < lipschitz_bound(lambda rows: rows @ weights, others, units) < constant
    along = np.vstack([others, others, event, event + weights * units**2])
    assert lipschitz_bound(lambda rows: rows @ weights, along, units) == pytest.approx(constant)


def test_lipschitz_bound_counts_unlike_texts_and_absent_fields_as_one_apart():
    events = np.array([[7e12, np.nan, 0.0], [3.0, 9.0, 2.0]])
    assert lipschitz_bound(lambda rows: rows[:, 2], events, np.array([0, 1, 1.0])) == pytest.approx(
        2 / 6**0.5
    )
    assert lipschitz_bound(lambda rows: rows[:, 2], events[[0, 0]], np.ones(3)) is None
