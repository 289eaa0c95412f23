"""Strings, and what is encoded in them."""

from dynops._examples.source import tf
from dynops._oplib.examples.kit import example, noted, ragged

_WORDS = ["film", "food", "film"]

example("AsString", [3.14159, 42.0], precision=2, width=6)
example("StringToNumber", ["1", "-2.5", "1e3"])
example("StringLength", ["tea", "café"], unit=noted("UTF8_CHAR", "by default it counts bytes"))
example("StringLower StringUpper", ["Café au Lait"], encoding="utf-8")
example("StringStrip", ["  two words\n"])
example("Substr", ["tensor", "flow"], 1, 3)
for _unit in ("BYTE", "UTF8_CHAR"):
    example("Substr", [["ab", "cd"], ["ef", "gh"]], [0, 1], [1, 1], unit=_unit)
example("StringJoin", [["a", "b"], "x"], separator="-")
example("ReduceJoin", [["a", "b"], ["c", "d"]], [1], separator="-")
example("UnsortedSegmentJoin", ["a", "b", "c"], [1, 0, 1], 2, separator="-")
example("StringFormat", [[1, 2, 3], 0.5], template="ids %s, rate %s")
example("StringSplit", ["a,b;c", "d"], noted(",;", "each of its characters splits"))
example("StringSplitV2", ["a, b, c", "d"], ", ")
example("RegexFullMatch StaticRegexFullMatch", ["2024", "20x4"], pattern="[0-9]+")
example("RegexReplace StaticRegexReplace", ["room 12, bed 3"], pattern="([0-9]+)", rewrite="<\\1>")
_GRAMS = {"separator": " ", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
example("StringNGrams", ragged([["to", "be", "or"], ["not"]]), ngram_widths=[2], pad_width=1, **_GRAMS)
example("StringNGrams", ragged([["to", "be", "or"], ["not"]]), ngram_widths=[1, 3], pad_width=0, **_GRAMS)
example("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong", _WORDS, num_buckets=100, key=[1, 2])
example("SdcaFprint", _WORDS, remark="A fingerprint of 128 bits for each string.")
example("ShardedFilename", "model", 1, 4)
example("ShardedFilespec", "model", 4)
example("Fact", remark="A joke, which TensorFlow keeps as its sample of a user's op.")

example("UnicodeDecode UnicodeDecodeWithOffsets", ["né", "€"], input_encoding="UTF-8")
example("UnicodeEncode", ragged([[110, 233], [8364]]), output_encoding="UTF-8")
example("UnicodeTranscode", [b"caf\xe9"], input_encoding="ISO-8859-1", output_encoding="UTF-8")
example("UnicodeScript", noted([97, 945, 1078], "a Latin, a Greek and a Cyrillic letter"))

example("EncodeBase64", ["tensor"], pad=True)
example("DecodeBase64", ["dGVuc29y"])
example("DecodeRaw", [b"\1\0\2\1"], out_type=tf.int16, remark="Two integers, each with its low byte first.")
example("DecodePaddedRaw", [b"\1\0\2\1", b"\3\0"], noted(4, "bytes"), out_type=tf.int16)
example("DecodeCompressed", [b"x\x9c\xcbI\xcc\xc1\n\x01xx\t\x9d"], compression_type="ZLIB")
example("DecodeCSV", ["1,film,0.5", "2,,0.25"], noted([[0], ["none"], [0.0]], "they give each column's dtype too"))
example("DecodeCSV", ["1,a,3"], [[0], [0]], select_cols=[0, 2])
example("SerializeTensor", [1.0, 2.0])
example("ParseTensor", tf.io.serialize_tensor([1.0, 2.0]), out_type=tf.float32)
_PROTO = {"message_type": "tensorflow.VersionDef", "field_names": ["producer", "bad_consumers"]}
example("EncodeProto", noted([[1, 2]], "how many values each field has"), [[[7]], [[2, 3]]], **_PROTO)
example("DecodeProtoV2", [b"\x08\x07\x18\x02\x18\x03"], output_types=[tf.int32, tf.int32], **_PROTO)
