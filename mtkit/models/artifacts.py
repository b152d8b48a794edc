"""The artifacts that mtkit's own backends write."""

from mtkit.cache import library_path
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
    manifest, file = folder.manifest, folder.weights / WEIGHTS_FILE
    if not isinstance(manifest.tokenizer, SubwordSpec) or not file.is_file():
        return None
    if any(artifact.runtime not in ("ctranslate2", "numpy") for artifact in manifest.artifacts.values()):
        return None
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(library_path(file), "numpy") as weights:
            names = weights.keys()
    except (OSError, SafetensorError):
        return TORCH  # the runtime will report the damage
    return TORCH if "embeddings" in names else None  # a plug-in backend has its own names
