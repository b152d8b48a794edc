"""The metrics log, and the learning curve drawn from it."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict

import msgspec

from mtkit.display import plots
from mtkit.errors import DataError
from mtkit.models.config import METRIC_NAMES
from mtkit.models.folder import ModelFolder
from mtkit.streams.files import errors_named, write_text
from mtkit.training.job import Progress

_MAX_POINTS = 400  # on a curve


class MetricsLog:
    def __init__(self, folder: ModelFolder) -> None:
        self._folder = folder
        folder.verify(folder.metrics)
        # After kill -9, the last line may lack its end.
        lines = folder.metrics.read_bytes().split(b"\n")[:-1] if folder.metrics.is_file() else []
        try:
            self.entries = [msgspec.json.decode(line, type=Progress) for line in lines]
        except (msgspec.DecodeError, RecursionError) as error:
            raise DataError(f"{folder.metrics} is damaged ({error}); delete it and run the command again") from None
        self._resumed = folder.metrics.exists()

    @property
    def seconds(self) -> float:
        """The time that earlier runs spent."""
        return self.entries[-1].seconds if self.entries else 0.0

    @property
    def scores(self) -> list[tuple[float, float]]:
        return [(entry.step, entry.dev_score) for entry in self.entries if entry.dev_score is not None]

    @property
    def general_scores(self) -> list[tuple[float, float]]:
        return [(entry.step, entry.general_score) for entry in self.entries if entry.general_score is not None]

    def add(self, progress: Progress) -> None:
        if self._resumed:  # steps after the checkpoint are being taken again
            self.entries = [entry for entry in self.entries if entry.step < progress.step]
            write_text(self._folder.metrics, _lines(self.entries))
            self._resumed = False
        self.entries.append(progress)
        with errors_named(self._folder.metrics), self._folder.metrics.open("a", encoding="utf-8") as log:
            log.write(_lines([progress]))
        if progress.dev_score is not None:
            self.plot()

    def plot(self) -> None:
        losses = [(float(entry.step), entry.loss) for entry in self.entries if entry.loss is not None]
        metric = metric_name(self._folder)
        curves = {"Training loss": losses[:: len(losses) // _MAX_POINTS + 1], f"Dev {metric}": self.scores}
        width = height = 0
        panels = []
        for title, points in curves.items():
            svg = plots.lines(title, {title: points}, "step")
            panels.append(f'<g transform="translate({width})">{svg}</g>')
            panel_width, height = map(int, re.findall(r'viewBox="0 0 (\d+) (\d+)"', svg)[0])
            width += panel_width
        frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">'
        write_text(self._folder.curve, f"{frame}{''.join(panels)}</svg>\n")


def metric_name(folder: ModelFolder) -> str:
    return METRIC_NAMES[folder.manifest.config.metric]


def _lines(entries: Iterable[Progress]) -> str:
    """An entry without a token count is written without that key, as in the logs of format 1."""
    rows = ({key: value for key, value in asdict(entry).items() if key != "tokens" or value} for entry in entries)
    return "".join(json.dumps(row) + "\n" for row in rows)
