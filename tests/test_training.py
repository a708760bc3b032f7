import json
import os
import random
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import outage_tutorial as ot
from outage_tutorial.learning import network
from outage_tutorial.learning._keras import keras, ops
from outage_tutorial.learning.backend import BACKEND, compile_function, value_and_gradient
from outage_tutorial.learning.losses import resolve_loss
from outage_tutorial.learning.training import Schedule, stack_losses, train_stack

SYSTEM = ot.System(ot.PhaseWalkChannel(), resources=4, history=12)
SHORT = {"epochs": 2, "steps_per_epoch": 10}


def stock_model(weights):
    return ot.Predictor(weights, SYSTEM.history, SYSTEM.history).to_keras()


def as_vector(arrays):
    kernel, recurrent, *rest = (np.asarray(array) for array in arrays)
    return network.flatten([recurrent, kernel, *rest])


def noisy_weights(seed):
    start = network.initial_weights(seed)
    return start + np.random.default_rng(seed).normal(0, 0.1, start.shape).astype("float32")


def test_our_tanh_is_right_to_single_precision():
    x = np.concatenate([np.linspace(-12, 12, 100_001), [-1e30, 1e-20, 1e30]]).astype("float32")
    np.testing.assert_allclose(compile_function(network.tanh)(x), np.tanh(x), rtol=5e-7)


def test_scores_match_stock_layers_across_a_chunk_boundary():
    x = ot.gather(SYSTEM, "test", 300, 0).magnitudes.reshape(-1, 12)
    predictor = ot.Predictor(noisy_weights(0), 12, 12)
    model = predictor.to_keras()
    assert type(model.layers[0]) is keras.layers.LSTM
    np.testing.assert_allclose(predictor(x), np.ravel(model(x[..., None])), atol=2e-6)
    assert predictor(x[:0]).shape == (0,)


