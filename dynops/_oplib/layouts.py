"""How `data_format`, groups and dilations bear on the arguments of convolutions and pools."""

from dynops._core.schema.records import Convolution, Layout, Running
from dynops._oplib.entry import library

library("AvgPool AvgPool3D MaxPool MaxPool3D DepthToSpace SpaceToDepth").add(Running(layout=Layout()))
library("MaxPoolGradGrad MaxPool3DGradGrad").add(Running(layout=Layout()))
for _op in ("MaxPool", "MaxPool3D"):
    library(f"{_op}Grad").add(Running(layout=Layout(forward=_op)))
library("MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2").add(Running(layout=Layout(vectors=("ksize", "strides"))))
library("AvgPoolGrad AvgPool3DGrad").add(Running(layout=Layout(vectors=("orig_input_shape",))))
library("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3").add(
    Running(layout=Layout(others=("scale", *(f"reserve_space_{n}" for n in (1, 2, 3))), unless="is_training"))
)

_FILTERED = Layout(others=("filter", "args", "host_args"))
library("Conv2D").add(Running(layout=_FILTERED, convolution=Convolution(dilates_at=(4,), groups_alone=True)))
library("Conv3D").add(Running(layout=_FILTERED, convolution=Convolution(swaps_dilations=True)))
library("Conv _FusedConv2D").add(Running(layout=_FILTERED, convolution=Convolution(dilates_at=(4,))))
library("DepthwiseConv2dNative").add(Running(layout=_FILTERED, convolution=Convolution(is_depthwise=True)))
for _forward, _version in (("Conv2D", ""), ("Conv3D", "V2"), ("DepthwiseConv2dNative", "")):
    _backprop = Convolution(forward=_forward, is_depthwise=_forward.startswith("Depthwise"))
    library(f"{_forward}BackpropInput{_version}").add(
        Running(layout=Layout(("input_sizes",), ("filter",)), convolution=_backprop._replace(image="input_sizes"))
    )
    library(f"{_forward}BackpropFilter{_version}").add(
        Running(
            layout=Layout(("filter_sizes",), ("filter_sizes", "output")),
            convolution=_backprop._replace(filter="filter_sizes"),
        )
    )
