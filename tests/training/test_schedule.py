import time

import pytest

from mtkit.errors import DataError
from mtkit.models.config import Settings
from mtkit.training.job import Budget
from mtkit.training.schedule import Schedule, TrainerState


@pytest.mark.parametrize(
    ("schedule", "step", "rate"),
    [
        ("linear", 25, 0.25),
        ("linear", 101, 1.0),
        ("linear", 701, 0.5),
        ("inverse-sqrt", 400, 0.5),
        ("constant", 999, 1.0),
    ],
)
def test_schedules(schedule, step, rate):
    settings = Settings(schedule=schedule, learning_rate=1, warmup_steps=100)
    assert Schedule(settings, Budget(steps=1000), TrainerState(0, step - 1), 1).learning_rate() == pytest.approx(rate)


@pytest.mark.parametrize("content", ['{"began": 0, "step": "9"}', '{"began": 0, "scores": [null]}', "[]", '{"beg'])
def test_a_damaged_trainer_state_is_named(tmp_path, content):
    (tmp_path / "record.json").write_text(content)
    with pytest.raises(DataError, match=r"record\.json is damaged"):
        TrainerState.load(tmp_path / "record.json")


def test_a_time_budget_ends_early_enough_to_validate_and_export():
    def schedule(spent):
        budget = Budget(seconds=600, started=time.monotonic() - spent)
        return Schedule(Settings(warmup_steps=0), budget, TrainerState(20, 1000), 1, {"score": 30, "export": 5})

    assert not schedule(500).should_stop() and schedule(500).learning_rate() < schedule(300).learning_rate()
    assert schedule(550).should_stop() and schedule(550).scoring_fits()
