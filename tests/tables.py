"""Made-up data of each kind, and a way to read it without training."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from input_fns.schema.loader import TableLoader
from input_fns.schema.options import LoadOptions


def people(rows=400, seed=0):
    random = np.random.default_rng(seed)
    city = random.choice(["Zürich", "New York, NY", "Paris"], rows)
    price = random.uniform(1, 3000, rows).round(2)
    days = pd.Timestamp("2023-06-01") + pd.to_timedelta(random.integers(0, 500, rows), "D")
    return pd.DataFrame(
        {
            "when": days.strftime("%Y-%m-%d"),
            "price": price,
            "city": city,
            "count": random.integers(1, 50, rows),
            "label": np.where(price + 1500 * (city == "Paris") > 2000, "yes", "no"),
        }
    )


def messages(rows=300):
    random = np.random.default_rng(0)
    words = ["the", "a", "is", "it", "very", "so", "and", "café", "42", "!"]
    labels = random.choice(["good", "bad"], rows)
    texts = [" ".join([*random.choice(words, 5), label.upper()]) for label in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def reversals(rows=400):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcé"), random.integers(1, 5))) for _ in range(rows)]
    return pd.DataFrame({"word": words, "label": [word[::-1] for word in words]})


def image_file(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, "uint8")).save(file, format)
    return file.getvalue()


def shades(folder="shades", count=30):
    """Dark and light images in every mode, format and size."""
    random = np.random.default_rng(0)
    forms = [((20, 24, 3), "JPEG"), ((31, 17), "PNG"), ((16, 16, 4), "PNG"), ((18, 18), "JPEG")]
    for name, low in (("dark", 0), ("light", 150)):
        Path(folder, name).mkdir(parents=True)
        for index in range(count):
            shape, format = forms[index % 4]
            pixels = random.integers(low, low + 100, shape)
            if shape[-1] == 4:
                pixels[..., 3] = 255
            Path(folder, name, f"{index}.{format}").write_bytes(image_file(pixels, format))
    Path(folder, "dark", "notes.txt").write_text("not an image")
    return folder


def read(data, eval_data=None, reader="auto", spec=None, **settings):
    """Returns the Chunks for training and for evaluation."""

    def items(data):
        return () if data is None else tuple(data) if isinstance(data, list) else (data,)

    loader = TableLoader(LoadOptions(data=items(data), eval_data=items(eval_data), **settings))
    train = loader.load(reader, "train", spec)
    return train, loader.load(reader, "eval", train.spec)


def columns_of(chunks):
    parts = list(chunks.parts)
    columns = {
        name: np.concatenate([p.features[name] for p in parts]) for name in parts[0].features
    }
    return columns | {"the label": np.concatenate([part.labels for part in parts])}


def contents(data, **settings):
    """Everything that a model would be made from, in a form to compare."""
    sides = read(data, **settings)
    return sides[0].spec, [repr({k: v.tolist() for k, v in columns_of(s).items()}) for s in sides]
