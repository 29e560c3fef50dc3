"""This package's one use of TensorFlow's private modules: file formats with no public class."""

from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.control_flow_pb2 import CondContextDef, WhileContextDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

__all__ = [
    "AssetFileDef",
    "CondContextDef",
    "MetaGraphDef",
    "SavedModel",
    "VariableDef",
    "WhileContextDef",
]
