"""Ops on strings."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Builders
from dynops._oplib.builds import ASSUMES_RANK, DIES, before
from dynops._oplib.entry import instead_of, library
from dynops._repairs.terms.vocabulary import attr, rank

library("AsString").allow("fill", "", " ", "+", "-", "0", "#")
library("StringLower StringUpper").allow("encoding", "", "utf-8")
library("DecodeCompressed").allow("compression_type", "", "ZLIB", "GZIP", "ZSTD")
library("DecodeProtoV2").allow("message_format", "binary", "text")
library("UnicodeEncode").require(rank("input_splits") == 1, why=ASSUMES_RANK)
library("StringNGrams").add(Builders(output_groups={"output": ("ngrams", "ngrams_splits")}))
library("UnicodeDecode UnicodeDecodeWithOffsets").add(Builders(output_groups={"chars": ("char_values", "row_splits")}))


def _decode_with_wide_splits(input: tf.Tensor, **attrs: Any) -> Any:
    """The kernel for int32 splits writes its offsets as int32 too."""
    splits, *rest = tf.raw_ops.UnicodeDecodeWithOffsets(input=input, **attrs | {"Tsplits": tf.int64})
    return [tf.cast(splits, tf.int32), *rest]


if before("2.22"):
    instead_of("UnicodeDecodeWithOffsets", when=attr("Tsplits") == tf.int32, cause=DIES)(_decode_with_wide_splits)

library("StringSplit StringSplitV2").gives_in_order("indices shape")
