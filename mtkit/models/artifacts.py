"""The artifacts that mtkit's own backends write."""

from mtkit.models.manifest import Artifact, Manifest

CTRANSLATE2 = Artifact("ctranslate2", "ctranslate2")
# Quantising a large model takes seconds, so a pretrained one keeps int8 weights beside the exact ones.
CTRANSLATE2_INT8 = Artifact("ctranslate2", "ctranslate2-int8", precision="int8")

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
