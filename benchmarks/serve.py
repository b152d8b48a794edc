"""`mtkit serve`: its speed, its behaviour under bad requests, and its page.

MTKIT_MODEL=folder python benchmarks/serve.py [throughput] [latency] [fairness] [libretranslate] [soak] [page]

The folder holds a model from English to French. `libretranslate` needs MTKIT_LIBRETRANSLATE, the path of that
program. `page` needs Playwright and Chromium. MTKIT_LINES and MTKIT_REQUESTS make the runs shorter.
"""

import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import MTKIT, ROOT, WORK, main, measure, show, unpacked
from serve_clients import HOST, Server, request, served, translation_request, with_clients

import mtkit

CLIENTS = 32
LINES = int(os.environ.get("MTKIT_LINES", 10_000))
REQUESTS = int(os.environ.get("MTKIT_REQUESTS", 100_000))
TINY_MODEL = ROOT / "tests/format-1/transformer"  # translates the words from one to six


def model():
    return Path(
        os.environ.get("MTKIT_MODEL") or sys.exit("set MTKIT_MODEL to a model from English to French")
    ).resolve()


def captions(count):
    """No line is repeated, so no cache can help."""
    return list(dict.fromkeys(unpacked("multi30k.en", "multi30k/train.en.xz").read_text().splitlines()))[-count:]


def under_load(server, lines):
    """The translations, the seconds and the server's processor seconds, with each line as a request of its own."""
    found = {}

    async def translate(client, line):
        status, body = await client.ask(translation_request(line))
        assert status == 200, body
        found[line] = json.loads(body)["translatedText"]

    with_clients(server, CLIENTS, [f"A dog runs {number} times." for number in range(2 * CLIENTS)], translate)
    started, cpu = time.perf_counter(), server.cpu_seconds()
    with_clients(server, CLIENTS, lines, translate)
    return [found[line] for line in lines], time.perf_counter() - started, server.cpu_seconds() - cpu


def throughput():
    lines = captions(LINES)
    (WORK / "served.en").write_text("\n".join(lines) + "\n")
    whole = measure(f"{MTKIT} translate {model()} served.en -q -o served.fr")
    start_up = measure(f"echo A dog. | {MTKIT} translate {model()} -q")
    with served(model()) as server:
        translations, seconds, cpu = under_load(server, lines)
    expected = (WORK / "served.fr").read_text().splitlines()
    show("32 clients, sentences a second", len(lines) / seconds)
    show("  % of the speed of `translate` on a file", 100 * whole.wall / seconds, at_least=70)
    show("  the same without the start-up of `translate`", 100 * (whole.wall - start_up.wall) / seconds)
    note = f"[{cpu:.1f} s against {whole.cpu:.1f} s, of which start-up is {start_up.cpu:.1f} s]"
    show("  % by processor time", 100 * whole.cpu / cpu, note=note)
    show("  % of lines the same as from `translate`", 100 * statistics.mean(map(str.__eq__, translations, expected)))


def latency():
    translator, extra, direct, direct_cpu = mtkit.load(model()), [], [], []
    translator.translate("A dog runs.")

    async def compare(client, line):
        started, cpu = time.perf_counter(), time.process_time()
        translator.translate(line)
        direct_cpu.append(time.process_time() - cpu)
        direct.append(time.perf_counter() - started)
        await client.ask(translation_request(line))
        extra.append(time.perf_counter() - started - 2 * direct[-1])

    with served(model()) as server:
        cpu = server.cpu_seconds()
        with_clients(server, 1, captions(min(LINES, 500)), compare)
        extra_cpu = (server.cpu_seconds() - cpu - sum(direct_cpu)) / len(direct)
    note = f"[the API call takes {1000 * statistics.median(direct):.1f} ms]"
    show("one client, median ms over the API call", 1000 * statistics.median(extra), at_most=5, note=note)
    show("  mean ms of processor time over it", 1000 * extra_cpu)


