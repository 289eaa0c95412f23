"""Which family has an op, and loading it. This is where the core's hook leads."""

import functools
import importlib
import importlib.resources
import re

import wrapt

from dynops._core.schema import registry
from dynops._core.schema.records import Docs, Record
from dynops._oplib import store

_packages = wrapt.lazy_import("dynops._oplib.packages")

# An op belongs to the first family whose pattern its whole name matches. A test holds each family to its own ops.
FAMILIES = {
    "boosted_trees.family": "(Is)?BoostedTrees.*",
    "devices.rnn": "CudnnRNN.*",
    "devices.csr": "SparseMatrix(Add|Mul|Softmax|SoftmaxGrad|Zeros)",
    "devices.arithmetic": "Segment.*V2|I?R?FFTND",
    "devices.xla": "Xla.*|Infeed.*",
    "data.dataset_ops": ".*(Dataset|Iterator).*|GetElementAtIndex|WindowOp|MapDefun|BatchFunction|UncompressElement",
    "data.parsing": "Parse.*Example.*",
    "data.strings": "AsString|String.*|Unicode.*|DecodeCompressed|DecodeProtoV2",
    "data.files": "SaveV2|Restore.*|LoadAndRemapMatrix|Reader.*|RecordInput|Write.*Summary|CreateSummary.*|ImportEvent",
    "networks.pooling": ".*Pool.*|Dilation2D.*|Extract.*Patches|DepthToSpace|SpaceToDepth",
    "networks.quantized": ".*[Qq]uantiz.*|FakeQuant.*|_FusedBatchNormEx|_FusedDepthwiseConv2dNative",
    "networks.convolutions": "(Conv|Depthwise).*|_?Fused.*Conv2D",
    "networks.recurrent": ".*(LSTM|GRU).*",
    "networks.learning": "FusedBatchNorm.*|LRN.*|CTC.*|(Log)?Softmax|.*SoftmaxCrossEntropy.*|Sdca.*|NearestNeighbors",
    "media.colors": "HSVToRGB|RGBToHSV|Adjust.*|DrawBoundingBoxes.*",
    "media.resizing": "Resize.*|ScaleAndTranslate.*",
    "media.warping": "ImageProjectiveTransform.*|CropAndResize.*|ExtractGlimpse.*|CombinedNonMaxSuppression",
    "media.signals": "I?RFFT.*|AudioSpectrogram|Mfcc|Decode(Wav|.*Jpeg)|EncodePng",
    "composites.sparse": "Sparse.*|.*SetOperation|SetSize|EditDistance|.*Bincount|.*FillEmptyRows.*",
    "composites.ragged": "Ragged.*",
    "state.control": "(Stateless)?(If|Case|While)|For|.*Call|(Host)?Const|Merge",
    "state.resources": (
        "Resource.*|.*Variable.*|Rng.*|Stateful.*|LookupTable.*|Tensor(List|Array).*"
        "|Queue.*|.*([Ss]tage|Peek).*|Mutex.*|Collective.*"
    ),
    "broadcasts": "Add(V2)?|Sub|Maximum|Minimum|SelectV2|ClipByValue|BroadcastTo|Tile|Fill|BiasAdd(V1)?",
    "numeric.linalg": "Matrix.*|BatchMatMul.*|Einsum|Svd|.*Eig.*|Lu|Qr|Cholesky",
    "numeric.elementwise": (
        "(Truncate|Floor)?Mod|(Mul|Div)(NoNan)?|RealDiv|Pow|Square(dDifference)?|Xdivy|Xlog.*|Exp(m1|int)?|Log(1p)?"
        "|(Sqrt|Rsqrt|Reciprocal|Inv|Tanh|Sigmoid|Softplus)(Grad)?|Softsign|(Complex)?Abs|Angle|A?([Ss]in|[Cc]os|[Tt]an)h?"
        "|Atan2|Erf.*|Ndtri|(L|Di|Poly)gamma|Igamma.*|RandomGammaGrad|Betainc|Zeta|Bessel.*|Dawsn|Fresnel.*|Spence"
    ),
    "numeric.reductions": "All|Any|Max|Mean|Min|Prod|Sum|EuclideanNorm|Cum.*|(Unsorted)?Segment.*|AddN|BiasAddGrad",
    "numeric.ranks": "NthElement|HistogramFixedWidth|InTopK",
    "numeric.arrays": (
        "TopKV2|ApproxTopK|.*Scatter.*|Gather.*|.*Transpose|SplitV|ParallelConcat|PadV2"
        "|OneHot|Range|LinSpace|Cast|Inplace.*|.*Copy.*|Snapshot|GuaranteeConst|Shape.*|Size|Rank|.*Like|Where|TileGrad"
        "|.*Gradient|Debug.*|PlaceholderV2|.*Shuffle|RandomCrop|StatelessRandomGamma.*|.*ParameterizedTruncatedNormal|FixedUnigram.*"
    ),
}

_loaded: set[str] = set()


def record_of(op: str, with_docs: bool) -> Record:
    family = family_of(op)
    if family:
        _load(family)
    if with_docs and registry.find(op) is None:
        return store.BLANK._replace(docs=Docs(origin=_packages.origin(op).advice))
    if with_docs:
        load_docs()
    return store.records.get(op, store.BLANK)


@functools.lru_cache(maxsize=4096)
def family_of(op: str) -> str | None:
    return next((family for family, pattern in FAMILIES.items() if re.fullmatch(pattern, op)), None)


def load_docs() -> None:
    """What no call needs: the examples and purposes of all ops, and the advice for some errors."""
    for module in _docs_modules():
        _load(module)


def load_all() -> None:
    for family in FAMILIES:
        _load(family)
    load_docs()


@functools.cache
def _docs_modules() -> list[str]:
    folders = (item for item in importlib.resources.files(__package__).iterdir() if item.is_dir())
    files = (f"{folder.name}.{item.name}" for folder in folders for item in folder.iterdir())
    return ["attrs_as_inputs", *sorted(name.removesuffix(".py") for name in files if name.endswith("_examples.py"))]


def _load(module: str) -> None:
    """An import that was interrupted is made again, to the same end, since no fact is held twice."""
    if module not in _loaded:
        importlib.import_module(f"{__package__}.{module}")
        _loaded.add(module)