def test_a_stacked_member_has_the_gradient_of_stock_layers():
    chunk = ot.gather(SYSTEM, "test", 4, 0)
    x, y = chunk.magnitudes.reshape(2, 8, 12), chunk.labels.reshape(2, 8, 1).astype("float32")
    weights, loss = np.stack([noisy_weights(0), noisy_weights(1)]), ot.OutageLoss(4)
    ours = compile_function(
        lambda w, x, y: value_and_gradient(lambda w: stack_losses([loss] * 2, w, x, y, True), w)
    )(weights, x, y)[1]
    model = stock_model(weights[1])
    state = [variable.value for variable in model.non_trainable_variables]
    stock = value_and_gradient(
        lambda w: loss(y[1], model.stateless_call(w, state, x[1, ..., None])[0]),
        [ops.convert_to_tensor(array) for array in model.get_weights()],
    )[1]
    assert np.abs(as_vector(stock)).max() > 1e-2
    np.testing.assert_allclose(np.asarray(ours)[1], as_vector(stock), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(("loss", "decay"), [("outage", False), ("bce", True)])
def test_a_stacked_member_takes_the_steps_of_keras_fit(loss, decay):
    schedule = Schedule(cosine_decay=decay, curves=True, **SHORT)
    ours = train_stack([(SYSTEM, loss, 7), (SYSTEM, loss, 3)], schedule)[1]
    start = network.initial_weights(3)
    model = stock_model(start)
    rate = keras.optimizers.schedules.CosineDecay(1e-3, 20) if decay else 1e-3
    model.compile(keras.optimizers.Adam(rate), resolve_loss(loss, 4))

    def data(split, epoch):
        windows, rows = ot.gather(SYSTEM, split, 20, 3), slice(10 * epoch, 10 * epoch + 10)
        labels = windows.labels[rows].reshape(-1, 1).astype("float32")
        return windows.magnitudes[rows].reshape(-1, 12, 1), labels

    for epoch in range(2):
        fitted = model.fit(*data("training", epoch), batch_size=4, shuffle=False, verbose=0)
        validation = model.evaluate(*data("validation", epoch), batch_size=4, verbose=0)
        assert ours.curves["training"][epoch] == pytest.approx(fitted.history["loss"][0], rel=1e-4)
        assert ours.curves["validation"][epoch] == pytest.approx(validation, rel=1e-4)
    assert np.abs(ours.weights - start).max() > 5e-3
    np.testing.assert_allclose(ours.weights, as_vector(model.get_weights()), atol=2e-5)


def test_members_do_not_affect_each_other():
    other = ot.System(ot.PhaseWalkChannel(snr_db=5), resources=4, history=12)
    first = train_stack([(SYSTEM, "outage", 0), (SYSTEM, "outage", 1)], Schedule(**SHORT))
    second = train_stack([(other, "outage", 9), (SYSTEM, "outage", 1)], Schedule(**SHORT))
    mixed = train_stack([(other, "mse", 9), (SYSTEM, "outage", 1)], Schedule(**SHORT))
    assert np.array_equal(first[1].weights, second[1].weights)
    assert not np.allclose(first[0].weights, second[0].weights)
    np.testing.assert_allclose(mixed[1].weights, first[1].weights, atol=2e-5)


def test_any_keras_loss_learns_and_no_global_state_changes():
    before = random.getstate(), np.random.get_state()[1].copy()  # noqa: NPY002
    predictor = ot.train(SYSTEM, keras.losses.Huber(), epochs=5)
    predictor.to_keras()
    assert random.getstate() == before[0]
    assert np.array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002
    result = ot.evaluate(predictor, SYSTEM, trials=2000)
    assert result.simulated.high < result.p1.low / 2


def test_a_saved_predictor_and_a_model_with_the_loss_load_in_a_new_process(tmp_path):
    predictor = ot.Predictor(noisy_weights(0), 12, 5, (0.1, 0.2, 0.3), {"training": [0.5]})
    predictor.save(tmp_path / "p.keras")
    model = predictor.to_keras()
    model.compile("adam", ot.OutageLoss(7, q_th=0.3, alpha=4.0))
    model.save(tmp_path / "m.keras")
    x = np.linspace(0, 2, 36).reshape(3, 12)
    np.testing.assert_allclose(predictor(x), np.ravel(model(x[..., None])), atol=2e-6)
    script = """
import json, numpy as np
from outage_tutorial import OutageLoss, load_predictor
import keras
p, loss = load_predictor("p.keras"), keras.models.load_model("m.keras").loss
scores = p(np.linspace(0, 2, 36).reshape(3, 12)).tolist()
print(json.dumps([scores, p.q_th, p.curves, [loss.resources, loss.q_th, loss.alpha]]))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = [predictor(x).tolist(), [0.1, 0.2, 0.3], {"training": [0.5]}, [7, 0.3, 4.0]]
    assert json.loads(output) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "hinge loss"}, "'hinge loss'"),
        ({"loss": 3}, "got 3"),
        ({"seed": -1}, "seed .* -1"),
        ({"epochs": 0}, "epochs .* 0"),
        ({"learning_rate": float("nan")}, "learning_rate .* nan"),
        ({"batch_size": 10**7}, "batch size"),
        ({"loss": lambda y, q: ops.sqrt(-q), **SHORT}, "nan in epoch 1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ot.train(SYSTEM, **settings)


def test_bad_windows_and_files_are_named(tmp_path):
    predictor = ot.Predictor(network.initial_weights(0), 12, 12)
    for windows, message in [
        (np.ones((2, 11)), r"\(2, 11\)"),
        (np.full((2, 12), np.nan), "nan"),
        (np.ones((2, 12), complex), "complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            predictor(windows)
    with pytest.raises(ValueError, match=r"p\.h5"):
        predictor.save(tmp_path / "p.h5")
    (tmp_path / "cut.keras").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"cut\.keras"):
        ot.load_predictor(tmp_path / "cut.keras")


@pytest.mark.skipif(BACKEND == "jax" or not find_spec("jax"), reason="needs the jax extra")
def test_the_jax_back_end_matches_stock_layers_too():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "stacked or scores or affect"]
    run = subprocess.run(
        command, env=os.environ | {"KERAS_BACKEND": "jax"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout


def test_many_shapes_bring_no_warning_from_the_back_end():
    script = """
import numpy as np, outage_tutorial as ot
from outage_tutorial.learning.network import initial_weights
for k in range(1, 8):
    ot.Predictor(initial_weights(0), k, k)(np.ones((1, k)))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stderr == ""


@pytest.mark.skipif(ot.device().endswith("GPU"), reason="a GPU stacks the seeds")
def test_a_seed_gives_the_same_predictor_among_any_others():
    among_others = ot.train_many(SYSTEM, seeds=[4, 3, 2, 1, 0], **SHORT)[1]
    np.testing.assert_array_equal(among_others.weights, ot.train(SYSTEM, seed=3, **SHORT).weights)
