"""Named libraries: where `evaldsl.toml` says they come from, and the content that `evaldsl.lock` pins."""
