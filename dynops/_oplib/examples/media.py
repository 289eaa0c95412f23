"""Images, boxes and sound."""

from dynops._examples.source import let, tf
from dynops._oplib.examples.kit import example, grid, noted, ramp

_IMAGE = noted(grid(1, 4, 4, 1), "[batch, height, width, channels]")
_SMALL = noted([[[[0.0], [10.0]], [[20.0], [30.0]]]], "[batch, height, width, channels]")
_COLOURS = noted([[[1.0, 0.2, 0.1], [0.2, 0.4, 0.6]]], "a red and a blue pixel")
_RGB = ramp(2, 3, 4, 3)

example("AdjustContrastv2", _COLOURS, 2.0, remark="Each channel moves away from its mean.")
example("AdjustHue", _COLOURS, noted(0.25, "of a turn of the colour wheel"))
example("AdjustSaturation", _COLOURS, 0.5)
example("RGBToHSV", _COLOURS)
example("HSVToRGB", noted([[0.05, 1.0, 1.0], [0.6, 0.5, 0.8]], "hue, saturation and value, each from 0 to 1"))

example("ResizeBicubic ResizeBilinear ResizeNearestNeighbor", _SMALL, [2, 4], half_pixel_centers=True)
example("ResizeArea", _IMAGE, [2, 2], remark="Each new pixel is the mean of the area that it covers.")
_UPSTREAM = noted(grid(1, 2, 4, 1), "the gradient with respect to the resized image")
example("ResizeBicubicGrad ResizeBilinearGrad", _UPSTREAM, _SMALL)
example("ResizeNearestNeighborGrad", _UPSTREAM, noted([2, 2], "that of the original image"))
_STRETCH = noted([1.0, 2.0], "down and across"), [0.0, 0.0]
example("ScaleAndTranslate", _SMALL, [2, 4], *_STRETCH, kernel_type="triangle")
example("ScaleAndTranslateGrad", _UPSTREAM, _SMALL, *_STRETCH, kernel_type="triangle")
example("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad", _RGB, [2, 5])
example("ResizeBicubicGrad ResizeBilinearGrad ScaleAndTranslateGrad", ramp(2, 2, 5, 3), _RGB, [1.0, 1.0], [0.0, 0.0])
_SHIFT = noted([[1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0]], "each pixel comes from the one at x + 1")
example("ImageProjectiveTransformV2 ImageProjectiveTransformV3", _SMALL, _SHIFT, [2, 2], -1.0, interpolation="BILINEAR")
example("ImageProjectiveTransformV3", _RGB, _SHIFT, [3, 3], 0.0, interpolation="NEAREST", fill_mode="REFLECT")
example(
    "ExtractGlimpse ExtractGlimpseV2",
    _IMAGE,
    [2, 2],
    noted([[0.0, 0.0]], "the middle; the corners are at -1 and 1"),
)

_CORNERS = "top, left, bottom and right, from 0 to 1"
_BOX, _WHICH = noted([[0.1, 0.1, 0.6, 0.9]], _CORNERS), noted([0], "the image of each box")
_CROPS = noted(tf.ones([1, 2, 2, 1]), "the gradient with respect to the crops")
example("CropAndResize", _IMAGE, _BOX, _WHICH, [2, 2])
example("CropAndResizeGradBoxes", _CROPS, _IMAGE, _BOX, _WHICH)
example("CropAndResizeGradImage", _CROPS, _BOX, _WHICH, [1, 4, 4, 1], T=tf.float32)
example(
    "DrawBoundingBoxes DrawBoundingBoxesV2", tf.zeros([1, 4, 4, 1]), noted([[[0.0, 0.0, 0.7, 1.0]]], _CORNERS), [[1.0]]
)
example("DrawBoundingBoxes DrawBoundingBoxesV2", _RGB, ramp(2, 2, 4), ramp(2, 4))
_OBJECT = [480, 640, 3], noted([[[0.2, 0.2, 0.6, 0.6]]], _CORNERS)
_CROP = {"min_object_covered": 0.5, "remark": "A random crop that keeps at least half of the object."}
example("SampleDistortedBoundingBox SampleDistortedBoundingBoxV2", *_OBJECT, **_CROP)
example("StatelessSampleDistortedBoundingBox", *_OBJECT, seed=[1, 2], **_CROP)

_BOXES = [[0.0, 0.0, 1.0, 1.0], [0.0, 0.1, 1.0, 1.1], [5.0, 5.0, 6.0, 6.0]]
_SUPPRESSED = "Box 0 is dropped, since it overlaps box 1, which scores higher."
example(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5",
    _BOXES,
    [0.8, 0.9, 0.3],
    3,
    iou_threshold=0.5,
    score_threshold=0.1,
    soft_nms_sigma=0.0,
    remark=_SUPPRESSED,
)
_OVERLAPS = [[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]]
example("NonMaxSuppressionWithOverlaps", _OVERLAPS, [0.8, 0.9, 0.3], 3, 0.5, 0.1, remark=_SUPPRESSED)
example(
    "CombinedNonMaxSuppression",
    noted([[[[0.0, 0.0, 0.5, 0.5]], [[0.0, 0.1, 0.5, 0.5]]]], "[batch, box, 1, corners]"),
    noted([[[0.9, 0.2], [0.8, 0.7]]], "[batch, box, class]"),
    2,
    2,
    0.5,
    0.3,
    remark="Two boxes overlap, so each class keeps only its best.",
)

_PIXELS = let("pixels", tf.constant([[[255, 0, 0], [0, 0, 255]]], tf.uint8))
_GREY = let("pixels", tf.constant([[[0], [64], [128]], [[128], [192], [255]]], tf.uint8))
example("EncodeJpeg EncodeJpegVariableQuality EncodePng", _PIXELS, quality=90)
example("DecodePng DecodeImage", tf.io.encode_png(_PIXELS))
example(
    "DecodeJpeg DecodeAndCropJpeg ExtractJpegShape",
    tf.io.encode_jpeg(_GREY),
    noted([0, 1, 2, 2], "top, left, height and width"),
)
_BMP = b"BM:\0\0\0\0\0\0\x006\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0"
example("DecodeBmp", let("header", _BMP) + tf.constant(b"\0" * 24) + b"\x10\x20\x30\0", remark="One pixel, as BGR.")
example(
    "DecodeGif",
    b"GIF89a\1\0\1\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;",
    remark="One frame of one red pixel. For a file, use tf.io.read_file.",
)

_SOUND = noted([[0.0], [0.5], [0.0], [-0.5]], "[sample, channel], from -1 to 1")
example("EncodeWav", _SOUND, 8000)
example("DecodeWav", tf.audio.encode_wav(_SOUND, 8000))
example(
    "AudioSpectrogram",
    noted(tf.reshape(tf.sin(tf.range(16.0) * 1.571), [16, 1]), "a tone with a period of 4 samples"),
    window_size=8,
    stride=8,
)
example(
    "Mfcc",
    noted(tf.reshape(tf.linspace(1.0, 0.0, 65), [1, 1, 65]), "[channel, frame, frequency], squared"),
    16000,
    filterbank_channel_count=8,
    dct_coefficient_count=4,
)
