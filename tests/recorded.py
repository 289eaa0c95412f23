"""Reads the recorded calls and results in tests/data, whose README has their format."""

import base64
import gzip
import inspect
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

DATA = Path(__file__).with_name("data")


def lines(name):
    with gzip.open(DATA / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def calls(name="calls"):
    """The op and the keywords, still encoded, of each call that the installed tf.raw_ops can be given."""
    found = ((line["op"], line["kwargs"]) for line in lines(name) if hasattr(tf.raw_ops, line["op"]))
    return [
        (op, given) for op, given in found if given.keys() <= set(inspect.signature(getattr(tf.raw_ops, op)).parameters)
    ]


def array(encoded):
    name = encoded["dtype"]
    if "base64" in encoded:
        flat = np.array([base64.b64decode(text) for text in encoded["base64"]], object)
    elif name in ("string", "object", "bytes"):
        encoding = "latin-1" if "kind" in encoded else "utf-8"
        flat = np.array([text.encode(encoding) for text in encoded["data"]], "S" if name == "bytes" else object)
    elif name == "str":
        flat = np.array(encoded["data"], "U")
    else:
        dtype = tf.as_dtype(name.lstrip("q"))
        numbers = np.array(encoded["data"], np.float64 if dtype.is_floating or dtype.is_complex else dtype.name)
        flat = (numbers.view(np.complex128) if dtype.is_complex else numbers).astype(dtype.as_numpy_dtype)
    return flat.reshape(encoded["shape"])


def value(encoded):
    """A new Python value, of the very type that was recorded."""
    if not isinstance(encoded, dict):
        return [value(item) for item in encoded] if isinstance(encoded, list) else encoded
    data = encoded.get("data")
    match encoded.get("kind", "tensor"):
        case "tensor":
            tensor = tf.constant(array(encoded))
            return tf.bitcast(tensor, encoded["dtype"]) if encoded["dtype"].startswith("q") else tensor
        case "variable":
            return tf.Variable(value(encoded | {"kind": "tensor"}))
        case "ndarray":
            return array(encoded)
        case "npscalar":
            return array(encoded)[()]
        case "tuple":
            return tuple(value(data))
        case "range":
            return range(*data)
        case "bytes":
            return data.encode("latin-1")
        case "nptype":
            return np.dtype(data).type
        case "shape_proto":
            return tf.TensorShape(data).as_proto()
        case kind:
            return {
                "float": float,
                "complex": complex,
                "dtype": tf.as_dtype,
                "npdtype": np.dtype,
                "shape": tf.TensorShape,
            }[kind](data)


def arguments(encoded):
    return {keyword: value(item) for keyword, item in encoded.items()}


def assert_matches(got, encoded, where=""):
    """The same dtype, shape and values as a recorded array. Floats may differ by rounding."""
    want = array(encoded)
    got = np.array(got, object) if want.dtype == object else np.asarray(got)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), where
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=where)
    else:
        assert got.tolist() == want.tolist(), where
