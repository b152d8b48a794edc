"""Load a pair model, or a scorer that runs in an environment of its own."""

from pathlib import Path

from mtkit.errors import UsageError
from mtkit.filters.pairs.ranking import CorpusScorer
from mtkit.filters.pairs.steps import Scorer
from mtkit.text.languages import language_code


def load_scorer(model: str, *, hardrules: bool = True, langid: Path | None = None) -> Scorer | CorpusScorer:
    """A pair model's file; a Bicleaner pack or its YAML file; or `hardrules:fr-en`.

    A COMET model is `comet:NAME`, a checkpoint or its folder. `recipes.pair_scoring` opens the other neural models.
    """
    path = Path(model)
    scheme, _, name = model.partition(":")
    packs = [path] if path.suffix == ".yaml" else []
    if path.is_dir():
        packs = sorted(path.glob("*.yaml"))
    if scheme == "comet" or path.suffix == ".ckpt" or (path / "hparams.yaml").is_file():
        if langid or not hardrules:
            raise UsageError("--langid and --no-hardrules are for Bicleaner; leave them out")
        from mtkit.filters.pairs.comet import CometScorer

        return CometScorer(name if scheme == "comet" else model)
    if scheme != "hardrules" and not path.exists():
        raise UsageError(f"{model} does not exist; name a model from `mtkit pair-train` first, then the corpus")
    if scheme == "hardrules" or packs:
        from mtkit.filters.pairs.bicleaner.scoring import Bicleaner, HardRules

        if len(packs) > 1:
            raise UsageError(f"{model} holds {len(packs)} packs; name the YAML file of one, such as {packs[0]}")
        if packs:
            return Bicleaner(packs[0], hardrules, langid)
        if len(name.split("-")) != 2 or not hardrules:
            raise UsageError("the hard rules take two languages, as in hardrules:fr-en, and no --no-hardrules")
        return HardRules(list(map(language_code, name.split("-"))), langid)
    if langid or not hardrules:
        raise UsageError("--langid and --no-hardrules are for Bicleaner; leave them out")
    if path.is_dir():
        raise UsageError(f"{model} is not a translation model, sentence embeddings or a Bicleaner pack; check the name")
    from mtkit.filters.pairs.model import PairModel

    return PairModel.load(path)
