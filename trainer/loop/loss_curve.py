"""The training loss in about a hundred points, each the mean since the one before."""

_POINTS = 100


class LossCurve:
    def __init__(self, points: list[list[float]], last_step: int) -> None:
        """It adds to `points`."""
        self._points, self._every = points, max(1, last_step // _POINTS)
        self._total, self._count = 0.0, 0
        self._due = (points[-1][0] if points else 0) + self._every

    def add(self, step: int, loss: float) -> None:
        self._total += loss
        self._count += 1
        if step >= self._due:
            self._points.append([step, float(f"{self._total / self._count:.6g}")])
            self._total, self._count, self._due = 0.0, 0, step + self._every
