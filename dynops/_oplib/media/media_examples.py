"""Images, boxes and sound."""

from dynops._oplib.example_kit import example, grid, noted, purpose, ramp
from dynops._oplib.scripts.source import let, tf

_IMAGE = noted(grid(1, 4, 4, 1), "[batch, height, width, channels]")
_SMALL = noted([[[[0.0], [10.0]], [[20.0], [30.0]]]], "[batch, height, width, channels]")
_COLOURS = noted([[[1.0, 0.2, 0.1], [0.2, 0.4, 0.6]]], "a red and a blue pixel")
_RGB = ramp(2, 3, 4, 3)

example("AdjustContrastv2", _COLOURS, 2.0, remark="Each channel moves away from its mean.")
purpose("AdjustContrastv2", "Raises or lowers the contrast of an image.")

example("AdjustHue", _COLOURS, noted(0.25, "of a turn of the colour wheel"))
purpose("AdjustHue", "Shifts the hue of an RGB image, which changes its colours.")

example("AdjustSaturation", _COLOURS, 0.5)
purpose("AdjustSaturation", "Makes the colours of an RGB image more vivid or more grey, by scaling their saturation.")

example("RGBToHSV", _COLOURS)
purpose("RGBToHSV", "Converts an image from the RGB colour space to hue, saturation and value.")

example("HSVToRGB", noted([[0.05, 1.0, 1.0], [0.6, 0.5, 0.8]], "hue, saturation and value, each from 0 to 1"))
purpose("HSVToRGB", "Converts an image from hue, saturation and value to the RGB colour space.")


example("ResizeBicubic ResizeBilinear ResizeNearestNeighbor", _SMALL, [2, 4], half_pixel_centers=True)
purpose("ResizeBicubic", "Scales an image to a new size, up or down, with smooth bicubic interpolation.")
purpose(
    "ResizeBilinear",
    "Scales an image to a new size with bilinear interpolation, to enlarge, shrink, upsample or downsample it "
    "(torch's interpolate).",
)
purpose(
    "ResizeNearestNeighbor",
    "Scales an image or a mask to a new size by copying the nearest pixel, as an upsampling layer does.",
)

example("ResizeArea", _IMAGE, [2, 2], remark="Each new pixel is the mean of the area that it covers.")
purpose(
    "ResizeArea",
    "Shrinks an image by averaging the area that each new pixel covers, as to downsample it to a thumbnail.",
)

_UPSTREAM = noted(grid(1, 2, 4, 1), "the gradient with respect to the resized image")
example("ResizeBicubicGrad ResizeBilinearGrad", _UPSTREAM, _SMALL)
purpose("ResizeBicubicGrad", "The backward pass of ResizeBicubic.")
purpose("ResizeBilinearGrad", "The backward pass of ResizeBilinear.")

example("ResizeNearestNeighborGrad", _UPSTREAM, noted([2, 2], "that of the original image"))
purpose("ResizeNearestNeighborGrad", "The backward pass of ResizeNearestNeighbor.")

_STRETCH = noted([1.0, 2.0], "down and across"), [0.0, 0.0]
example("ScaleAndTranslate", _SMALL, [2, 4], *_STRETCH, kernel_type="triangle")
purpose("ScaleAndTranslate", "Zooms and shifts an image with antialiasing, by a filter such as Lanczos or Gaussian.")

example("ScaleAndTranslateGrad", _UPSTREAM, _SMALL, *_STRETCH, kernel_type="triangle")
purpose("ScaleAndTranslateGrad", "The backward pass of ScaleAndTranslate.")

example("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad", _RGB, [2, 5])
example("ResizeBicubicGrad ResizeBilinearGrad ScaleAndTranslateGrad", ramp(2, 2, 5, 3), _RGB, [1.0, 1.0], [0.0, 0.0])
_SHIFT = noted([[1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0]], "each pixel comes from the one at x + 1")
example("ImageProjectiveTransformV2 ImageProjectiveTransformV3", _SMALL, _SHIFT, [2, 2], -1.0, interpolation="BILINEAR")
purpose(
    "ImageProjectiveTransformV2 ImageProjectiveTransformV3",
    "Warps an image by an affine or perspective transform, as to rotate it by an angle in degrees or radians that you"
    " put in the matrix, or to shear, shift or zoom it.",
)

