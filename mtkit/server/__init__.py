"""The HTTP server, which speaks the APIs of LibreTranslate and DeepL. It needs the `serve` extra."""
