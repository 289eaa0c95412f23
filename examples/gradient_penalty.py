"""Training code as it is written for a GPU: a critic with channels first, and a penalty on its gradient.

On a CPU it fails under `python`, since the resize has no second gradient, and without oneDNN sooner, for its layout.
It names no op and does not import dynops, and it trains under:

    dynops run examples/gradient_penalty.py
"""

import tensorflow as tf

generator = tf.random.Generator.from_seed(0)
kernels = [tf.Variable(generator.normal(shape, stddev=0.5)) for shape in ([3, 3, 3, 8], [3, 3, 8, 1])]
real, fake = generator.normal([16, 8, 8, 3], mean=0.5), generator.normal([16, 8, 8, 3])


def critic(images):
    features = tf.transpose(tf.image.resize(images, [12, 12], "bicubic"), [0, 3, 1, 2])
    features = tf.nn.leaky_relu(tf.nn.conv2d(features, kernels[0], 1, "SAME", "NCHW"))
    features = tf.nn.avg_pool2d(features, 2, 2, "VALID", "NCHW")
    return tf.reduce_mean(tf.nn.conv2d(features, kernels[1], 1, "VALID", "NCHW"), [1, 2, 3])


@tf.function
def step():
    mixed = fake + generator.uniform([16, 1, 1, 1]) * (real - fake)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(mixed)
            scores = critic(mixed)
        slopes = tf.norm(tf.reshape(inner.gradient(scores, mixed), [16, -1]), axis=1)
        penalty = tf.reduce_mean((slopes - 1) ** 2)
        loss = 0.01 * tf.reduce_mean(critic(fake) - critic(real)) + penalty
    for kernel, gradient in zip(kernels, outer.gradient(loss, kernels)):
        kernel.assign_sub(0.5 * gradient)
    return penalty


if __name__ == "__main__":
    for number in range(1, 31):
        penalty = step()
        if number in (1, 10, 20, 30):
            print(f"step {number:2}: penalty {penalty:.4f}")
