"""What one row of data holds."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from estimator_base.errors import DataError, suggest

DTYPES = (
    "bool",
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"),
    *("float16", "float32", "float64"),
    "string",
)


@dataclasses.dataclass(frozen=True)
class Feature:
    """One feature or label.

    Attributes:
        dtype: A name such as "float32" or "string", or a TensorFlow or NumPy type.
        shape: The shape of one row, without the batch. None stands for a size that varies.
        default: The value of each element when a `tf.train.Example` lacks the feature, and the
            padding of a feature whose size varies.
        classes: For a label of class ids, how many there are. Other ids are refused.
    """

    dtype: str
    shape: Sequence[int | None] = ()
    _: dataclasses.KW_ONLY
    default: bool | int | float | str | None = None
    classes: int | None = None

    def __post_init__(self) -> None:
        dtype = str(getattr(self.dtype, "name", getattr(self.dtype, "__name__", self.dtype)))
        if dtype not in DTYPES:
            raise DataError(f"A feature cannot have the dtype {dtype!r}. {suggest(dtype, DTYPES)}")
        if not isinstance(self.shape, Sequence) or not all(
            size is None or (isinstance(size, int) and size > 0) for size in self.shape
        ):
            raise DataError(
                f"A feature's shape is a list of positive sizes or None, such as [28, 28], "
                f"without the batch; got {self.shape!r}."
            )
        if self.default is not None and isinstance(self.default, str) != (dtype == "string"):
            raise DataError(f"The default {self.default!r} does not suit the dtype {dtype}.")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def batch_shape(self) -> list[int | None]:
        return [None, *self.shape]

    def fits(self, other: "Feature") -> bool:
        """Whether some rows could have both this dtype and shape and the other's."""
        return (
            self.dtype == other.dtype
            and len(self.shape) == len(other.shape)
            and all(None in (a, b) or a == b for a, b in zip(self.shape, other.shape, strict=True))
        )

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value is not None
        }

    def __str__(self) -> str:
        return describe_tensor(self.dtype, self.batch_shape)


@dataclasses.dataclass(frozen=True)
class Spec:
    """The features of a data set by name, and its label where that is declared."""

    features: Mapping[str, Feature]
    label: Feature | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.features, Mapping) or not all(
            isinstance(name, str) and isinstance(feature, Feature)
            for name, feature in self.features.items()
        ):
            raise DataError(
                'Features are declared as {"name": Feature("float32", shape=[3])}; '
                f"got {self.features!r}."
            )

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Estimator copies its params for every call, and a spec never changes.

    def to_json(self) -> dict[str, Any]:
        return {
            "features": {name: feature.to_json() for name, feature in self.features.items()},
            "label": self.label and self.label.to_json(),
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        features = {name: Feature(**fields) for name, fields in content["features"].items()}
        return cls(features, content["label"] and Feature(**content["label"]))


def describe_tensor(dtype: str, shape: Sequence[int | None] | None) -> str:
    """Returns text such as `float32 [?, 784]`."""
    if shape is None:
        return f"{dtype} of any shape"
    return f"{dtype} [{', '.join('?' if size is None else str(size) for size in shape)}]"
