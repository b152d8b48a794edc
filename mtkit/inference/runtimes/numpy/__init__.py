"""The networks that CTranslate2 cannot run, in NumPy: recurrent models, and Transformers with a causal encoder."""