def fairness():
    """Single sentences, sent one after another while a file is translated."""
    upload = "\n".join(captions(LINES)).encode()
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n' + upload + b"\r\n--b--\r\n"
    waits = []

    async def send_file(client, _):
        data = request("/translate_file?source=en&target=fr", form, "multipart/form-data; boundary=b")
        assert (await client.ask(data))[0] == 200

    async def send_sentence(client, line):
        if not file.done():
            started = time.perf_counter()
            await client.ask(translation_request(line))
            waits.append(time.perf_counter() - started)

    with served(model()) as server, ThreadPoolExecutor() as threads:
        started = time.perf_counter()
        file = threads.submit(with_clients, server, 1, [None], send_file)
        with_clients(server, 1, captions(2 * LINES)[:LINES], send_sentence)
        file.result()
    note = f"[the longest took {1000 * max(waits):.0f} ms, and the file {time.perf_counter() - started:.1f} s]"
    show("a sentence beside a long file, median ms", 1000 * statistics.median(waits), note=note)


@contextmanager
def libretranslate_server():
    """With our model as an Argos package, and a decoder on each core, which suits many clients."""
    program = os.environ.get("MTKIT_LIBRETRANSLATE") or sys.exit("set MTKIT_LIBRETRANSLATE to the program's path")
    home = WORK / "libretranslate"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    measure(f"{MTKIT} export {model()} --format argos -o {home}/model.argosmodel -q")
    with zipfile.ZipFile(home / "model.argosmodel") as package:
        package.extractall(home / "packages")
    # With fewer than two packages it downloads all of its own, so a copy is given another target language.
    copy = shutil.copytree(next((home / "packages").iterdir()), home / "packages/unused")
    metadata = json.loads((copy / "metadata.json").read_text()) | {"to_code": "de", "to_name": "German"}
    (copy / "metadata.json").write_text(json.dumps(metadata))
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    environment = {"HOME": str(home), "ARGOS_PACKAGES_DIR": str(home / "packages"), "PATH": os.environ["PATH"]}
    environment |= {"ARGOS_INTER_THREADS": str(len(os.sched_getaffinity(0))), "ARGOS_INTRA_THREADS": "1"}
    command = [program, "--host", HOST, "--port", str(port)]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((HOST, port)) == 0:
                        break
                time.sleep(0.2)
            yield Server(process, port)
        finally:
            process.terminate()


def libretranslate():
    lines = captions(min(LINES, 2000))
    with libretranslate_server() as server:
        theirs, their_seconds, their_cpu = under_load(server, lines)
    with served(model()) as server:
        ours, seconds, cpu = under_load(server, lines)
    note = f"[{len(lines) / seconds:.0f} against {len(lines) / their_seconds:.0f} sentences a second]"
    show("32 clients, times the speed of LibreTranslate", their_seconds / seconds, at_least=2, note=note)
    show("  by processor time", their_cpu / cpu, note=f"[{cpu:.1f} s against {their_cpu:.1f} s]")
    show("  % of lines the same from both", 100 * statistics.mean(map(str.__eq__, ours, theirs)))


def bad_request(generator):
    """The bytes, and the status that they must get; with none, the client leaves without its answer."""
    good, noise = translation_request("one two"), generator.randbytes(40)
    return generator.choice(
        [
            (request("/translate", noise), 400),
            (request("/translate", good.partition(b"\r\n\r\n")[2][: generator.randrange(1, 40)]), 400),
            (request("/translate", {"q": {"a": 1}, "source": 2, "target": None}), 400),
            (request("/translate", b'{"q": "\\ud800", "source": "en", "target": "fr"}'), 400),
            (request("/translate", b'{"q": ' + b"[" * 5000), 400),
            (request("/v2/translate", b"text=%ff&target_lang=FR", "application/x-www-form-urlencoded"), 400),
            (request("/v2/document", noise, "multipart/form-data; boundary=b"), 400),
            (request("/v2/translate", {"text": ["one"], "target_lang": "FR", "glossary_id": noise.hex()}), 404),
            (translation_request("one", target=f"fr-{noise.hex()[:8]}"), 400),
            (b"\0" + noise + b"\r\n\r\n", 400),
            (translation_request([""] * 10_001), 413),
            (request("/translate", b"{", length=50_000_000), 413),
            (good[: generator.randrange(1, len(good))], None),
            (good, None),
        ]
    )


