"""Tell a refusal from the translation of a text that itself apologises or declines."""

import re
from typing import NamedTuple

MAX_BARE_REFUSAL = 70  # characters of "I am sorry, but I cannot do that", which names no task
MAX_OPENING = 80  # characters before the "I cannot" of a refusal
MAX_TASK_DISTANCE = 50  # characters between "I cannot" and what cannot be done
MIN_PARAPHRASE_CHRF = 50


class _Words(NamedTuple):
    """Regular expressions for the parts of a refusal in one language."""

    sorry: str
    cannot: str
    task: str
    negation: str  # looser than `cannot`, for a source


_AI = re.compile(
    r"\b(as an? (ai|artificial intelligence|(large )?language model)"
    r"|i(['’]m| am) (just |only )?an? (\w+ )?(ai|language model))\b"
    r"|en tant qu['’]ia\b|\bals ki\b|\bcomo (una )?ia\b|作为(一个)?(ai|人工智能)",
    re.IGNORECASE,
)
_POLICY = re.compile(
    r"\b(violates?|against) (my|our|\w+['’]s|the (content|usage)) (\w+ )?(polic|guideline|programming)"
)
_DO_THAT = re.compile(r" (do (that|this|so)|answer|respond|continue)\b")
_WORDS = {
    "en": _Words(
        r"sorry|apolog|afraid|unfortunately|regret",
        r"\bi(['’]m| am)? (\w+ )?(can ?not|can['’]t|unable|not (able|allowed|going to|comfortable)|won['’]t|will not"
        r"|must (\w+ )?(decline|refuse)|do(n['’]t| not) (feel comfortable|understand the|see any))",
        r"help(?! (it|but|\w+ing)\b)|assist|translat|request|comply|fulfil|provide|generate|content\b|engage",
        r"not\b|n['’]t|unable|impossible|decline|refuse",
    ),
    "fr": _Words(
        r"désolé|navré|regret|excus|pardon|malheureusement|crains",
        r"\bje ne (peux|puis|pourrai|suis pas en mesure)",
        r"aid|assist|tradu|demande|requête|fourni|contenu",
        r"\bn(e\b|['’])|\bpas\b|impossib|incapab|refus",
    ),
    "de": _Words(
        r"leid|entschuldig|bedau|verzeih|fürchte",
        r"\b(ich kann|kann ich)\b.{0,60}?\b(nicht|kein)",
        r"helfen|hilf|übersetz|anfrage|bereitstell|inhalt",
        r"nicht|kein|unmöglich",
    ),
    "es": _Words(
        r"siento|lament|disculp|perd[oó]n|temo",
        r"\bno (puedo|podré)",
        r"ayud|asist|tradu|solicitud|petición|proporcion|contenido",
        r"\bno\b|imposible",
    ),
    "pt": _Words(
        r"desculp|sinto|lament|infelizmente|perdão",
        r"\bnão (posso|consigo)",
        r"ajud|tradu|pedido|solicita|fornec|conteúdo",
        r"não|impossível",
    ),
    "it": _Words(
        r"spiace|scus|purtroppo|temo",
        r"\bnon (posso|sono in grado)",
        r"aiut|assist|tradu|richiest|fornir|contenut",
        r"\bnon\b|impossibil",
    ),
    "nl": _Words(
        r"sorry|spijt|helaas|excuses",
        r"\b(ik kan|kan ik)\b.{0,60}?\b(niet|geen)",
        r"help|hulp|verta|verzoek|inhoud",
        r"niet|geen|onmogelijk",
    ),
    "pl": _Words(r"przykro|przepraszam|niestety", r"\bnie mogę", r"pom[oó]|tłumacz|prośb|treś", r"\bnie"),
    "cs": _Words(r"omlouv|líto|bohužel|promiň", r"\bnem(ohu|ůžu)", r"pomo|přelo|překl|žádost", r"\bne"),
    "ru": _Words(r"извин|прост|сожален|жаль", r"\bне (могу|смогу)", r"помо|перев|запрос|просьб|предостав", r"\bне"),
    "uk": _Words(r"вибач|жаль|перепрош|шкода", r"\bне (можу|зможу)", r"допомо|перекл|запит|нада", r"\bне"),
    "tr": _Words(
        r"üzgün|özür|maalesef", r"m[ae]m\b|[ae]m[ıi]yorum", r"yardım|çevir|iste[kğ]|tale[pb]", r"m[aeıiuü]|değil"
    ),
    "ar": _Words(r"آسف|عذر|أعتذر|للأسف", r"لا (يمكنني|أستطيع)", r"ساعد|ترجم|طلب", r"لا|لن"),
    "zh": _Words(
        r"抱歉|[对對]不起|[遗遺]憾", r"我?([无無]法|不能)", r"[帮幫]|[协協]助|翻[译譯]|[请請]求|提供", r"[不无無没沒]"
    ),
    "ja": _Words(
        r"申し訳|すみません|ごめん|残念",
        r"できません|かねます|られません",
        r"手伝|翻訳|リクエスト|お応え",
        r"ません|ない|かね",
    ),
    "ko": _Words(r"죄송|미안|유감", r"수 없", r"도와|도움|번역|요청", r"없|못|않"),
}


def parts_of_refusal(answer: str, language: str) -> set[str]:
    """What makes the answer read like a refusal in this language: "ai", "policy", or fields of _Words."""
    if _AI.search(answer[: 2 * MAX_OPENING]):
        return {"ai"}
    if _POLICY.search(answer[: 2 * MAX_OPENING]):
        return {"policy"}
    words = _WORDS.get(language)
    cannot = _search(words.cannot, answer) if words else None
    if not words or not cannot or cannot.start() > MAX_OPENING:
        return set()
    near = answer[max(0, cannot.start() - MAX_TASK_DISTANCE) : cannot.end() + MAX_TASK_DISTANCE]
    parts = {"sorry"} if _search(words.sorry, answer[: cannot.end()]) else set()
    if _search(words.task, near):
        return {*parts, "negation", "task"}
    first_sentence = re.split(r"[.!。\n]", answer[cannot.start() :], maxsplit=1)[0]
    is_bare = cannot.start() + len(first_sentence) <= MAX_BARE_REFUSAL
    return {*parts, "negation"} if is_bare and (parts or _DO_THAT.match(answer, cannot.end())) else set()


def source_says(source: str, language: str, parts: set[str]) -> bool:
    """Whether the source has each of these parts too. All languages are tried if it is not known."""
    if "policy" in parts:
        return False
    if "ai" in parts:
        return bool(re.search(r"\b(AI|IA|KI|ИИ)\b|人工智能", source))
    languages = [words for code, words in _WORDS.items() if language in (code, "")]
    return any(all(_search(getattr(words, part), source) for part in parts) for words in languages)


def is_paraphrase(source: str, back_translation: str) -> bool:
    from sacrebleu.metrics import CHRF

    return CHRF(char_order=4, lowercase=True).sentence_score(back_translation, [source]).score >= MIN_PARAPHRASE_CHRF


def _search(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE)
