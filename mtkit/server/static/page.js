// Text from the user or the server goes only into `value` and `textContent`, so it is never read as markup.
const byId = (id) => document.getElementById(id);
const [source, target, text, translation, file, download] =
  ["source", "target", "text", "translation", "file", "download"].map(byId);

let languages = [];
let typingDelay = 500;
let timer;
let pending = new AbortController();

function show(id, message, failed = false) {
  byId(id).textContent = message;
  byId(id).classList.toggle("failed", failed);
}

async function call(path, options = {}) {
  const key = byId("key").value.trim();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (!response.ok) {
    const failure = await response.json().catch(() => ({}));
    throw new Error(failure.error ?? `the server answered with status ${response.status}`);
  }
  return response;
}

function nameOf(code) {
  return languages.find((language) => language.code === code)?.name ?? code;
}

function fillTargets(preferred) {
  const sources = languages.filter((language) => ["auto", language.code].includes(source.value));
  const codes = new Set(sources.flatMap((language) => language.targets));
  target.replaceChildren(...[...codes].sort().map((code) => new Option(nameOf(code), code)));
  if (codes.has(preferred)) target.value = preferred;
}

async function translateText() {
  pending.abort(); // a late answer must not replace a newer one
  pending = new AbortController();
  if (!text.value.trim()) {
    translation.value = "";
    return show("text-status", "");
  }
  show("text-status", "Translating…");
  const format = byId("html").checked ? "html" : "text";
  try {
    const response = await call("translate", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ q: text.value, source: source.value, target: target.value, format }),
      signal: pending.signal,
    });
    const { translatedText, detectedLanguage } = await response.json();
    translation.value = translatedText;
    translation.lang = target.value;
    show("text-status", detectedLanguage ? `Read as ${nameOf(detectedLanguage.language)}.` : "");
  } catch (error) {
    if (error.name === "AbortError") return;
    translation.value = "";
    show("text-status", `Not translated: ${error.message}`, true);
  }
}

async function translateFile() {
  const body = new FormData();
  body.append("source", source.value);
  body.append("target", target.value);
  body.append("file", file.files[0]);
  byId("translate-file").disabled = download.hidden = true;
  show("file-status", "Translating…");
  try {
    const { translatedFileUrl, warnings = [] } = await (await call("translate_file", { method: "POST", body })).json();
    // A relative path also works behind a proxy. The server gives the file once, so the page keeps a copy.
    const path = translatedFileUrl.slice(translatedFileUrl.indexOf("download_file/"));
    const content = await (await call(path)).blob();
    URL.revokeObjectURL(download.href);
    download.href = URL.createObjectURL(content);
    download.download = decodeURIComponent(path.split("/").at(-1));
    download.textContent = `Save ${download.download}`;
    download.hidden = false;
    show("file-status", warnings.join("; "));
  } catch (error) {
    show("file-status", `Not translated: ${error.message}`, true);
  }
  byId("translate-file").disabled = !file.files.length;
}

function translateSoon() {
  clearTimeout(timer);
  timer = setTimeout(translateText, typingDelay);
}

async function start() {
  const settings = await (await call("frontend/settings")).json();
  languages = await (await call("languages")).json();
  typingDelay = settings.frontendTimeout;
  byId("key-field").hidden = !settings.keyRequired;
  file.accept = settings.supportedFilesFormat.join(",");
  const sources = languages.filter((language) => language.targets.length);
  source.replaceChildren(...sources.map((language) => new Option(language.name, language.code)));
  if (sources.length > 1) source.add(new Option("Detect the language", "auto", true, true), 0);
  fillTargets(settings.language.target.code);
}

source.addEventListener("change", () => fillTargets(target.value));
for (const control of [source, target, byId("html")]) control.addEventListener("change", translateText);
for (const control of [text, byId("key")]) control.addEventListener("input", translateSoon);
file.addEventListener("change", () => (byId("translate-file").disabled = !file.files.length));
byId("translate-file").addEventListener("click", translateFile);
start().catch((error) => show("text-status", `The server did not answer: ${error.message}`, true));
