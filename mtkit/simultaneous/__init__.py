"""Translation that starts before the sentence has ended, with any neural model."""
