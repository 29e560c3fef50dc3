from estimator_base.errors import ExportError

__all__ = ["ExportError"]
