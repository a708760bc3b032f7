"""The few things that Keras leaves to its back end: compiling, differentiating and looping."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._keras import keras, ops

BACKEND = keras.backend.backend()
if BACKEND == "tensorflow":
    import tensorflow as tf
elif BACKEND == "jax":
    import jax
else:
    raise ImportError(f"KERAS_BACKEND must be tensorflow or jax, got {BACKEND!r}")


def on_gpu() -> bool:
    """Whether the back end sees a GPU, and so runs on it."""
    if BACKEND == "jax":
        return jax.default_backend() == "gpu"
    return bool(tf.config.get_visible_devices("GPU"))


def device() -> str:
    """The back end and the kind of device that training runs on, such as "tensorflow on CPU".

    >>> device().endswith(("CPU", "GPU"))
    True
    """
    return f"{BACKEND} on {'GPU' if on_gpu() else 'CPU'}"


def compile_function(function: Callable) -> Callable:
    """Compile a pure function of tensors with XLA, once for each set of shapes."""
    if BACKEND == "jax":
        return jax.jit(function)
    compiled = tf.function(function, jit_compile=True, autograph=False)
    compiled._omit_frequent_tracing_warning = True  # TensorFlow takes a fifth shape for a mistake
    return compiled


def value_and_gradient(function: Callable, parameters: Any) -> tuple[Any, Any]:
    """A function's value at ``parameters`` (a tensor or a nest), and the gradient of its sum."""
    if BACKEND == "jax":
        value, pull_back = jax.vjp(function, parameters)
        return value, pull_back(ops.ones_like(value))[0]
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        value = function(parameters)
    return value, tape.gradient(value, parameters, unconnected_gradients="zero")


def loop(step: Callable, carry: Any, inputs: Any, reverse: bool = False) -> tuple[Any, Any]:
    """Run ``carry, outputs = step(carry, inputs[t])`` along the first axis; stack the outputs.

    All three may be nests of tensors. ``ops.scan`` would do, but on TensorFlow it needs the outputs
    to be shaped like the carry.
    """
    if BACKEND == "jax":
        return jax.lax.scan(step, carry, inputs, reverse=reverse)
    each = tf.nest.map_structure
    length = tf.nest.flatten(inputs)[0].shape[0]

    def body(count: Any, carry: Any, stacks: Any) -> tuple[Any, Any, Any]:
        t = length - 1 - count if reverse else count
        carry, outputs = step(carry, each(lambda x: x[t], inputs))
        return count + 1, carry, each(lambda stack, x: stack.write(t, x), stacks, outputs)

    example = step(carry, each(lambda x: x[0], inputs))[1]  # only for its shapes; XLA drops it
    stacks = each(lambda x: tf.TensorArray(x.dtype, length, element_shape=x.shape), example)
    _, carry, stacks = tf.while_loop(
        lambda count, *_: count < length,
        body,
        (ops.convert_to_tensor(0), carry, stacks),
        maximum_iterations=length,
    )
    return carry, each(lambda stack: stack.stack(), stacks)


def map_rows(function: Callable, *tensors: Any) -> Any:
    """Apply a function to each row of some tensors, and stack the results."""
    if BACKEND == "jax":
        return jax.vmap(function)(*tensors)
    # With ops.vectorized_map, XLA takes the weights for constants and compiles again at each call.
    return ops.stack([function(*rows) for rows in zip(*map(ops.unstack, tensors), strict=True)])


def side_by_side(function: Callable, items: Sequence) -> list:
    """Map a function over items, a thread for each core: XLA runs small steps on only one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if len(items) == 1 or cores == 1 or on_gpu():
        return [function(item) for item in items]
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(function, items))
