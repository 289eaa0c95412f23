"""The messages of boosted_trees.proto, which TensorFlow no longer has, described at run time."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PACKAGE = "tensorflow.boosted_trees"

# Each field is `name:type=number`. A * marks a repeated one, and a | those of the message's oneof.
_FIELDS = {
    "Vector": "*value:float=1",
    "SparseVector": "*index:int32=1 *value:float=2",
    "Leaf": "|vector:Vector=1 |sparse_vector:SparseVector=2 scalar:float=3",
    "NodeMetadata": "gain:float=1 original_leaf:Leaf=2",
    "BucketizedSplit": "feature_id:int32=1 threshold:int32=2 left_id:int32=3 right_id:int32=4 dimension_id:int32=5 "
    "default_direction:int32=6",
    "CategoricalSplit": "feature_id:int32=1 value:int32=2 left_id:int32=3 right_id:int32=4 dimension_id:int32=5",
    "DenseSplit": "feature_id:int32=1 threshold:float=2 left_id:int32=3 right_id:int32=4",
    "Node": "|leaf:Leaf=1 |bucketized_split:BucketizedSplit=2 |categorical_split:CategoricalSplit=3 "
    "|dense_split:DenseSplit=4 metadata:NodeMetadata=777",
    "Tree": "*nodes:Node=1",
    "PostPruneNodeUpdate": "new_node_id:int32=1 *logit_change:float=2",
    "TreeMetadata": "num_layers_grown:int32=2 is_finalized:bool=3 *post_pruned_nodes_meta:PostPruneNodeUpdate=4",
    "GrowingMetadata": "num_trees_attempted:int64=1 num_layers_attempted:int64=2 last_layer_node_start:int32=3 "
    "last_layer_node_end:int32=4",
    "TreeEnsemble": "*trees:Tree=1 *tree_weights:float=2 *tree_metadata:TreeMetadata=3 "
    "growing_metadata:GrowingMetadata=4",
    "DebugOutput": "*feature_ids:int32=1 *logits_path:float=2 *leaf_node_ids:int32=3",
}


@functools.cache
def descriptors() -> bytes:
    """A serialised FileDescriptorSet."""
    files = descriptor_pb2.FileDescriptorSet()
    file = files.file.add(name="boosted_trees.proto", package=PACKAGE, syntax="proto3")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        if "|" in fields:
            message.oneof_decl.add(name="kind")
        for text in fields.split():
            field_name, kind, number = text.lstrip("*|").replace("=", ":").split(":")
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if text[0] == "*" else field.LABEL_OPTIONAL
            field.type = field.TYPE_MESSAGE if kind in _FIELDS else getattr(field, f"TYPE_{kind.upper()}")
            if kind in _FIELDS:
                field.type_name = f".{PACKAGE}.{kind}"
            elif text[0] == "*":
                field.options.packed = True  # proto3 implies that, but the EncodeProto of TensorFlow 2.16 must be told
            if text[0] == "|":
                field.oneof_index = 0
    return bytes(files.SerializeToString())


@functools.cache
def _pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(descriptors()).file[0])
    return pool


def class_of(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{PACKAGE}.{name}"))
