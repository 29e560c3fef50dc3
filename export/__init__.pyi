from .errors import ExportError as ExportError
from .predictor import Predictor as Predictor
from .predictor import load_predictor as load_predictor
from .receivers import register_receiver as register_receiver
from .verbs.showing import show as show
