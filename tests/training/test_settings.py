from dataclasses import asdict

import pytest
from support import write

from mtkit.backends import get_backend
from mtkit.errors import UsageError
from mtkit.models.config import Settings, check_settings, is_shared_setting, read_settings
from mtkit.models.setting_aliases import OUR_NAMES
from mtkit.training.hardware import Hardware
from mtkit.training.presets import PRESETS, Resources, required_capabilities, resolve

CPU, GPU = Hardware(False, True, 2), Hardware(True, True, 16)
ALL = get_backend("native").capabilities
SIZES = ("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "vocab_size")


def resources(size=4e6, steps=None, seconds=None, hardware=CPU, capabilities=ALL):
    return Resources(size, steps, seconds, hardware, capabilities)


def test_set_overrides_the_config_file(tmp_path):
    config = write(tmp_path / "a b.toml", '\ufeffdropout = 0\r\nnorm = "post"\r\nwarmup-steps = 5')
    chosen = read_settings(config, ["norm=pre", "learning_rate=1e-4", "truecase = True"])
    assert chosen == {"dropout": 0.0, "norm": "pre", "warmup_steps": 5, "learning_rate": 0.0001, "truecase": True}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("dropuot=0.1", "did you mean dropout"),
        ("lr=0.1", "learning_rate"),
        ("d_model=512", "use width$"),
        ("dim-emb=512", "use width$"),
        ("--update-freq=2", "use accumulate$"),
        ("max_tokens=4096", "use batch_tokens$"),
        ("num_layers=6", "use encoder_layers and decoder_layers$"),
        ("max_update=5", "--steps"),
        ("steps=5", "--steps"),
        ("augmentation=-1", "from 0"),
        ("clip_norm=inf", "from 0"),
        ("dropout", "key=value"),
        ("dropout=1", "below 1"),
        ("dropout=nan", "below 1"),
        ("width=1.5", "whole number"),
        ("heads=0", "whole number"),
        ("heads=true", "whole number"),
        ("learning_rate=-1", "above 0"),
        ("norm=middle", "pre, post"),
        ("tokenize=yes", "true or false"),
    ],
)
def test_a_bad_setting_is_an_error(assignment, message):
    with pytest.raises(UsageError, match=message):
        read_settings(None, [assignment])


@pytest.mark.parametrize("content", ["dropout = ", "[model]\nwidth = 64", b"\xff\xfd", None])
def test_a_bad_config_file_is_named(content, tmp_path):
    if content:
        write(tmp_path / "job.toml", content)
    with pytest.raises(UsageError, match=r"job\.toml: \w|job\.toml: '"):
        read_settings(tmp_path / "job.toml")


def test_other_toolkits_names_lead_to_settings_that_exist():
    assert not any(map(is_shared_setting, OUR_NAMES))
    for ours in OUR_NAMES.values():
        assert ours.startswith("the option --") or all(map(is_shared_setting, ours.split(" and ")))


def test_augmentation_is_on_for_new_jobs_that_can_use_it():
    assert Settings().augmentation == 0  # what a manifest without the setting gets
    assert resolve(None, {}, resources()).augmentation == 1
    assert resolve("base", {}, resources()).augmentation == 1
    assert resolve(None, {}, resources(), parent=Settings(), child=True).augmentation == 1
    assert resolve(None, {"augmentation": 0.0}, resources()).augmentation == 0
    assert resolve(None, {"simultaneous": True}, resources()).augmentation == 0
    assert resolve(None, {}, resources(capabilities=get_backend("fairseq").capabilities)).augmentation == 0
    with pytest.raises(UsageError, match="history cannot be combined with"):
        resolve(None, {"simultaneous": True, "history": 10, "augmentation": 1.0}, resources())


def test_heads_must_divide_the_width():
    with pytest.raises(UsageError, match="multiple of 6"):
        resolve(None, {"heads": 3}, resources())


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_a_plainer_backend_gets_the_same_sizes_and_only_what_it_can_do(preset):
    full, plain = (resolve(preset, {}, resources(capabilities=capabilities)) for capabilities in (ALL, frozenset()))
    assert [getattr(full, name) for name in SIZES] == [getattr(plain, name) for name in SIZES]
    assert not plain.required_capabilities() and plain.learning_rate <= 0.005
    assert check_settings(asdict(full)) == asdict(full)


def test_only_the_users_own_choices_are_demands():
    assert required_capabilities({"dropout": 0.2}) == set()
    assert required_capabilities({"optimizer": "muon", "precision": "bf16"}) == {"muon", "bf16"}


def test_the_default_follows_the_corpus_the_budget_and_the_hardware():
    def fitted(**given):
        return resolve(None, {}, resources(**given))

    brief, longer, long = (fitted(seconds=seconds) for seconds in (60, 600, 3600))
    assert brief.decoder_layers < long.decoder_layers and brief.dropout < longer.dropout < long.dropout
    assert fitted(size=4e4).vocab_size < long.vocab_size
    assert [fitted(size=1e9, seconds=600).width, fitted(size=1e9).width] == [128, 256]
    assert [fitted(hardware=GPU).width, fitted(size=1e9, hardware=GPU).width] == [128, 512]
    steps = [resources(size).default_steps(brief) for size in (1e3, 4e6, 1e11)]
    assert steps[0] == 500 < steps[1] < steps[2] == 20_000
