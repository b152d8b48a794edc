import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import print_message
from mtkit.errors import UsageError, require
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.remote_options import remote_options
from mtkit.server.limits import MEGABYTE, Limits
from mtkit.text.languages import normalized_tag

KEY_VARIABLE = "MTKIT_SERVE_KEY"
MAX_LISTED = 12  # directions at start-up


def serve(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL...", help="Model folders, hf:ORG/NAME, Transformers folders, or openai:NAME."),
    ],
    host: Annotated[str, Option(metavar="ADDRESS", help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="With 0, a free port is chosen.")] = 5000,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar=KEY_VARIABLE, help="The key that clients must send; the variable is safer."),
    ] = None,
    api_key_file: Annotated[Path | None, Option(metavar="FILE", help="A file with one API key on each line.")] = None,
    no_api_key: Annotated[bool, Option("--no-api-key", help="Let anyone who can reach --host use the server.")] = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name that clients use for this server; repeatable.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A site whose web pages may call this server; repeatable.")
    ] = None,
    from_: Annotated[
        str | None, Option("--from", metavar="LANG,...", help="Source languages, for a model with many or none.")
    ] = None,
    to: Annotated[
        str | None, Option("--to", metavar="LANG,...", help="Target languages, for a model with many or none.")
    ] = None,
    glossary: Annotated[
        list[str] | None, Option(metavar="FILE", help="Terms and their translations; one file for each direction.")
    ] = None,
    tm: Annotated[
        list[str] | None, Option("--tm", metavar="FILE", help="A translation memory; one file for each direction.")
    ] = None,
    glossary_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the glossaries that clients create here, across restarts.")
    ] = None,
    pattern: Annotated[
        list[str] | None,
        Option("--pattern", metavar="REGEX", help="Also keep what this regular expression matches; repeatable."),
    ] = None,
    max_body: Annotated[
        int, Option(metavar="MB", min=1, max=1024, help="Maximum size of a request with text.")
    ] = Limits.body_bytes // MEGABYTE,
    max_file: Annotated[
        int, Option(metavar="MB", min=1, max=1024, help="Maximum size of a request with a file or a glossary.")
    ] = Limits.file_bytes // MEGABYTE,
    max_requests: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="Maximum number of requests in progress.")
    ] = Limits.requests,
    keep_files: Annotated[
        float, Option(metavar="MINUTES", help="Delete a translated file that is not fetched in this time.")
    ] = Limits.file_seconds / 60,
    access_log: Annotated[bool, Option("--access-log", help="Log the route, status and time of each request.")] = False,
    beam: Annotated[
        int | None,
        Option(metavar="N", min=1, max=256, help="Beam size; 1 is greedy. By default 4, or a distilled model's own."),
    ] = None,
    shortlist: m.Shortlist = None,
    precision: m.Precision = RuntimeOptions.precision,
    device: m.Device = RuntimeOptions.device,
    runtime_name: m.RuntimeName = RuntimeOptions.runtime,
    base_url: o.BaseUrl = None,
    prompt: o.PromptFile = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Serve models over HTTP, with the APIs of LibreTranslate and DeepL and a page for trying them.

    Two languages that no model joins directly are joined through a third.

    \b
    Examples:
      mtkit serve fr-en en-de --glossary terms.csv
      MTKIT_SERVE_KEY=secret mtkit serve model --host 0.0.0.0
    """
    for module in ("starlette", "uvicorn", "python_multipart"):
        require(module, "serve")
    from mtkit.server import running
    from mtkit.server.app import create_app
    from mtkit.server.registry import Registry
    from mtkit.server.security import Access
    from mtkit.server.service import Service
    from mtkit.server.terminology import add_terminology

    def announce(lines: str | list[str]) -> None:
        print_message("serve", [] if quiet else lines)

    if not 0 < keep_files <= 525_600:
        raise UsageError(f"--keep-files takes minutes above 0 and up to a year, not {keep_files}")
    keys = _keys(api_key, api_key_file)
    if keys and no_api_key:
        raise UsageError(f"--no-api-key contradicts --api-key, --api-key-file or {KEY_VARIABLE}; drop one")
    hosts, origins = list(map(_host_name, allow_host or ())), list(map(_origin, allow_origin or ()))
    search = SearchOptions(shortlist=shortlist, patterns=pattern or ())
    remote = remote_options(models, base_url, prompt, concurrency, timeout, journal=False)  # no text is kept
    runtime = RuntimeOptions(device=device, precision=precision, threads=jobs, runtime=runtime_name, remote=remote)
    limits = Limits(
        body_bytes=max_body * MEGABYTE,
        file_bytes=max_file * MEGABYTE,
        requests=max_requests,
        file_seconds=60 * keep_files,
    )
    with running.bind(host, port) as listener:
        is_private = running.is_private(listener)
        if not (is_private or keys or no_api_key):
            raise UsageError(
                f"other machines can reach {host}, so it needs an API key; "
                f"set {KEY_VARIABLE} or give --api-key-file, or on a trusted network add --no-api-key"
            )
        running.listen(listener)
        access = Access(keys, hosts, any_host=not is_private and not hosts, origins=origins)
        registry = Registry(models, _tags(from_), _tags(to), runtime)
        notes = add_terminology(registry, glossary or (), tm or ())
        service = Service(registry, search, limits, beam=beam, glossary_folder=glossary_dir)
        service.load()
        directions = [f"{one.source} to {one.target}" for one in registry.directions()]
        more = f" and {len(directions) - MAX_LISTED:,} more" if len(directions) > MAX_LISTED else ""
        announce([f"translating {', '.join(directions[:MAX_LISTED])}{more}", *notes])
        log = (lambda line: print_message("serve", line)) if access_log else None
        running.run(create_app(service, access, log), service, listener, announce)


def _tags(codes: str | None) -> list[str]:
    return [normalized_tag(code.strip()) for code in (codes or "").split(",") if code.strip()]


def _keys(key: str | None, file: Path | None) -> list[str]:
    keys = [] if key is None else [key.strip()]
    if file:
        lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
        keys += [line for line in lines if line] or [""]
    if not all(re.fullmatch(r"[!-~]+", one) for one in keys):
        raise UsageError(
            "an API key is empty, or has a space or a character beyond ASCII; `openssl rand -hex 24` makes one"
        )
    return keys


def _host_name(name: str) -> str:
    if not (found := re.fullmatch(r"([\w.-]+)(?::\d+)?|\[?([0-9a-f:]+)\]?", name.lower())):
        raise UsageError(f"--allow-host takes a name such as mt.example.org, not {name!r}")
    return found[1] or found[2]


def _origin(url: str) -> str:
    if not re.fullmatch(r"[a-z][a-z+.-]*://[\w.:\[\]-]+/?", url.lower()):
        raise UsageError(f"--allow-origin takes a site without a path, such as https://cat.example.org, not {url!r}")
    return url.lower().removesuffix("/")
