"""The built-in backends. They register under `evaldsl.backends`, as any other package's would."""