example("ImageProjectiveTransformV3", _RGB, _SHIFT, [3, 3], 0.0, interpolation="NEAREST", fill_mode="REFLECT")
example(
    "ExtractGlimpse ExtractGlimpseV2",
    _IMAGE,
    [2, 2],
    noted([[0.0, 0.0]], "the middle; the corners are at -1 and 1"),
)
purpose("ExtractGlimpse ExtractGlimpseV2", "Crops a window of a fixed size around a given point of each image.")


_CORNERS = "top, left, bottom and right, from 0 to 1"
_BOX, _WHICH = noted([[0.1, 0.1, 0.6, 0.9]], _CORNERS), noted([0], "the image of each box")
_CROPS = noted(tf.ones([1, 2, 2, 1]), "the gradient with respect to the crops")
example("CropAndResize", _IMAGE, _BOX, _WHICH, [2, 2])
purpose(
    "CropAndResize",
    "Cuts bounding boxes out of images and scales each to one size, as for regions of interest (ROI align).",
)

example("CropAndResizeGradBoxes", _CROPS, _IMAGE, _BOX, _WHICH)
purpose("CropAndResizeGradBoxes", "The backward pass of CropAndResize, with respect to the boxes.")

example("CropAndResizeGradImage", _CROPS, _BOX, _WHICH, [1, 4, 4, 1], T=tf.float32)
purpose("CropAndResizeGradImage", "The backward pass of CropAndResize, with respect to the image.")

example(
    "DrawBoundingBoxes DrawBoundingBoxesV2", tf.zeros([1, 4, 4, 1]), noted([[[0.0, 0.0, 0.7, 1.0]]], _CORNERS), [[1.0]]
)
purpose(
    "DrawBoundingBoxes DrawBoundingBoxesV2", "Draws the outlines of rectangles on images, as to show detected objects."
)

example("DrawBoundingBoxes DrawBoundingBoxesV2", _RGB, ramp(2, 2, 4), ramp(2, 4))
_OBJECT = [480, 640, 3], noted([[[0.2, 0.2, 0.6, 0.6]]], _CORNERS)
_CROP = {"min_object_covered": 0.5, "remark": "A random crop that keeps at least half of the object."}
example("SampleDistortedBoundingBox SampleDistortedBoundingBoxV2", *_OBJECT, **_CROP)
purpose(
    "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2",
    "Picks a random crop of an image that still covers its objects, for data augmentation (RandomResizedCrop).",
)

example("StatelessSampleDistortedBoundingBox", *_OBJECT, seed=[1, 2], **_CROP)
purpose(
    "StatelessSampleDistortedBoundingBox",
    "Picks a random crop of an image that still covers its objects, the same one for the same seed.",
)


_BOXES = [[0.0, 0.0, 1.0, 1.0], [0.0, 0.1, 1.0, 1.1], [5.0, 5.0, 6.0, 6.0]]
_SUPPRESSED = "Box 0 is dropped, since it overlaps box 1, which scores higher."
_SCORED, _THRESHOLDS = (_BOXES, [0.8, 0.9, 0.3], 3), {"iou_threshold": 0.5, "score_threshold": 0.1}
example(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4",
    *_SCORED,
    **_THRESHOLDS,
    pad_to_max_output_size=noted(True, "valid_outputs tells where the padding starts"),
    remark=_SUPPRESSED,
)
_SOFT = "Box 0 overlaps box 1, which scores higher, so its score is lowered."
example("NonMaxSuppressionV5", *_SCORED, **_THRESHOLDS, soft_nms_sigma=noted(0.5, "0.0 would drop it"), remark=_SOFT)
example("NonMaxSuppressionV5", *_SCORED, **_THRESHOLDS, soft_nms_sigma=0.0)
purpose(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3",
    "Removes bounding boxes that overlap one with a higher score, which drops duplicate object detections (NMS).",
)
purpose(
    "NonMaxSuppressionV4",
    "Removes bounding boxes that overlap one with a higher score (NMS), and can pad the result to a fixed size.",
)
purpose(
    "NonMaxSuppressionV5",
    "Removes bounding boxes that overlap one with a higher score, or only lowers their scores (soft NMS).",
)

