"""The stages around the model, the same for every runtime. `pipeline` runs them in this order:

    normalise > split sentences > protect spans, fold case > generate > check, retry > restore > join
    normalising   segmenting       marking, casing, masking    retrying, checking       restoring   joining

`restoring` places tags with `alignment` and `placement`.
"""
