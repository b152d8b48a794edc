"""Load at start-up what a model would otherwise load in the middle of a request.

So a damaged model stops the start, no client waits for the loading, and memory does not grow in steps later.
"""

from dataclasses import replace
from typing import cast

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import AttentionRuntime, Feature
from mtkit.inference.translator import Translator
from mtkit.models.tokenizer import SOURCE, prompt_template
from mtkit.streams.parallel import cores

_SAMPLE = "A <b>test</b>. It has 2 sentences."
_MAX_OUTPUT_LENGTH = 8  # subwords; the translations are not used


def warm_up(model: Translator, options: SearchOptions) -> None:
    model.check(options)
    if model.is_remote:
        return
    options = replace(options, beam=1, max_length=_MAX_OUTPUT_LENGTH)
    _start_decoders(model, options)
    if Feature.ATTENTION in model.runtime.features:  # tags are placed by it, and it needs the weights loaded again
        tokenizer = model.decoder.tokenizer
        (pieces,) = tokenizer.pieces(["a"], SOURCE)
        cast(AttentionRuntime, model.runtime).attention([prompt_template(tokenizer).prompt(pieces)], [pieces])
    model.search([_SAMPLE], options)


def _start_decoders(model: Translator, options: SearchOptions) -> None:
    """Send one batch for each core, so that the runtime gives each core its own decoder, and keeps to that."""
    uses_shortlist = options.shortlist is not False and Feature.SHORTLIST in model.runtime.features
    texts = [f"a {number}" for number in range(model.options.threads or cores())]
    model.decoder.decode(texts, replace(options, batch_size=1, shortlist=uses_shortlist))
