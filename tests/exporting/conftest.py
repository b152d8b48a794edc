import json
import shutil

import pytest
from support import ROOT, write

from mtkit.models.artifacts import neural_artifacts
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Manifest
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor, language_tag
from mtkit.text.typography import Typography

PAIRS = [
    ("The doctor's dog runs to Paris.", "Le chien du médecin court à Paris."),
    ('She said: "the café is open".', "Elle a dit\xa0: «\xa0le café est ouvert\xa0»."),
    ("Is the dog in Paris?", "Le chien est-il à Paris\xa0?"),
    ("Dr. Li pays 1,000 euros for the café.", "Le Dr Li paie 1\xa0000 euros pour le café."),
]
SIZES = {"encoder_layers": 2, "decoder_layers": 1, "width": 16, "feed_forward": 24, "heads": 2, "max_length": 60}


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Copies of the trained models in tests/format-1."""
    folder = tmp_path_factory.mktemp("stored") / "models"
    return shutil.copytree(ROOT / "tests/format-1", folder, ignore=shutil.ignore_patterns("unfinished*", "work"))


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """Make a model folder with random weights. Its output is nonsense, but it depends on every weight and token."""
    torch = pytest.importorskip("torch")
    from mtkit.models.networks.export import export
    from mtkit.models.networks.transformer import Transformer

    made = {}

    def make(targets=("fr",), **changes):
        key = json.dumps([targets, changes])
        if key in made:
            return made[key]
        settings = Settings(**SIZES | changes)
        directions = [("en", target) for target in targets]
        manifest = Manifest(trained_by="native", finished=True, languages=directions[0], config=settings)
        manifest.directions = directions if len(targets) > 1 else []
        manifest.artifacts = neural_artifacts(manifest)
        folder = ModelFolder(tmp_path_factory.mktemp("model"), manifest)
        text = write(tmp_path_factory.mktemp("text") / "pairs.tsv", "".join(f"{a}\t{b}\n" for a, b in PAIRS) * 3)
        Preprocessor.learn(
            dict.fromkeys(directions, Source(text)) if manifest.directions else Source(text),
            directions[0],
            folder.preprocessing,
            subwords=settings.subwords,
            vocab_size=40 if settings.subwords == "bpe" else 380,
            tokenize=settings.tokenize,
            truecase=settings.truecase,
            lowercase=settings.lowercase,
        ).save_steps(settings.domain_tags)
        Typography({"fr": {":": "\xa0", "«": "\xa0", "digits": "\u202f"}}).save(folder.preprocessing)
        vocabulary = Preprocessor.load(folder.preprocessing).vocabulary
        weights = Transformer(settings, len(vocabulary), 1, torch.float32).state_dict()
        weights = {name: weight + 0.2 * torch.randn_like(weight) for name, weight in weights.items()}
        for artifact in manifest.artifacts.values():
            tag = artifact.target and language_tag(artifact.target)
            export(weights, settings, vocabulary, folder.path / artifact.path, tag)
        folder.save()
        made[key] = folder.path
        return folder.path

    return make
