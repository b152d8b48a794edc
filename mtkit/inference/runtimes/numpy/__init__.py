"""The networks that CTranslate2 cannot run."""
