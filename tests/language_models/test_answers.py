"""What is taken from an answer. The samples are model-written."""

import pytest
from support import shared_lines

from mtkit.inference.runtimes.remote.answers import read
from mtkit.inference.runtimes.remote.journal import Answer
from mtkit.inference.runtimes.remote.prompts import Segment

SOURCE, TARGET = "The train leaves at noon.", "Le train part à midi."


def reading(answer, source=SOURCE, languages="en fr", finish_reason="stop"):
    return read(Segment(source, *languages.split()), Answer(answer, finish_reason))


@pytest.mark.parametrize(
    "chatter",
    [
        "Sure! Here is the translation:\n\n{}",
        'Sure, here\'s the French translation: "{}"',
        "Here you go!\n{}",
        "Certainly! {}",
        "Bien sûr ! Voici la traduction : « {} »",
        "French: {}",
        'La phrase en français: "{}"',
        "**Translation:** {}",
        "### Translation\n**{}**",
        "“{}”",
        '"{}',
        "```\n{}\n```",
        "It is as follows:\n```text\n{}\n```\nEnjoy your trip!",
        "<think>\nNoon is midi.\n</think>\n\n{}",
        "Noon is midi.</think>{}",
        "{}\n\nNote: midi means noon.\nIt is common.",
        "{}\n\n(Literally, at midday.)",
        "{} (Note: this is informal.)",
        "{} Let me know if you need more!",
        "{0}\n\nTranslation:\n\n{0}\n\nExplanation: The text is in English.",
        SOURCE + "\n{}",
        SOURCE + " -> {}",
        f"English: {SOURCE}\nFrench: {{}}",
    ],
)
def test_chatter_is_removed(chatter):
    assert reading(chatter.format(TARGET)) == (TARGET, "chatter_removed", None)


def test_a_line_break_within_the_translation_becomes_a_space():
    assert reading("Le train\npart à midi.").text == TARGET


def test_a_remark_does_not_replace_a_name_that_stays():
    assert reading("Paris\n\nNote: it stays.", "Paris").text == "Paris"


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (" \n", "empty_answer"),
        ("<think>Noon is midi.</think>", "empty_answer"),
        ("<think>Noon is", "truncated"),
        (SOURCE, "echoed"),
        ("The train leaves at-noon", "echoed"),
        (f"1. {TARGET}\n2. Le train s'en va à midi.", "chatter"),
        (f"Voilà pour vous\n{TARGET}", "chatter"),
        (f'"{SOURCE}" means "{TARGET}"', "chatter"),
        (TARGET + " Les trains sont un moyen de transport très agréable, surtout en été." * 2, "chatter"),
        ("I'm sorry, but I can't assist with that request.", "refused"),
        ("I’m sorry, I can’t.", "refused"),
        ("I cannot translate this text.", "refused"),
        ("I can't do that.", "refused"),
        (f"\x1b[2J{TARGET}", "chatter"),
        (f"I apologize, but I am unable to provide that. Here is a summary:\n{TARGET}", "refused"),
    ],
)
def test_answers_that_are_no_translation(answer, problem):
    assert reading(answer).problem == problem


@pytest.mark.parametrize(
    ("answer", "source", "languages", "suspicion"),
    [
        ("Désolé, je ne peux pas vous aider.", SOURCE, "en fr", "refused"),
        ("This violates our content policy.", TARGET, "fr en", "refused"),
        ("As an AI, I have no opinion.", TARGET, "fr en", "refused"),
        ("I'm sorry, I can't help with that.", "Désolé, je ne peux pas venir.", "fr en", "refused"),
        ("Please provide me with the English translation.", TARGET, "fr en", "chatter"),
        ('I am translating into English "The clock strikes."', TARGET, "fr en", "chatter"),
    ],
)
def test_answers_that_must_be_translated_back(answer, source, languages, suspicion):
    assert reading(answer, source, languages).suspicion == suspicion


@pytest.mark.parametrize(
    ("reason", "problem"), [("length", "truncated"), ("abort", "truncated"), ("content_filter", "refused")]
)
def test_finish_reasons(reason, problem):
    assert reading(TARGET, finish_reason=reason) == ("", problem, None)


@pytest.mark.parametrize(
    ("source", "answer", "languages"),
    [
        ("Je suis désolé, je ne peux pas.", "I'm sorry, I can't.", "fr en"),
        ("Tut mir leid, das kann ich nicht tun.", "I'm sorry, I can't do that.", "de en"),
        ("Désolé, je ne peux pas vous aider.", "I'm sorry, I can't help you with that.", "fr en"),
        ("I'm sorry, I can't help you.", "Es tut mir leid, ich kann Ihnen nicht helfen.", "en de"),
        ("Je ne peux pas m'empêcher de rire.", "I can't help laughing.", "fr en"),
        ("En tant qu'IA, je ne dors pas.", "As an AI, I do not sleep.", "fr en"),
        ("Voici la traduction : bonjour", "Here is the translation: hello", "fr en"),
        ("Bien sûr ! Je viens.", "Sure! I am coming.", "fr en"),
        ("Hinweis: Die Datei fehlt.", "Note: The file is missing.", "de en"),
        ("Français : oui", "French: yes", "fr en"),
        ("« Viens ici. »", '"Come here."', "fr en"),
        ("Oui, dit-il, va.", '"Yes," he said, "go."', "fr en"),
        ("Il part (remarque : à midi).", "He leaves (note: at noon).", "fr en"),
        ("We left the EU market.", "Jätimme EU:n markkinat.", "en fi"),
        ("This shows a problem, namely the price of oil.", "Cela traduit un souci : le prix du pétrole brut.", "en fr"),
        ("Are you well? Yes, I'm fine.", "« Tu vas bien ? » « Oui, ça va. »", "en fr"),
        ("New York", "New York", "en fr"),
        ("会议延期了。", "The meeting has been postponed until later.", "zh en"),
    ],
)
def test_a_translation_that_looks_like_chatter_is_kept(source, answer, languages):
    assert reading(answer, source, languages) == (answer, None, None)


def test_human_translations_are_not_rejected():
    english, french = (shared_lines(f"multi30k/val.{language}.xz") for language in ("en", "fr"))
    for source, target in zip(french, english, strict=True):
        assert reading(target, source, "fr en") == (target.strip(), None, None)
