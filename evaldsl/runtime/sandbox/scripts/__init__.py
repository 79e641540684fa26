"""Programs that run inside the sandbox. They use only the standard library, and import little, to start quickly."""
