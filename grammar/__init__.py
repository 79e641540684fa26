"""The grammars of the `.eval` language, for the parser and for editors."""
