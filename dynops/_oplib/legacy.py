"""Replacements for removed ops and for ops on refs, where the OpDef names none or a wrong one."""

from dynops._oplib.entry import library
from dynops._schema.records import Docs

library("PlaceholderV2").add(Docs(replacement="Placeholder"))
library("TensorArrayScatter").add(Docs(replacement="TensorArrayScatterV3"))
library("TensorArrayConcat").add(Docs(replacement="TensorArrayConcatV3"))
library("TileGrad").add(Docs(replacement="Sum"))
library("RandomCrop").add(Docs(replacement=""))
library("Variable VariableV2").add(Docs(replacement="VarHandleOp"))
library("IsVariableInitialized").add(Docs(replacement="VarIsInitializedOp"))
