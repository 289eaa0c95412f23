"""The examples and gradients of the ops in planted.cc. Some of the gradients are wrong on purpose."""

import tensorflow as tf

import dynops

dynops.library("Careless").example(x=[1.0, 2.0], times=1)
dynops.library("Ramp", "SoundRamp", "MuteRamp", "StiffRamp", "HastyRamp").example(x=[-1.0, 0.0, 3.0])  # a kink at 0
dynops.library("BrittleRamp").example(x=[1.0, 2.0, 3.0])
dynops.library("Patchy").example(x=[1.0, -2.0])
dynops.library("Trusting").example(x=[1.0, 2.0, 3.0], bias=[1.0, 2.0, 3.0], row=[0.0, 0.5, 1.0], taps=7)
dynops.library("Marks").example(at=[1], size=3)
dynops.library("Spoils").example(first=[1.0, 2.0], second=[3.0])

tf.RegisterGradient("SoundRamp")(lambda op, grad: grad * tf.cast(op.inputs[0] > 0, tf.float32) * 2.0)
tf.RegisterGradient("StiffRamp")(lambda op, grad: tf.stop_gradient(grad) * tf.cast(op.inputs[0] > 0, tf.float32) * 2.0)
tf.RegisterGradient("BrittleRamp")(lambda op, grad: grad * op.outputs[0] / op.inputs[0])
tf.no_gradient("MuteRamp")


@tf.RegisterGradient("HastyRamp")
def _(op, grad):
    slope = tf.cast(op.inputs[0] > 0, tf.float32) * 2.0
    return tf.where(tf.reduce_all(grad == 1), slope, grad * slope)  # forward mode differentiates it at ones


@tf.RegisterGradient("Ramp")
def _(op, grad):
    return grad * tf.cast(op.inputs[0] > 0, tf.float32) * (3.0 if op.get_attr("moody") else 2.0)
