"""Ops on images and sound."""

from dynops._oplib.builds import ASSUMES_RANK, before
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, dim, rank, when

# On any other value, these kernels only log an error, and return memory that they never wrote.
_TRANSFORMS = library("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
_TRANSFORMS.allow("interpolation", "NEAREST", "BILINEAR").allow("fill_mode", "REFLECT", "WRAP", "CONSTANT", "NEAREST")

_KERNELS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
library("ScaleAndTranslate ScaleAndTranslateGrad").allow("kernel_type", *_KERNELS, any_case=True)
library("ExtractGlimpse ExtractGlimpseV2").allow("noise", "uniform", "gaussian", "zero", "")
library("DecodeJpeg DecodeAndCropJpeg").allow("dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE")

library("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad").require(
    *(dim("grads", axis) == dim("original_image", axis) for axis in (0, 3)),
    why="The kernel takes the batch and the channels from 'grads', and a graph from 'original_image'.",
)
library("ResizeNearestNeighborGrad").require(
    when(attr("half_pixel_centers"), attr("align_corners") == 0), why="No resize takes both, so it has no gradient."
)
library("CombinedNonMaxSuppression").require(rank("scores") == 3, why=ASSUMES_RANK)
library("DrawBoundingBoxes DrawBoundingBoxesV2").require(rank("images") == 4, why=ASSUMES_RANK)
library("AudioSpectrogram").require(attr("window_size") > 0, why="The kernel allocates a window of this size.")
library("DecodeWav").require(
    attr("desired_channels") >= -1,
    attr("desired_samples") >= -1,
    why="It is a dim of the result, or -1 for that of the file. A lower one can end the process.",
)
if before("2.22"):
    library("EncodePng").require(
        dim("image", -3) * dim("image", -2) > 0, why="The encoder ends the process on an image without pixels."
    )
