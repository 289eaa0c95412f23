"""What we know of single ops, by family. A family's module is imported when one of its ops is first used."""

# Each module, with a pattern that finds the names of all the ops that it speaks of.
FAMILIES = {
    "arrays": "Transpose$|Scatter|Gather|Diag|FFT|Bincount|Shuffle|NearestNeighbors|^SplitV|^Inplace",
    "boosted_trees": "BoostedTrees",
    "convolution": "Conv|Dilation",
    "functions": "^(Stateless|Stateful)?(If|Case|While|PartitionedCall)$|Const$",
    "learning": "LSTM|GRU|^CTC|^Sdca|^LRN|BatchNorm|^SoftmaxCross",
    "legacy": "^(PlaceholderV2|TensorArray|TileGrad|RandomCrop|Variable|IsVariable)",
    "media": "Image|Box|Glimpse|Jpeg|^ScaleAnd|NonMax|Audio|Wav|Mfcc|Resize",
    "models": (
        "^Batch|Py[Ff]unc|^Placeholder|Pool|Conv|(Depth|Space)To(Depth|Space)|File(s|V2)?$|Remap|SelfAdjointEig"
        "|^(AccumulateNV2|DeviceIndex|RestoreV2|ImmutableConst|TopK|(Ref)?(Enter|Switch)|BucketizeWithInputBoundaries)$"
    ),
    "parsing": "^Parse",
    "pooling": "Pool",
    "quantized": "[qQ]uant|^_Fused",
    "ragged": "^Ragged",
    "resources": "^(Resource|Rng|LookupTable|TensorList|StatefulRandomBinomial)",
    "sparse": "Sparse|^(SetSize|EditDistance|DenseToDenseSetOperation)",
    "strings": "String|Unicode|^Decode(Compressed|Proto)",
    "xla": "^Xla|Infeed|TPU",
}

# These speak of ops of every family, but only to one rare question each, which imports them.
TOPICS = ("contained", "twins")
