from .commands.entry_points import check as check
from .commands.entry_points import convert as convert
from .commands.entry_points import predict as predict
from .commands.entry_points import serve as serve
from .commands.entry_points import show as show
from .conversion.reuse import Imported as Imported
from .conversion.reuse import import_model as import_model
from .conversion.reuse import save_scope as save_scope
from .predictor import Predictor as Predictor
from .predictor import load_predictor as load_predictor
from .registry import register_receiver as register_receiver

# A lazy stub takes only relative imports, and this module needs no TensorFlow.
from .store import ExportError as ExportError
