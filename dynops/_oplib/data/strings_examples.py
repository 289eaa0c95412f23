"""Strings, and what is encoded in them."""

from dynops._oplib.example_kit import example, noted, purpose, ragged
from dynops._oplib.scripts.source import tf

_WORDS = ["film", "food", "film"]

example("AsString", [3.14159, 42.0], precision=2, width=6)
purpose(
    "AsString",
    "Converts numbers or booleans to strings, formatting them as text with a given precision and width (str).",
)

example("StringToNumber", ["1", "-2.5", "1e3"])
purpose("StringToNumber", "Parses strings of digits as numbers, converting text to floats or integers (float, int).")

example("StringLength", ["tea", "café"], unit=noted("UTF8_CHAR", "by default it counts bytes"))
purpose("StringLength", "Counts how many characters or bytes each string has (len).")

example("StringLower StringUpper", ["Café au Lait"], encoding="utf-8")
purpose("StringLower", "Converts text to lowercase letters (str.lower).")
purpose("StringUpper", "Converts text to uppercase, or capital, letters (str.upper).")

example("StringStrip", ["  two words\n"])
purpose(
    "StringStrip",
    "Trims the whitespace, such as spaces and newlines, from the start and end of each string (str.strip).",
)

example("Substr", ["tensor", "flow"], 1, 3)
purpose(
    "Substr",
    "Extracts a substring: the part of each string at a position, such as its first few characters or a prefix.",
)

for _unit in ("BYTE", "UTF8_CHAR"):
    example("Substr", [["ab", "cd"], ["ef", "gh"]], [0, 1], [1, 1], unit=_unit)
example("StringJoin", [["a", "b"], "x"], separator="-")
purpose("StringJoin", "Concatenates strings from several tensors element by element, with a separator between them.")

example("ReduceJoin", [["a", "b"], ["c", "d"]], [1], separator="-")
purpose(
    "ReduceJoin",
    "Concatenates the strings along an axis with a separator, as to join words or tokens into a sentence (str.join).",
)

example("UnsortedSegmentJoin", ["a", "b", "c"], [1, 0, 1], 2, separator="-")
purpose("UnsortedSegmentJoin", "Concatenates the strings that share a group id, with a separator.")

example("StringFormat", [[1, 2, 3], 0.5], template="ids %s, rate %s")
purpose("StringFormat", "Formats tensors into a template with placeholders, as to build a message (str.format).")

example("StringSplit", ["a,b;c", "d"], noted(",;", "each of its characters splits"))
purpose("StringSplit", "Splits strings into tokens at any of some delimiter characters, or into single bytes.")

example("StringSplitV2", ["a, b, c", "d"], ", ")
purpose(
    "StringSplitV2", "Splits text into words at whitespace or at a separator, as to tokenize a sentence (str.split)."
)

example("RegexFullMatch StaticRegexFullMatch", ["2024", "20x4"], pattern="[0-9]+")
purpose(
    "RegexFullMatch",
    "Checks whether each whole string matches a regular expression, as to test what text contains or starts with "
    "(re.fullmatch).",
)
purpose(
    "StaticRegexFullMatch", "Checks whether each whole string matches a regular expression that is fixed in an attr."
)

example("RegexReplace StaticRegexReplace", ["room 12, bed 3"], pattern="([0-9]+)", rewrite="<\\1>")
purpose(
    "RegexReplace",
    "Finds a pattern in text by a regular expression and replaces, or removes, it, as for punctuation (re.sub).",
)
purpose("StaticRegexReplace", "Replaces what matches a regular expression that is fixed in an attr.")

