"""`Preprocess.from_config` against the Pillow-based processors of transformers."""

import json

import numpy as np
import pytest
import skimage.data
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rewarp as rw

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
CLASSES = ["ViT", "DeiT", "Beit", "Bit", "CLIP", "Blip", "Siglip", "MobileNetV2", "Segformer", "ConvNext"]
# The settings of google/vit-base-patch16-224, facebook/dinov2-small and microsoft/resnet-50.
VIT = {"size": 224, "do_resize": True, "do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
DINO = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 256}, "resample": 3, **IMAGENET}
DINO |= {"crop_size": {"height": 224, "width": 224}, "do_center_crop": True, "rescale_factor": 1 / 255}
RESNET = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.875, **IMAGENET}


@pytest.fixture(scope="module")
def photographs():
    cat = skimage.data.chelsea()
    arrays = skimage.data.astronaut(), skimage.data.coffee(), cat, cat.transpose(1, 0, 2), cat[:97, :150]
    return [Image.fromarray(array) for array in arrays]


def assert_equals_transformers(name, config, images, tolerance=1e-6):
    processor = getattr(transformers, f"{name}ImageProcessorPil").from_dict(dict(config))
    expected = processor(images, return_tensors="np")["pixel_values"].astype(np.float32)
    assert_allclose(rw.Preprocess.from_config(config)(images), expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize(("name", "config"), [("ViT", VIT), ("Bit", DINO), ("ConvNext", RESNET)])
def test_published_models(photographs, name, config):
    assert_equals_transformers(name, config, photographs)


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_supplies_its_own_defaults(photographs, name):
    assert_equals_transformers(name, {"image_processor_type": f"{name}ImageProcessor"}, photographs[2:])


@pytest.mark.parametrize(
    "change",
    [{"do_resize": False}, {"size": 100, "crop_size": 151}, {"do_normalize": False}, {"resample": 0}, {"resample": 1}],
    ids=str,
)
def test_steps_can_be_changed_and_small_images_are_padded(photographs, change):
    assert_equals_transformers("Bit", DINO | change, photographs[2:])


def test_without_rescaling_values_stay_bytes(photographs):
    assert_equals_transformers("Bit", DINO | {"do_rescale": False, "do_normalize": False}, photographs[2:], 0)


def test_other_modes_are_converted_as_transformers_does(photographs):
    cat = photographs[2]
    faded = cat.copy()
    faded.putalpha(cat.convert("L"))
    assert_equals_transformers("Bit", DINO, [faded, faded.convert("LA"), *map(cat.convert, ["L", "P", "CMYK"])])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_a_file_or_its_folder(tmp_path, photographs, encoding):
    path = tmp_path / "preprocessor_config.json"
    path.write_text(json.dumps(RESNET, indent=2), encoding, newline="\r\n")
    expected = rw.Preprocess.from_config(RESNET)(photographs)
    for config in (path, str(path), tmp_path):
        assert_array_equal(rw.Preprocess.from_config(config)(photographs), expected)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("do_pad", DINO | {"do_pad": True}),
        ("do_flip_channel_order", DINO | {"do_flip_channel_order": True}),
        ("longest_edge", DINO | {"size": {"shortest_edge": 800, "longest_edge": 1333}}),
        ("resample", DINO | {"resample": 5}),
        ("DetrImageProcessor", DINO | {"image_processor_type": "DetrImageProcessor"}),
        ("image_processor_type", VIT | {"do_center_crop": True, "crop_size": 224}),
        ("crop_pct", VIT | {"crop_pct": 0.9}),
        ("missing.json", "missing.json"),
    ],
)
def test_refuses_by_name_what_it_cannot_reproduce(name, config):
    with pytest.raises((ValueError, TypeError), match=name):
        rw.Preprocess.from_config(config)


def test_options_reach_the_constructor(photographs):
    batch = rw.Preprocess.from_config(VIT, dtype="float16", out_layout="NHWC")(photographs)
    assert (batch.shape, batch.dtype) == ((5, 224, 224, 3), np.float16)
