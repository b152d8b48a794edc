"""The files that translators and data sets come in, to and from records."""
