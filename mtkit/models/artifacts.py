"""The artifacts that mtkit's own backends write."""

from mtkit.models.folder import WEIGHTS_FILE, ModelFolder
from mtkit.models.manifest import Artifact, Manifest, SubwordSpec

CTRANSLATE2 = Artifact("ctranslate2", "ctranslate2")
# Quantising a large model takes seconds, so a pretrained one keeps int8 weights beside the exact ones.
CTRANSLATE2_INT8 = Artifact("ctranslate2", "ctranslate2-int8", precision="int8")

TORCH = Artifact("torch", "weights")  # no manifest lists it; see `torch_artifact`

PRETRAINED = {"ctranslate2": CTRANSLATE2, "int8": CTRANSLATE2_INT8}
PHRASE_BASED = {"weights": Artifact("phrase", "weights")}


def neural_artifacts(manifest: Manifest) -> dict[str, Artifact]:
    """Those of a network that mtkit's settings describe, whichever backend trained it."""
    config = manifest.config
    if config.recurrent or config.simultaneous:  # CTranslate2 has no recurrent layers and no causal encoder
        return {"weights": Artifact("numpy", "weights")}
    if config.language_embeddings:  # the embedding of the target language is built into each export
        return {name: Artifact("ctranslate2", f"ctranslate2/{name}", target=name) for name in manifest.languages_of(1)}
    return {"ctranslate2": CTRANSLATE2}


def torch_artifact(folder: ModelFolder) -> Artifact | None:
    """The weights from which the listed artifacts were made, if they are those of one of mtkit's own networks.

    A toolkit's Transformer keeps its weights as a pickle, which is never read to translate.
    """
    manifest = folder.manifest
    if not isinstance(manifest.tokenizer, SubwordSpec) or not (folder.weights / WEIGHTS_FILE).is_file():
        return None
    return TORCH if set(manifest.artifacts.values()) == set(neural_artifacts(manifest).values()) else None