_OVERLAPS = [[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]]
example("NonMaxSuppressionWithOverlaps", _OVERLAPS, [0.8, 0.9, 0.3], 3, 0.5, 0.1, remark=_SUPPRESSED)
purpose(
    "NonMaxSuppressionWithOverlaps",
    "Removes detections that overlap one with a higher score (NMS), by a matrix of overlaps that you supply.",
)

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
purpose(
    "CombinedNonMaxSuppression",
    "Removes overlapping bounding boxes (NMS) for each class, in a whole batch of object detections.",
)


_PIXELS = let("pixels", tf.constant([[[255, 0, 0], [0, 0, 255]]], tf.uint8))
_GREY = let("pixels", tf.constant([[[0], [64], [128]], [[128], [192], [255]]], tf.uint8))
example("EncodeJpeg EncodeJpegVariableQuality EncodePng", _PIXELS, quality=90)
purpose("EncodeJpeg", "Compresses an image into the bytes of a JPEG file, as to save a photo as .jpg.")
purpose(
    "EncodeJpegVariableQuality",
    "Compresses an image into the bytes of a JPEG file, with a quality that is chosen at run time.",
)
purpose("EncodePng", "Compresses an image without loss into the bytes of a PNG file, as to save it.")

example("DecodePng DecodeImage", tf.io.encode_png(_PIXELS))
purpose("DecodePng", "Reads the bytes of a PNG image file into a tensor of pixels.")
purpose(
    "DecodeImage",
    "Reads, or loads, the bytes of an image file in any of the formats JPEG, PNG, GIF and BMP into pixels (imread).",
)

example(
    "DecodeJpeg DecodeAndCropJpeg ExtractJpegShape",
    tf.io.encode_jpeg(_GREY),
    noted([0, 1, 2, 2], "top, left, height and width"),
)
purpose("DecodeJpeg", "Reads the bytes of a JPEG image file, such as a .jpg photo, into a tensor of pixels.")
purpose("DecodeAndCropJpeg", "Reads only a rectangular part of a JPEG image, which is faster than reading it whole.")
purpose("ExtractJpegShape", "Gets the height, width and channels of a JPEG image from its header, without decoding it.")

_BMP = b"BM:\0\0\0\0\0\0\x006\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0"
example("DecodeBmp", let("header", _BMP) + tf.constant(b"\0" * 24) + b"\x10\x20\x30\0", remark="One pixel, as BGR.")
purpose("DecodeBmp", "Reads the bytes of a BMP bitmap file into a tensor of pixels.")

example(
    "DecodeGif",
    b"GIF89a\1\0\1\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;",
    remark="One frame of one red pixel. For a file, use tf.io.read_file.",
)
purpose("DecodeGif", "Reads the bytes of an animated GIF file into its frames.")


_SOUND = noted([[0.0], [0.5], [0.0], [-0.5]], "[sample, channel], from -1 to 1")
example("EncodeWav", _SOUND, 8000)
purpose("EncodeWav", "Turns audio samples into the bytes of a WAV file, as to save a sound.")

example("DecodeWav", tf.audio.encode_wav(_SOUND, 8000))
purpose("DecodeWav", "Reads, or loads, the bytes of a WAV audio file into a waveform and its sample rate.")

example(
    "AudioSpectrogram",
    noted(tf.reshape(tf.sin(tf.range(16.0) * 1.571), [16, 1]), "a tone with a period of 4 samples"),
    window_size=8,
    stride=8,
)
purpose(
    "AudioSpectrogram",
    "Shows the frequencies of a sound over time, as the magnitudes of a short-time Fourier transform (STFT).",
)

example(
    "Mfcc",
    noted(tf.reshape(tf.linspace(1.0, 0.0, 65), [1, 1, 65]), "[channel, frame, frequency], squared"),
    16000,
    filterbank_channel_count=8,
    dct_coefficient_count=4,
)
purpose(
    "Mfcc",
    "Turns an audio spectrogram into mel-frequency cepstral coefficients, the usual features for speech recognition.",
)
