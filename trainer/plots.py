"""A run's learning curves as a matplotlib figure."""

from typing import TYPE_CHECKING, Any

from estimator_base.errors import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRAINING = {"color": "C0", "label": "training"}
_EVALUATION = {"color": "C1", "label": "evaluation", "marker": "o"}


def learning_curves(history: list[dict[str, Any]], title: str) -> "Figure":
    require_extra("notebook", "plot()", "matplotlib")
    from matplotlib import pyplot

    scalars = (name for row in history for name, each in row.items() if isinstance(each, float))
    names = list(dict.fromkeys(scalars))
    panels: list[list[str]] = [[name for name in ("train_loss", "loss") if name in names]]
    panels += [[name] for name in names if name not in panels[0]]
    figure, grid = pyplot.subplots(
        1, len(panels), figsize=(3.6 * len(panels), 3), squeeze=False, layout="constrained"
    )
    for axes, panel in zip(grid[0], panels, strict=True):
        for name in panel:
            points = [(row["step"], row[name]) for row in history if row.get(name) is not None]
            style = _TRAINING if name == "train_loss" else _EVALUATION
            axes.plot(*zip(*points, strict=True), **style)
        axes.set(xlabel="step", xlim=(0, None))
        axes.set_title(panel[-1].removeprefix("train_") if panel else "loss", parse_math=False)
    if panels[0]:
        grid[0, 0].legend()
    figure.suptitle(title, parse_math=False)
    pyplot.close(figure)  # Or a notebook would show it twice.
    return figure
