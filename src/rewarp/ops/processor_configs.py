"""Read a Hugging Face image processor's configuration as the options of `Preprocess`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewarp.ops import arguments

_HALF = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CLIP = {"image_mean": (0.48145466, 0.4578275, 0.40821073), "image_std": (0.26862954, 0.26130258, 0.27577711)}
_COMMON = {"do_resize": True, "do_rescale": True, "rescale_factor": 1 / 255, "do_normalize": True, "resample": 3}
_CROPS = {"do_center_crop": True, "crop_size": 224}
_CONVERTS = {"do_convert_rgb": True}
_SHORT_SIDE = {"default_to_square": False}

# What a file leaves out, its processor's class supplies.
_PROCESSORS: dict[str, dict[str, Any]] = {
    "ViT": {"size": 224, "resample": 2, **_HALF},
    "DeiT": {"size": 256, **_CROPS, **_HALF},
    "Beit": {"size": 224, "crop_size": 224, **_HALF},
    "Bit": {"size": 224, **_SHORT_SIDE, **_CROPS, **_CLIP, **_CONVERTS},
    "CLIP": {"size": 224, **_SHORT_SIDE, **_CROPS, **_CLIP, **_CONVERTS},
    "Blip": {"size": 384, **_CLIP, **_CONVERTS},
    "Siglip": {"size": (224, 224), **_SHORT_SIDE, **_HALF, **_CONVERTS},
    "MobileNetV2": {"size": 256, "resample": 2, **_SHORT_SIDE, **_CROPS, **_HALF},
    "Segformer": {"size": 512, "resample": 2, **_IMAGENET},
    "ConvNext": {"size": 384, "crop_pct": 0.875, **_SHORT_SIDE, **_HALF},
}
_METHODS = {0: "nearest", 1: "lanczos", 2: "linear", 3: "cubic", 4: "area"}  # by Pillow's numbers
_TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
_KNOWN = {*_COMMON, *_CROPS, *_HALF, *_SHORT_SIDE, *_CONVERTS, "size"}
# These say how results are wrapped, or what happens to annotations.
_IGNORED = {
    *_TYPE_KEYS, "processor_class", "do_reduce_labels", "reduce_labels", "return_tensors", "device",
    "disable_grouping", "transformers_version",
}  # fmt: skip


def options_of(config: str | os.PathLike[str] | Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The options, and whether transparent images are put on white."""
    given = {key: value for key, value in _read(config).items() if value is not None}
    name = _processor(given)
    settings: dict[str, Any] = _COMMON | _PROCESSORS[name] | given
    for key in sorted(given.keys() - _KNOWN - _IGNORED - _PROCESSORS[name].keys()):
        if given[key] is not False and (key, given[key]) != ("data_format", "channels_first"):
            raise ValueError(f"config has {key}={given[key]!r}, a step that Preprocess cannot reproduce")

    resize = _size(settings, "size", settings.get("default_to_square", True)) if settings["do_resize"] else None
    crop = _size(settings, "crop_size", True) if settings.get("do_center_crop") else None
    if name == "ConvNext" and resize:
        if crop or not isinstance(resize, int):
            raise ValueError("config is ConvNext's, so it needs a size with only shortest_edge, and no do_center_crop")
        fraction = arguments.number("config's crop_pct", settings["crop_pct"])
        resize, crop = (int(resize / fraction), resize) if resize < 384 else ((resize, resize), None)

    gain = (
        255 * arguments.number("config's rescale_factor", settings["rescale_factor"]) if settings["do_rescale"] else 255
    )
    if not gain:
        raise ValueError("config's rescale_factor is 0, which leaves nothing of an image")
    mean, std = (settings[key] for key in _HALF) if settings["do_normalize"] else (0, 1)
    options = {
        "resize": resize,
        "crop": crop,
        "method": _METHODS[arguments.choice("config's resample", settings["resample"], _METHODS)],
        "like": "pillow",
        "mean": _divided("image_mean", mean, gain),
        "std": _divided("image_std", std, gain),
    }
    return options, bool(settings.get("do_convert_rgb"))


def _read(config: Any) -> Mapping[str, Any]:
    if isinstance(config, str | os.PathLike):
        path = Path(config).expanduser()
        path = path / "preprocessor_config.json" if path.is_dir() else path
        try:
            config = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ValueError(f"config {str(path)!r} cannot be read as a JSON file: {error}") from error
    if not isinstance(config, Mapping):
        raise TypeError(f"config must be a path or a dictionary of settings, not {type(config).__name__}")
    return config.get("image_processor", config)  # type: ignore[no-any-return]


def _processor(given: Mapping[str, Any]) -> str:
    for key in _TYPE_KEYS:
        if key in given:
            name = re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", str(given[key]))
            if name not in _PROCESSORS:
                raise ValueError(
                    f"config has {key}={given[key]!r}, whose steps are not known; these are: {', '.join(_PROCESSORS)}"
                )
            return name
    # The oldest files name no processor. ViT's only resize to a square, and for any other that would be a guess.
    if "size" not in given or (given.get("do_center_crop") and not isinstance(given["size"], Mapping)):
        raise ValueError(
            "config has no image_processor_type, and its size does not tell; add one such as 'CLIPImageProcessor'"
        )
    return "ViT"


def _size(settings: Mapping[str, Any], key: str, is_square: bool) -> Any:
    size = settings.get(key)
    if isinstance(size, Mapping):
        parts = {part: length for part, length in size.items() if length is not None}
        if parts.keys() == {"height", "width"}:
            return parts["height"], parts["width"]
        if parts.keys() == {"shortest_edge"} and key == "size":
            return parts["shortest_edge"]
    elif isinstance(size, int):
        return (size, size) if is_square else size
    elif isinstance(size, list | tuple):
        return size
    raise ValueError(
        f"config has {key}={size!r}, which Preprocess cannot reproduce; it takes height and width, or shortest_edge"
    )


def _divided(key: str, values: Any, gain: float) -> list[float]:
    return [
        arguments.number(f"config's {key}", value) / gain
        for value in (values if isinstance(values, list | tuple) else [values])
    ]
