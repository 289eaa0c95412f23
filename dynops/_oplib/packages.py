"""Where the ops come from that TensorFlow does not register, told by their names."""

import re
from typing import NamedTuple


class Origin(NamedTuple):
    pattern: str = ""  # that the ops' names begin with
    advice: str = ""
    only_trains: bool = False


def origin(op: str) -> Origin:
    return next((found for found in _ORIGINS if re.match(found.pattern, op)), Origin())


_INSTALL = "It comes from {0}: install that, and pass --import {1} (or import it before the model is loaded)."
_CONTRIB = (
    "It comes from tf.contrib, which no library has any more. "
    "Export the model again without it, or keep it on TensorFlow 1.15."
)
_ORIGINS = [
    Origin(
        r"^Addons>",
        "It comes from tensorflow-addons, which has ended and imports only beside TensorFlow 2.15 or earlier. "
        "Export the model again without it, or keep it on that version.",
    ),
    Origin(
        r"^Sentencepiece(Encode(Sparse|Dense)|Decode|GetPiece(Size|Type)|PieceToId|IdToPiece)$",
        "It comes from tf-sentencepiece, which has no build for a current TensorFlow. tensorflow-text lacks this op, "
        "so export the model again with its SentencepieceTokenizer.",
    ),
    Origin(
        r"^MLC[A-Z]",
        "It was built into Apple's fork of TensorFlow 2.4 for macOS, and no library has it. "
        "Build the model again on stock TensorFlow, load its weights, and export that.",
    ),
    Origin(r"^IO>", _INSTALL.format("tensorflow-io", "tensorflow_io")),
    Origin(r"^TFRA>", _INSTALL.format("tensorflow-recommenders-addons", "tensorflow_recommenders_addons")),
    Origin(r"^Scann>", _INSTALL.format("scann", "scann")),
    Origin(r"^SimpleML", _INSTALL.format("tensorflow-decision-forests (TF-DF)", "tensorflow_decision_forests")),
    Origin(r"^Horovod", _INSTALL.format("horovod", "horovod.tensorflow"), only_trains=True),
    Origin(r"^Tfq", _INSTALL.format("tensorflow-quantum", "tensorflow_quantum")),
    Origin(
        r"^(Range(En|De)code|(Create)?Entropy(En|De)code|CreateRange|PmfToQuantizedCdf|UnboundedIndexRange)",
        _INSTALL.format("tensorflow-compression", "tensorflow_compression"),
    ),
    Origin(
        r"^(DecodeProtoSparse|EquiJoin|RunLengthBefore|DecodeProtoMap)",
        _INSTALL.format("struct2tensor", "struct2tensor"),
    ),
    Origin(
        r"^(TRTEngineOp|.*TRTResource)",
        "It comes from TF-TRT, which needs TensorRT. Use the model from before that conversion.",
    ),
    Origin(r"^TFLite_", "It is for the TensorFlow Lite converter only. Export the model again for TensorFlow."),
    Origin(
        r"^(TFText>|Tf?[sS]entencepiece|Sentence(piece|Fragments)|Wordpiece|Fast(Wordpiece|Bert)|CaseFoldUTF8|NormalizeUTF8"
        r"|RegexSplitWithOffsets|(Whitespace|UnicodeScript|SplitMerge)Tokeniz|TokenizerFromLogits|ConstrainedSequence"
        r"|MaxSpanningTree|RougeL|FindSourceOffsets)",
        _INSTALL.format("tensorflow-text", "tensorflow_text"),
    ),
    Origin(
        r"^(GatherTree|ImageProjectiveTransform$|ImageConnectedComponents|AdjustHsvInYiq|BipartiteMatch|Resampler"
        r"|SingleImageRandomDotStereograms|PeriodicResample|SparseFeatureCross|Reinterpret|ZeroInitializer|MaxBytesInUse"
        r"|BytesInUse|GradientTrees|Quantile|TreeEnsemble|DecisionTree|TreePredictions|FertileStats|StatsAccumulator"
        r"|CreateTree|MaskedMatmul|WALS|SkipGramGenerate|(De|En)codeAudio|DecodeVideo|Kafka|Bigtable|Gcs|BigQuery"
        r"|BucketizeWithInputBoundaries)",
        _CONTRIB,
    ),
]
