"""Makes up for changed means and deviations, so that the same row gives the same prediction."""

from input_fns import Spec
from input_fns.feature_types.number import NumberLabel
from trainer.warm_start.carrying import Carried
from trainer.warm_start.layout import Layout


def rescale_inputs(
    carried: dict[str, Carried], old: dict[str, Layout], new: dict[str, Layout]
) -> list[str]:
    """Returns the kernels that it changed."""
    changed = []
    for name, kernel in carried.items():
        axis, bias = new[name].axes.get(0), carried.get(new[name].bias or "")
        if not (axis and bias) or bias.values.shape != kernel.values.shape[1:]:
            continue
        before = {
            place: place for place in old[name].axes[0].places if isinstance(place, NumberLabel)
        }
        rows = {place: row for row, place in enumerate(axis.places)}
        for now, row in rows.items():
            if not isinstance(now, NumberLabel) or not (was := before.get(now)):
                continue
            if (was.mean, was.deviation) != (now.mean, now.deviation):
                shift = kernel.values[row] * ((now.mean - was.mean) / was.deviation)
                kernel.values[row] *= now.deviation / was.deviation
                bias.values += shift
                if now.missing_flag in rows:  # A missing number stood for the old mean.
                    kernel.values[rows[now.missing_flag]] -= shift
                changed.append(name)
    return changed


def rescale_label(
    carried: dict[str, Carried], layouts: dict[str, Layout], old: Spec, new: Spec
) -> list[str]:
    """Returns the variables that it changed."""
    (old_mean, old_deviation), (mean, deviation) = _label_scale(old), _label_scale(new)
    if (old_mean, old_deviation) == (mean, deviation) or old.label_name != new.label_name:
        return []
    terms = [name for name in carried if layouts[name].in_label]
    for name in terms:
        carried[name].values *= old_deviation / deviation
        if layouts[name].in_label == "bias":
            carried[name].values += (old_mean - mean) / deviation
    return terms


def restandardised(old: Spec, new: Spec, *kinds: str) -> list[str]:
    """Returns the features whose mean or deviation has changed."""
    before = old.of_kind(*kinds)
    return [
        name
        for name, now in new.of_kind(*kinds).items()
        if (was := before.get(name)) and (was.mean, was.deviation) != (now.mean, now.deviation)
    ]


def label_is_restandardised(old: Spec, new: Spec) -> bool:
    return _label_scale(old) != _label_scale(new)


def _label_scale(spec: Spec) -> tuple[float, float]:
    mean, deviation = (spec.label.mean, spec.label.deviation) if spec.label else (0, 1)
    return (
        mean if isinstance(mean, int | float) else 0,
        deviation if isinstance(deviation, int | float) else 1,
    )
