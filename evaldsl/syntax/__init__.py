"""From text to a syntax tree, with the mistakes found on the way. No file is read here."""
