"""How `data_format`, groups and dilations bear on the arguments of convolutions and pools."""

from dynops._oplib.entry import library
from dynops._schema.records import Convolution, Layout, Models

library("AvgPool AvgPool3D MaxPool MaxPool3D DepthToSpace SpaceToDepth").add(Models(layout=Layout()))
library("MaxPoolGradGrad MaxPool3DGradGrad").add(Models(layout=Layout()))
for _op in ("MaxPool", "MaxPool3D"):
    library(f"{_op}Grad").add(Models(layout=Layout(forward=_op)))
library("MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2").add(Models(layout=Layout(vectors=("ksize", "strides"))))
library("AvgPoolGrad AvgPool3DGrad").add(Models(layout=Layout(vectors=("orig_input_shape",))))
library("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3").add(
    Models(layout=Layout(others=("scale", *(f"reserve_space_{n}" for n in (1, 2, 3))), unless="is_training"))
)

_FILTERED = Layout(others=("filter", "args", "host_args"))
library("Conv2D").add(Models(layout=_FILTERED, convolution=Convolution(dilates_at=(4,), groups_alone=True)))
library("Conv Conv3D _FusedConv2D").add(Models(layout=_FILTERED, convolution=Convolution(dilates_at=(4,))))
library("DepthwiseConv2dNative").add(Models(layout=_FILTERED, convolution=Convolution(is_depthwise=True)))
for _forward, _version in (("Conv2D", ""), ("Conv3D", "V2"), ("DepthwiseConv2dNative", "")):
    _backprop = Convolution(forward=_forward, is_depthwise=_forward.startswith("Depthwise"))
    library(f"{_forward}BackpropInput{_version}").add(
        Models(layout=Layout(("input_sizes",), ("filter",)), convolution=_backprop._replace(image="input_sizes"))
    )
    library(f"{_forward}BackpropFilter{_version}").add(
        Models(
            layout=Layout(("filter_sizes",), ("filter_sizes", "output")),
            convolution=_backprop._replace(filter="filter_sizes"),
        )
    )
