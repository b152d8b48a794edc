"""`openai:NAME` against a real server: llama.cpp with SmolLM2-135M-Instruct.

The model is too small to translate well, so this measures the handling of its answers, and not their quality.
It needs `llama-server` on the PATH, and the `gguf` package to convert the model.
"""

import json
import lzma
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from harness import DATA, MTKIT, WORK, main, show

from mtkit.inference.runtimes.remote.answers import read
from mtkit.inference.runtimes.remote.journal import Answer
from mtkit.inference.runtimes.remote.prompts import Segment
from mtkit.text.spans import disagreements

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = WORK / "language-models"
LINES = 24
MESSAGES = ["Delete %s?", "", "Hello, {name}!", "Click <b>Save</b> now.", "12345", "Room 417 is free."]
TENSORS = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{name}_proj": f"attn_{name}" for name in "qkv"},
    **{f"mlp.{name}_proj": f"ffn_{name}" for name in ("gate", "up", "down")},
}


def converted_model():
    """The model as a GGUF file with 8-bit weights. The packages of llama.cpp do not include its converter."""
    path = FOLDER / "model.gguf"
    if path.exists():
        return path
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path.with_suffix(".part"), "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["attn_q"])
    writer.add_head_count_kv(heads["attn_k"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types([gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in vocabulary])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        for old, new in TENSORS.items():
            name = name.replace(old, new)
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring dimensions, and not halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_suffix(".part").rename(path)


@contextmanager
def llama_server():
    if not shutil.which("llama-server"):
        sys.exit("this needs llama-server on the PATH; install llama.cpp")
    FOLDER.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(FOLDER / "cache" / "journal", ignore_errors=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"llama-server --host 127.0.0.1 --port {port} --threads 1 --parallel 4 --ctx-size 4096 --model"
    with (FOLDER / "server.log").open("wb") as log:
        server = subprocess.Popen([*command.split(), converted_model()], stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with suppress(httpx2.TransportError):
                if httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def start(command, url, arguments):
    options = "--from en --to fr --concurrency 4 --timeout 900"  # one busy core is a slow server
    line = f"{MTKIT} {command} openai:smollm2 --base-url {url} {options} {arguments}"
    return subprocess.Popen(shlex.split(line), cwd=FOLDER, env=os.environ | {"MTKIT_CACHE": str(FOLDER / "cache")})


def finish(command, url, arguments):
    if start(command, url, f"{arguments} --report report.json").wait():
        sys.exit(f"{command} failed")
    return json.loads((FOLDER / "report.json").read_text())


def read_lines(name):
    return lzma.decompress((DATA / name).read_bytes()).decode("utf-8-sig").split("\n")[:-1]


def write_input(name, extra=()):
    captions = read_lines("multi30k/val.en.xz")
    lines = [*[line for line in captions if len(line) < 45][:LINES], *extra]
    (FOLDER / name).write_text("".join(f"{line}\n" for line in lines))
    return lines


def journalled():
    """The answers in the journal, by their keys."""
    files = (FOLDER / "cache" / "journal").glob("*.jsonl")
    return dict(json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1])


def translate():
    with llama_server() as url:
        lines = write_input("translate.en", MESSAGES)
        details = finish("translate", url, "translate.en -o translate.fr")["details"]
    outputs = (FOLDER / "translate.fr").read_text().split("\n")[:-1]
    pairs = list(zip(lines, outputs, strict=True))
    listed = {entry["line"] for entry in details["doubtful_lines"]}
    empty = {number for number, (line, output) in enumerate(pairs, 1) if line and not output}
    broken = [pair for pair in pairs if pair[1] and {"placeholder", "tag"} & set(disagreements(*pair))]
    show("translate: lines written", len(outputs), at_least=len(lines))
    show("  lines without a usable answer", len(empty))
    show("  of those, not listed in the report", len(empty - listed), at_most=0)
    show("  translations with other placeholders or tags", len(broken), at_most=0)
    for name, count in details["language_model"].items():
        show(f"  {name}", count)


def backtranslate():
    """Kill a run when it has some answers, and run it again."""
    arguments = "backtranslate.en -o pairs.tsv --rejects rejects.tsv"
    with llama_server() as url:
        lines = write_input("backtranslate.en")
        first = start("backtranslate", url, arguments)
        while first.poll() is None and len(journalled()) < LINES // 2:
            time.sleep(0.2)
        first.kill()
        first.wait()
        kept = len(journalled())
        report = finish("backtranslate", url, arguments)
    written = [row.split("\t")[1] for row in (FOLDER / "pairs.tsv").read_text().splitlines()]
    dropped = {int(row.split("\t")[0]) for row in (FOLDER / "rejects.tsv").read_text().splitlines()}
    expected = [line for number, line in enumerate(lines, 1) if number not in dropped]
    show("backtranslate: answers journalled before the kill", kept, at_least=1)
    show("  of those, asked for again", kept - report["details"]["language_model"]["resumed"], at_most=0)
    show("  pairs written", len(written), note=f"[dropped: {report['dropped']}]")
    show("  lines out of place", sum(one != other for one, other in zip(written, expected, strict=True)), at_most=0)
    show("  answers left in the journal", len(journalled()), at_most=0)


def human_translations():
    """How often the rules for chatter and refusals object to a translation that a person made."""
    english = read_lines("ntrex/test.en.xz")
    languages = {file.name.split(".")[1] for file in DATA.glob("ntrex/test.??.xz")} - {"en"}
    counts, total = Counter(), 0
    for language in sorted(languages):
        for pair in list(zip(english, read_lines(f"ntrex/test.{language}.xz"), strict=True))[-500:]:
            for (source, target), tags in [(pair, ("en", language)), (pair[::-1], (language, "en"))]:
                _, problem, suspicion = read(Segment(source.strip(), *tags), Answer(target, "stop"))
                counts["translated back" if suspicion else problem] += 1
                total += 1
    for name, count in counts.most_common():
        show(f"NTREX references: {name or 'accepted as they are'}, %", 100 * count / total, note=f"[{count:,}]")


if __name__ == "__main__":
    main(translate, backtranslate, human_translations)