def soak():
    """Each text has a number of its own, which a translation keeps, so an answer to the wrong client shows."""
    generator, counts, memory = random.Random(1), Counter(), []

    async def send(client, number):
        if number % (REQUESTS // 10) == 0:
            memory.append(server.megabytes())
        if generator.random() < 0.1:
            data, expected = bad_request(generator)
            status = (await client.ask(data))[0] if expected else await client.send(data)
            client.close()
            counts["bad"] += 1
            counts["unexpected"] += status != expected
        else:
            text = f"{number % 900 + 100}) {' '.join(generator.choices(['one', 'two', 'five', 'six'], k=2))}\n#{number}"
            deepl = request("/v2/translate", {"text": [text], "source_lang": "EN", "target_lang": "FR"})
            status, body = await client.ask(deepl if number % 2 else translation_request(text))
            counts["unexpected"] += status != 200
            counts["misdelivered"] += f'"{text[:5]}'.encode() not in body or f'#{number}"'.encode() not in body
        counts["5xx"] += (status or 0) >= 500

    with served(TINY_MODEL, "--beam", 1, "-j", 1) as server:
        with_clients(server, CLIENTS, range(REQUESTS), send)
        memory.append(server.megabytes())
        cpu = server.cpu_seconds()
    note = f"[{counts['bad']:,} were bad; {cpu:.0f} s of processor time]"
    show(f"{REQUESTS:,} requests, answers with a 5xx status", counts["5xx"], at_most=0, note=note)
    show("  with any other unexpected status", counts["unexpected"], at_most=0)
    show("  answers to the wrong client", counts["misdelivered"], at_most=0)
    note = f"[{' '.join(f'{megabytes:.0f}' for megabytes in memory)} MB]"
    show("  growth of memory after the first tenth, MB", memory[-1] - memory[1], at_most=5, note=note)


def page():
    """Use both pages in Chromium. The screenshots are written to the work folder."""
    from playwright.sync_api import expect, sync_playwright

    hostile = '</textarea><img src=x onerror="document.title=1"><script>document.title=1</script> A dog runs.'
    translator, requested, complaints = mtkit.load(model()), [], []
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with served(model(), "--api-key", "key") as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab = browser.new_page(viewport={"width": 1100, "height": 700})
        tab.on("request", lambda sent: requested.append(sent.url))
        tab.on("pageerror", lambda error: complaints.append(error))
        tab.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        tab.goto(server.url)
        tab.fill("#text", "A dog runs.")
        expect(tab.locator("#text-status")).to_contain_text("needs an API key")
        tab.fill("#key", "key")
        for text in (hostile, f"A man is cooking.\n\n{hostile}"):
            tab.fill("#text", text)
            expect(tab.locator("#translation")).to_have_value("\n".join(translator.translate(text.split("\n"))))
        name = "<img src=x onerror=alert(1)>"
        tab.set_input_files("#file", {"name": f"{name}.srt", "mimeType": "text/plain", "buffer": b"not subtitles"})
        tab.click("#translate-file")
        expect(tab.locator("#file-status")).to_contain_text(name)
        tab.set_input_files("#file", {"name": f"{name}.html", "mimeType": "text/html", "buffer": hostile.encode()})
        tab.click("#translate-file")
        with tab.expect_download() as download:
            tab.click("#download")
        assert translator.translate("A dog runs.") in download.value.path().read_text()
        ran = tab.locator("body img, body script").count() + (tab.title() != "Translate")
        tab.screenshot(path=WORK / "serve-page.png")
        tab.click("text=API reference")
        tab.click("text=POST /translate >> nth=0")
        tab.screenshot(path=WORK / "serve-docs.png")
        browser.close()
    outside = [url for url in requested if not url.removeprefix("blob:").startswith(server.url)]
    show("the page: hostile text that became markup", ran, at_most=0)
    show("  requests to other hosts", len(outside), at_most=0)
    show(
        "  script errors and violations of its policy", len(complaints), at_most=0, note=" ".join(map(str, complaints))
    )


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    main(throughput, latency, fairness, libretranslate, soak, page)