_GRAMS = {"separator": " ", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
example("StringNGrams", ragged([["to", "be", "or"], ["not"]]), ngram_widths=[2], pad_width=1, **_GRAMS)
purpose("StringNGrams", "Joins neighbouring words or tokens into n-grams, such as bigrams and trigrams.")

example("StringNGrams", ragged([["to", "be", "or"], ["not"]]), ngram_widths=[1, 3], pad_width=0, **_GRAMS)
example("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong", _WORDS, num_buckets=100, key=[1, 2])
purpose(
    "StringToHashBucket",
    "Hashes strings into a number of buckets, with an older function than StringToHashBucketFast's.",
)
purpose(
    "StringToHashBucketFast",
    "Hashes strings, such as words or categories, to integer ids in a fixed number of buckets: the hashing trick.",
)
purpose(
    "StringToHashBucketStrong",
    "Hashes strings into buckets with a secret key, so that an attacker cannot make them collide.",
)

example("SdcaFprint", _WORDS, remark="A fingerprint of 128 bits for each string.")
purpose("SdcaFprint", "Gives each string a 128-bit fingerprint, as an example's id for SdcaOptimizer.")

example("ShardedFilename", "model", 1, 4)
purpose("ShardedFilename", "Makes the file name of one shard, such as model-00001-of-00004.")

example("ShardedFilespec", "model", 4)
purpose("ShardedFilespec", "Makes the pattern that matches the file names of all shards.")

example("Fact", remark="A joke, which TensorFlow keeps as its sample of a user's op.")
purpose("Fact", "Returns a joke about factorials; it is TensorFlow's own sample of a custom op.")


example("UnicodeDecode UnicodeDecodeWithOffsets", ["né", "€"], input_encoding="UTF-8")
purpose("UnicodeDecode", "Splits strings into characters, as Unicode code points (ord).")
purpose("UnicodeDecodeWithOffsets", "Splits strings into Unicode code points, and tells the byte at which each begins.")

example("UnicodeEncode", ragged([[110, 233], [8364]]), output_encoding="UTF-8")
purpose("UnicodeEncode", "Builds strings from characters that are given as Unicode code points (chr).")

example("UnicodeTranscode", [b"caf\xe9"], input_encoding="ISO-8859-1", output_encoding="UTF-8")
purpose(
    "UnicodeTranscode",
    "Converts text from one character encoding to another, such as Latin-1 to UTF-8, and replaces invalid bytes.",
)

example("UnicodeScript", noted([97, 945, 1078], "a Latin, a Greek and a Cyrillic letter"))
purpose("UnicodeScript", "Tells the writing system, or alphabet, of each character, such as Latin, Cyrillic or Han.")


example("EncodeBase64", ["tensor"], pad=True)
purpose("EncodeBase64", "Turns bytes into web-safe base64 text.")

example("DecodeBase64", ["dGVuc29y"])
purpose("DecodeBase64", "Turns web-safe base64 text back into bytes.")

example("DecodeRaw", [b"\1\0\2\1"], out_type=tf.int16, remark="Two integers, each with its low byte first.")
purpose("DecodeRaw", "Reads a string of raw binary bytes as an array of numbers (np.frombuffer).")

example("DecodePaddedRaw", [b"\1\0\2\1", b"\3\0"], noted(4, "bytes"), out_type=tf.int16)
purpose("DecodePaddedRaw", "Reads strings of raw bytes as numbers, after padding or cutting each to one length.")

example("DecodeCompressed", [b"x\x9c\xcbI\xcc\xc1\n\x01xx\t\x9d"], compression_type="ZLIB")
purpose("DecodeCompressed", "Decompresses, or unzips, strings of gzip or zlib data.")

example("DecodeCSV", ["1,film,0.5", "2,,0.25"], noted([[0], ["none"], [0.0]], "they give each column's dtype too"))
purpose("DecodeCSV", "Parses lines of comma-separated or tab-separated values (CSV) into a tensor for each column.")

example("DecodeCSV", ["1,a,3"], [[0], [0]], select_cols=[0, 2])
example("SerializeTensor", [1.0, 2.0])
purpose("SerializeTensor", "Turns a tensor into a string of bytes, to be stored or sent, as in a TFRecord.")

example("ParseTensor", tf.io.serialize_tensor([1.0, 2.0]), out_type=tf.float32)
purpose("ParseTensor", "Deserializes a tensor from the bytes that SerializeTensor made.")

_PROTO = {"message_type": "tensorflow.VersionDef", "field_names": ["producer", "bad_consumers"]}
example("EncodeProto", noted([[1, 2]], "how many values each field has"), [[[7]], [[2, 3]]], **_PROTO)
purpose("EncodeProto", "Serializes tensors as the fields of a protocol buffer (protobuf) message.")

example("DecodeProtoV2", [b"\x08\x07\x18\x02\x18\x03"], output_types=[tf.int32, tf.int32], **_PROTO)
purpose("DecodeProtoV2", "Parses fields of serialized protocol buffer (protobuf) messages into tensors.")
