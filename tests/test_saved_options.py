"""`fit` and `test` obey or refuse every option, and hold a saved roi or scale to the frame size that it was set for."""

from pathlib import Path

import numpy as np
import pytest
from label_files import MASK, WHITE, photos, write
from zoo import SMALL_MODELS, trainer

import indzoo
from indzoo.training.comparing import compare

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "logger": False}
ONE_STEP = QUIET | {"max_steps": 1, "batch_size": 1, "simulated_share": 0}
RECTANGLE = {"rectangle": [0, 0, 50, 0, 50, 50, 0, 50], "rectangle_mm": (5, 5)}
SIZE_BOUND = [{"mm_per_pixel": 0.1}, {"roi": (0, 0, 60, 45)}, RECTANGLE]


@pytest.fixture
def welds():
    """Writes labelled frames of 120x90."""
    photos("welds/train/a.png", "welds/test/b.png")
    write("welds/train/a_mask.png", WHITE)
    write("welds/test/b_mask.png", WHITE)
    return "welds"


def pool_model(size=(45, 60), **saved):
    model = SMALL_MODELS["pool-hed"]()
    model.camera |= saved | {"trained_sizes": [size, size]}
    return model


@pytest.mark.parametrize("saved", SIZE_BOUND)
def test_a_saved_option_is_not_carried_over_to_frames_of_another_size(welds, saved):
    cause = rf"(?s)saved {next(iter(saved))} was set for frames of 60x45.*png is 120x90"
    model = pool_model(**saved)
    with pytest.raises(indzoo.InputError, match=cause):
        indzoo.fit(model, welds, "a.safetensors", **ONE_STEP)
    with pytest.raises(indzoo.InputError, match=cause):
        trainer(max_steps=1).fit(model, indzoo.PoolDataModule(welds))
    with pytest.raises(indzoo.InputError, match=cause):
        indzoo.test(model, welds, **QUIET)
    assert model.camera["trained_sizes"] == [(45, 60), (45, 60)]


def test_options_that_are_given_again_belong_to_the_new_size(welds):
    model = pool_model(mm_per_pixel=0.1, roi=(0, 0, 60, 45))
    with pytest.raises(indzoo.InputError, match="The saved roi was"):
        indzoo.fit(model, welds, "a.safetensors", mm_per_pixel=0.05, **ONE_STEP)
    indzoo.fit(model, welds, "a.safetensors", mm_per_pixel=0.05, roi=(0, 0, 120, 90), **ONE_STEP)
    expected = {"mm_per_pixel": 0.05, "roi": [0, 0, 120, 90], "trained_sizes": [[90, 120], [90, 120]]}
    assert indzoo.load("a.safetensors").camera == expected


def test_a_scale_that_is_given_to_a_test_holds_in_its_report(welds):
    indzoo.test(pool_model(**RECTANGLE), welds, "out", mm_per_pixel=0.05, **QUIET)
    assert "another resolution" not in Path("out/report.html").read_text("utf-8")


def test_a_comparison_scores_a_frame_that_predict_refuses_as_a_miss(welds):
    y, x = np.indices(MASK.shape)
    reach = np.hypot((x - 60) / 16, (y - 45) / 10)
    write("welds/test/b.png", np.uint8(255 * (2 * 0.25 ** (reach**3)).clip(0.02, 1)))
    write("welds/test/b_mask.png", np.uint8(255 * (reach < 1)))
    old, new = indzoo.load("pool-hed"), indzoo.load("pool-hed")
    old.camera |= {"mm_per_pixel": 0.1, "trained_sizes": [(45, 60), (45, 60)]}
    [comparison] = compare(old, new, indzoo.PoolDataModule(welds))
    [iou] = comparison.figures
    assert iou.old == 0
    assert iou.new > 0.7


def test_models_with_different_rois_are_not_compared(welds):
    with pytest.raises(indzoo.InputError, match="rois differ"):
        compare(pool_model((90, 120), roi=(0, 0, 60, 45)), pool_model((90, 120)), indzoo.PoolDataModule(welds))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (SMALL_MODELS["tool-sr"], {"direction": 0}),
        (SMALL_MODELS["sheet-defect-net"], {"direction": 90}),
        (SMALL_MODELS["belt-cyclegan"], RECTANGLE),
        (lambda: indzoo.ToolWear(pretrained=False), RECTANGLE | {"direction": 0}),
    ],
)
def test_an_option_of_another_job_is_refused_before_any_data_is_read(make, options):
    model, cause = make(), f"{next(iter(options))} belongs to another job"
    with pytest.raises(indzoo.InputError, match=cause):
        indzoo.fit(model, "no-folder", "a.safetensors", **options)
    with pytest.raises(indzoo.InputError, match=cause):
        indzoo.test(model, "no-folder", **options)


@pytest.mark.parametrize("options", [{"unlabelled": "welds/test"}, {"simulated_share": 0.5}])
def test_the_papers_augmentation_refuses_what_only_the_wide_one_uses(welds, options):
    with pytest.raises(indzoo.InputError, match=f"would not use {next(iter(options))}"):
        indzoo.PoolDataModule(welds, "paper", **options).setup("fit")


def test_a_share_in_per_cent_is_refused(welds):
    with pytest.raises(indzoo.InputError, match="between 0 and 1"):
        indzoo.PoolDataModule(welds, simulated_share=25)


def test_tiles_refuse_the_columns_of_whole_scans():
    photos("trainA/a.png", "trainB/b.png")
    with pytest.raises(indzoo.InputError, match="has tiles"):
        indzoo.BeltDataModule(".", belt=(0, 50)).setup("fit")


@pytest.mark.parametrize(("saved", "option"), [({"mm_per_pixel": 0.1}, "--mm-per-pixel"), (RECTANGLE, "--rectangle")])
def test_none_drops_a_saved_scale(cli, welds, saved, option):
    pool_model(**saved).save("a.safetensors")
    assert cli(f"predict a.safetensors welds/test/b.png --out out {option} none")[0] == 0
    assert "another resolution" not in Path("out/results.csv").read_text("utf-8")


def test_a_config_that_is_nested_very_deep_is_named(cli):
    write("deep.yaml", "roi: " + "[" * 600)
    assert "deep.yaml is not YAML" in cli("predict m s --config deep.yaml")[0]
