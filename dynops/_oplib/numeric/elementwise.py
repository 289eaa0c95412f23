"""Special functions, and remainders."""

import dataclasses
from typing import Any

import tensorflow as tf

from dynops._oplib.gradient_kit import (
    by_differences,
    decomposition_for,
    give,
    gradient_for,
    run,
    summed_to,
    unkept,
)
from dynops._repairs import gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.vocabulary import attr


@decomposition_for("Mod TruncateMod")
def _remainder(call: KernelCall) -> Any:
    x, y = call["x"], call["y"]
    return x - y * tf.stop_gradient(tf.round((x - call["z"]) / y))


give("Betainc", by_differences, "a b")
give("Zeta", by_differences, "x")
give("IgammaGradA RandomGammaGrad", by_differences)
unkept("Betainc Zeta Igamma Igammac", "z")


@gradient_for("Xlogy Xlog1py", "x", registered=Registered.RIGHT)
def _of_factor(call: KernelCall, upstream: tf.Tensor) -> Any:
    """Where x is 0 the logarithm need not be finite, and forward mode must not multiply it by a direction of 0."""
    logarithm = tf.math.log if call.node.spec.name == "Xlogy" else tf.math.log1p
    return {"x": summed_to(tf.math.multiply_no_nan(logarithm(call["y"]), upstream), call["x"])}


unkept("Xlogy Xlog1py", "z")


@gradient_for("Igamma Igammac", "a", registered=Registered.RIGHT)
def _igamma(call: KernelCall, upstream: tf.Tensor) -> Any:
    found = summed_to(run("IgammaGradA", call) * upstream, call["a"])
    return {"a": found if call.node.spec.name == "Igamma" else -found}


@gradient_for("CumulativeLogsumexp", when=attr("exclusive") != 0, registered=Registered.FIRST_ORDER)
def _without_the_empty_sum(call: KernelCall, upstream: tf.Tensor) -> Any:
    """That is constant, at minus infinity. Differentiated in turn, the registered gradient would give it NaN."""
    is_empty, one = tf.math.is_inf(call["out"]) & (call["out"] < 0), tf.ones([], upstream.dtype)
    finite = dataclasses.replace(call, outputs=[tf.where(is_empty, one, call["out"])])
    return gradients.registered(finite, [tf.where(is_empty, one, upstream)])
