"""Much of TensorFlow's Python library at work."""

import tempfile

import keras
import numpy as np
import tensorflow as tf

X = np.float32(np.random.default_rng(0).random([8, 6, 6, 3]))
KERNEL = X[:2, :2, :3, :2]
_CPU = tf.config.LogicalDeviceConfiguration()


def training():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([6, 6, 3]),
            layers.Conv2D(2, 3),
            layers.BatchNormalization(),
            layers.Conv2DTranspose(2, 2, 2),
            layers.MaxPool2D(),
            layers.AvgPool2D(1),
            layers.Reshape([4, 8]),
            layers.LSTM(3),
            layers.Dropout(0.2),
            layers.Dense(1),
        ]
    )
    found = []
    for eagerly in (True, False):
        model.compile("adam", "mse", run_eagerly=eagerly)
        found += model.fit(X, X[:, 0, 0, 0], batch_size=4, epochs=2, verbose=0, shuffle=False).history["loss"]
    return found


def embedding():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Embedding(9, 4), keras.layers.Conv1D(3, 2), keras.layers.GlobalMaxPool1D()]
    model = keras.Sequential([keras.Input([6], dtype="int32"), *layers])
    model.compile("sgd", keras.losses.CategoricalCrossentropy(from_logits=True))
    words, labels = np.int32(9 * X[:, :, 0, 0]), np.eye(3)[np.arange(8) % 3]
    return model.fit(words, labels, batch_size=3, epochs=2, verbose=0, shuffle=False).history["loss"]


def data():
    numbers = tf.data.Dataset.range(20).shuffle(8, seed=1).map(lambda n: (n, tf.strings.as_string(n)))
    ragged = tf.data.Dataset.range(4).map(tf.range).padded_batch(2)
    return (
        list(numbers.filter(lambda n, _: n % 3 > 0).batch(4)),
        list(ragged),
        numbers.reduce(np.int64(0), lambda s, x: s + x[0]),
    )


def ragged():
    words = tf.strings.split(["a b c", "", "d e"])
    numbers = tf.ragged.constant([[[1.0], [2.0, 3.0]], [], [[4.0]]])
    others = tf.gather(numbers, [2, 0]), tf.reduce_mean(numbers, -1), numbers.to_tensor(), numbers[:, :1] * 2
    return (
        tf.strings.ngrams(words, 2),
        tf.ragged.cross([words, words]),
        tf.strings.unicode_decode(words, "UTF-8"),
        others,
    )


def sparse():
    matrix = tf.sparse.from_dense(tf.nn.relu(X[0, :, :, 0] - 0.5))
    pieces = tf.sparse.split(matrix, 2, 1)
    others = tf.sparse.softmax(matrix), tf.sparse.reduce_sum(matrix, 0), tf.sparse.fill_empty_rows(matrix, 1.0)
    return (
        tf.sparse.add(*pieces),
        tf.sparse.sparse_dense_matmul(matrix, X[1, :, :, 1]),
        tf.sparse.transpose(matrix),
        others,
    )


def linalg():
    matrix = tf.constant(X[0, :, :, 0] + 3 * np.eye(6, dtype="f"))
    with tf.GradientTape() as tape:
        tape.watch(matrix)
        results = (
            tf.linalg.inv(matrix),
            tf.linalg.svd(matrix)[0],
            tf.linalg.expm(matrix),
            tf.einsum("ij,kj", matrix, matrix),
        )
    return results, tape.gradient(results, matrix), tf.signal.irfft(tf.signal.rfft(matrix))


def image():
    resized = [tf.image.resize(X, [4, 9], method, antialias=True) for method in ("bicubic", "lanczos3", "area")]
    png = tf.io.decode_png(tf.io.encode_png(tf.image.convert_image_dtype(X[0], tf.uint8)))
    return resized, png, tf.image.adjust_hue(X, 0.1), tf.image.sobel_edges(tf.constant(X)), tf.image.rot90(X)


def tables_and_checkpoints():
    static = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([0, 1])), 2)
    table, variable = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, -1, -2), tf.Variable([1.0, 2.0])
    table.insert(np.int64([3]), [0.5])
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = tf.train.Checkpoint(table=table, variable=variable)
        path = checkpoint.save(f"{folder}/state")
        variable.scatter_add(tf.IndexedSlices([5.0], [0]))
        table.remove(np.int64([3]))
        checkpoint.restore(path).assert_consumed()
    return static.lookup(tf.constant(["b", "z"])), table.lookup(np.int64([3, 4])), variable.read_value()


def vectorized_and_random():
    tf.random.set_seed(1)
    mapped = tf.vectorized_map(lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_a=True))[0], tf.constant(X[:, 0]))
    generator = tf.random.Generator.from_seed(1)
    return mapped, tf.random.normal([2]), tf.random.uniform([2]), generator.binomial([2], 9.0, 0.5)


def session():
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as run:
        x, weight = v1.placeholder(tf.float32, [None]), v1.get_variable("w", initializer=[1.0, 2.0], use_resource=False)
        loss = tf.reduce_sum(tf.map_fn(lambda item: tf.cond(item > 0, lambda: item * weight, lambda: -weight), x) ** 2)
        step = v1.train.AdamOptimizer(0.1).minimize(loss)
        run.run(v1.global_variables_initializer())
        return [run.run([loss, step], {x: [1.0, -1.0]})[0] for _ in range(3)]


def mirrored():
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        kernel = tf.Variable(KERNEL)

    def gradient(images):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.max_pool2d(tf.nn.conv2d(images, kernel, 1, "SAME"), 2, 2, "SAME") ** 2)
        return tape.gradient(loss, kernel)

    strategy = kernel.distribute_strategy
    (batch,) = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensors(X))
    step = lambda images: strategy.reduce("sum", strategy.run(gradient, (images,)), None)  # noqa: E731
    return step(batch), tf.function(step)(batch)


def compiled():
    @tf.function(jit_compile=True)
    def step(images, kernel):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            features = tf.nn.conv2d(tf.transpose(images, [0, 3, 1, 2]), kernel, 1, "SAME", "NCHW")
            loss = tf.reduce_mean(tf.nn.avg_pool2d(features, 2, 2, "VALID", "NCHW") ** 2)
        return loss, tape.gradient(loss, kernel)

    return step(X, tf.constant(KERNEL))


def results():
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], [_CPU, _CPU])
    parts = (training, embedding, data, ragged, sparse, linalg, image, tables_and_checkpoints)
    parts += (vectorized_and_random, session, mirrored, compiled)
    flat = {part.__name__: tf.nest.flatten(part(), expand_composites=True) for part in parts}
    return {name: [repr(np.asarray(value).tolist()) for value in values] for name, values in flat.items()}
