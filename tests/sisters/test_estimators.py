import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from platevision.models.bundles import Network
from platevision.models.flatness.training.search import count_components
from platevision.models.metrics import rmse
from platevision.models.optimisers.swarm import ParticleSwarm
from platevision.models.oxygen.training.division import Condition, DividedRegressor, Part, divide, satisfies
from platevision.models.oxygen.training.mlp import Mlp
from platevision.models.oxygen.training.part_search import hill_climb
from platevision.models.tabular.training.averaging import Ensemble, stacking_weights, weighted
from platevision.models.tabular.training.cleaning import Preprocessing
from platevision.models.tabular.training.export import export_ensemble
from platevision.models.tabular.training.kernels import fit_kernel_ridge
from platevision.models.tabular.training.model_selection import fit_clone
from platevision.models.tabular.training.projections import PlsScores, Projection, SlopeMetric
from platevision.models.tabular.training.svr import MultiOutputSVR
from platevision.models.tabular.training.trees import MAX_DEPTH, MAX_LEAVES, Forests


def curved(count, inputs=3, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, inputs))
    y = np.column_stack([np.sin(2 * x[:, 0]) + 3, x[:, 0] * x[:, 1]])
    return x, y + rng.normal(0, noise, y.shape)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [MultiOutputSVR(), Projection(), PlsScores(), SlopeMetric(), DividedRegressor(family="svr", widen=False)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_pass_scikit_learns_checks(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("linear_kernel", [False, True])
def test_msvr_finds_the_optimum_that_a_general_solver_finds(linear_kernel):
    """The solver gets the constrained form, with slacks, and its own kernel."""
    x, y = curved(18)
    penalty, width, epsilon = 5.0, 1.3, 0.4
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / (2 * width**2)) + linear_kernel * x @ x.T
    features = np.linalg.cholesky(kernel)

    def outputs(unknowns):
        return features @ unknowns[:36].reshape(18, 2) + unknowns[36:38]

    general = minimize(
        lambda unknowns: (unknowns[:36] ** 2).sum() / 2 + penalty * (unknowns[38:] ** 2).sum(),
        np.zeros(56),
        method="SLSQP",
        bounds=[(None, None)] * 38 + [(0, None)] * 18,
        constraints={"type": "ineq", "fun": lambda u: epsilon + u[38:] - np.linalg.norm(y - outputs(u), axis=1)},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    ours = MultiOutputSVR(penalty, width, epsilon, linear_kernel=linear_kernel, tol=1e-14).fit(x, y)
    np.testing.assert_allclose(ours.predict(x), outputs(general.x), atol=1e-4)
    np.testing.assert_allclose(ours.model_.bias, general.x[36:38], atol=1e-4)
    inside_the_tube = np.linalg.norm(y - ours.predict(x), axis=1) < epsilon
    assert 0 < inside_the_tube.sum() < 18
    np.testing.assert_allclose(ours.model_.weights[inside_the_tube], 0, atol=1e-4)


def test_a_few_landmarks_do_as_well_as_all_rows():
    (x, y), (new_x, new_y) = curved(700), curved(500, seed=1)
    few, all_rows = (rmse(new_y, MultiOutputSVR(3, 1.5, rank=n).fit(x, y).predict(new_x)) for n in (150, 700))
    assert few < 1.03 * all_rows < 0.3


def test_a_tube_that_holds_every_row_leaves_the_mean():
    x, y = curved(30)
    np.testing.assert_allclose(MultiOutputSVR(epsilon=100).fit(x, y).predict(x[:1])[0], y.mean(axis=0))


def test_the_linear_loss_resists_wild_targets():
    x, y = curved(200, noise=0)
    spoilt = y[:, 0] + 50 * (np.arange(200) % 40 == 0)
    robust, plain = (MultiOutputSVR(10, 1.5, 0.01, beyond).fit(x, spoilt).predict(x) for beyond in (0.1, np.inf))
    assert rmse(y[:, 0], robust) < 0.2 < 1 < rmse(y[:, 0], plain)


def test_the_slope_metric_finds_inputs_that_act_only_together():
    (x, y), (new_x, new_y) = curved(500, inputs=12), curved(300, inputs=12, seed=1)
    pipelines = (make_pipeline(projection, MultiOutputSVR(10, 0.7)) for projection in (SlopeMetric(), Projection()))
    learnt, plain = (rmse(new_y, pipeline.fit(x, y).predict(new_x)) for pipeline in pipelines)
    assert learnt < 0.6 * plain


def test_kernel_gradients_match_differences():
    x, y = curved(80)
    model = fit_kernel_ridge(x, y)
    differences = [(model.predict(x + step) - model.predict(x - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    np.testing.assert_allclose(model.gradients(x), np.transpose(differences), atol=1e-4)


@pytest.mark.parametrize("rule", ["validation", "q2", "variance"])
def test_pls_finds_three_hidden_causes(rule):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(150, 3))
    x, y = np.tile(causes, 4) + rng.normal(0, 0.1, (150, 12)), causes + rng.normal(0, 0.3, (150, 3))
    assert count_components(x, y, rule) == 3


def test_the_swarm_finds_a_minimum_away_from_the_origin_and_stays_in_its_box():
    low, high, tried = np.array([-5.0, 10]), np.array([5.0, 90]), []

    def cost(place):
        tried.append(place.copy())
        return float(((place - [3.5, 77]) ** 2).sum())

    search = ParticleSwarm(12, 40).minimise(cost, low, high, np.random.default_rng(0))
    np.testing.assert_allclose(search.best, [3.5, 77], atol=0.02)
    assert search.costs == sorted(search.costs, reverse=True)
    assert (np.array(tried) >= low).all() and (np.array(tried) <= high).all()


def test_the_first_split_is_the_best_of_all_thresholds_and_no_part_is_too_small():
    x, y = curved(300)
    y = y[:, 0]

    def squared_error(feature, threshold):
        sides = y[x[:, feature] > threshold], y[x[:, feature] <= threshold]
        return sum(side.var() * len(side) for side in sides)

    parts = divide(x, y, max_depth=2, min_rows=50)
    least = min(squared_error(feature, value) for feature in range(3) for value in np.sort(x[:, feature])[49:250])
    assert squared_error(*parts[0][0][:2]) == pytest.approx(least)
    members = np.array([satisfies(x, conditions) for conditions in parts])
    assert len(parts) == 4 and (members.sum(axis=0) == 1).all() and members.sum(axis=1).min() >= 50


def test_division_learns_a_jump_that_one_smooth_model_blurs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 3))
    y = np.where(x[:, 0] > 0.3, 1 + 0.3 * x[:, 1], -1 - 0.3 * x[:, 2]) + rng.normal(0, 0.03, 700)
    models = (DividedRegressor(depth, family="svr").fit(x[:300], y[:300]) for depth in (1, 0))
    divided, undivided = (np.abs(model.predict(x[300:]) - y[300:]).mean() for model in models)
    assert divided < 0.5 * undivided


@pytest.mark.parametrize("family", ["mlp", "best"])
def test_a_part_may_get_a_network(family):
    x, y = curved(160, inputs=2, noise=0.02)
    model = DividedRegressor(0, family=family, widen=False).fit(x, y[:, 1])
    assert isinstance(model.models_[0], Mlp)  # the published SVR grid is too stiff for this
    assert model.score(x, y[:, 1]) > 0.95


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("rows", "alpha", "epochs", "stops_early"), [(450, 0.1, 20, False), (60, 10, 300, True)])
def test_the_network_is_the_one_that_scikit_learn_trains(rows, alpha, epochs, stops_early):
    x, y = curved(rows)
    settings = {"alpha": alpha, "learning_rate_init": 0.01, "max_iter": epochs, "n_iter_no_change": 40}
    theirs = MLPRegressor(hidden_layer_sizes=(5,), random_state=3, **settings).fit(x, y[:, 1])
    assert (theirs.n_iter_ < epochs) == stops_early
    np.testing.assert_allclose(Mlp(5, alpha, epochs, 3).fit(x, y[:, 1]).predict(x), theirs.predict(x), atol=1e-7)


def test_the_forests_are_those_that_scikit_learn_grows():
    (x, y), (new_x, _) = curved(80), curved(50, seed=1)
    theirs = ExtraTreesRegressor(6, max_depth=MAX_DEPTH, max_leaf_nodes=MAX_LEAVES, max_features=2, random_state=3)
    ours = Forests(6, inputs_tried=2, random_state=3, skipped=(0,)).fit(x, y).predict(new_x)
    np.testing.assert_allclose(ours[:, 1], theirs.fit(x, y[:, 1]).predict(new_x))
    assert not ours[:, 0].any()


def test_the_grid_is_left_only_when_allowed():
    def cost(first, second):
        return 1 + (first - 7) ** 2 + (second - 2) ** 2

    axes, published = [range(10), range(10)], [(0, 1), (4, 5)]
    assert hill_climb(axes, published, cost, widen=False)[0] == [1, 4]
    assert hill_climb(axes, published, cost, widen=True)[0] == [7, 2]


def test_each_target_gets_the_weights_that_suit_it():
    """For the first target two models are equally good, and for the second one stands alone."""
    stds = np.array([[1, 1], [1, 8], [8, 8]])
    errors, new_errors = np.random.default_rng(0).normal(size=(2, 3, 500, 2)) * stds[:, None]
    weights = stacking_weights(errors, np.full(3, 1 / 3))
    np.testing.assert_allclose(weights, [[0.5, 1], [0.5, 0], [0, 0]], atol=0.05)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    np.testing.assert_allclose(weighted(list(new_errors), weights).std(axis=0), [0.71, 1], atol=0.07)


def test_the_prior_decides_what_few_rows_cannot():
    shared, prior = np.random.default_rng(0).normal(size=(40, 1)), np.array([0.25, 0.75])
    assert stacking_weights(np.array([shared, 1.05 * shared]), prior)[1] > 0.5  # it lost, but narrowly
    np.testing.assert_allclose(stacking_weights(np.zeros((2, 40, 1)), prior)[:, 0], prior)


HALVES = [
    Part((Condition(0, 0.2, above=False),), Mlp(8, alpha=0.1, epochs=5)),
    Part(
        (Condition(0, 0.2, above=True), Condition(1, 0.0, above=True)), make_pipeline(SlopeMetric(), MultiOutputSVR())
    ),
    Part((Condition(0, 0.2, above=True), Condition(1, 0.0, above=False)), DummyRegressor()),
]
STIFF = MultiOutputSVR(1e4, 10, 0.003)  # the corner of the search in which rounding does most harm


@pytest.mark.parametrize(
    ("estimators", "outputs"),
    [
        ([DummyRegressor(), RidgeCV()], 1),
        ([DummyRegressor(), RidgeCV()], 2),
        ([make_pipeline(PlsScores(2), STIFF), make_pipeline(SlopeMetric(), MultiOutputSVR())], 2),
        ([Forests(10, inputs_tried=2)], 1),
        ([Forests(10, inputs_tried=2)], 2),
        ([Forests(10, inputs_tried=2, skipped=(0,))], 2),
        ([DividedRegressor(parts=HALVES)], 1),
    ],
)
def test_onnx_agrees_with_the_estimators(estimators, outputs):
    x, y = curved(400)
    x, y = x * [1, 300, 0.01] + [0, 25_000, 3], 1000 * y[:, :outputs]
    preprocessing = Preprocessing.fit(x, y)
    inputs, targets = preprocessing.standardise(x, y)
    models = [fit_clone(estimator, inputs[:200], targets[:200]) for estimator in estimators]
    ensemble = Ensemble(models, np.random.default_rng(0).dirichlet(np.ones(len(models)), outputs).T)
    network = Network(export_ensemble(ensemble, preprocessing, np.full(outputs, -np.inf)))
    expected = preprocessing.targets.inverse_transform(ensemble.predict(inputs))
    np.testing.assert_allclose(network(x), expected, atol=1e-3, rtol=0)
