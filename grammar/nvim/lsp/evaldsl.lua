return { cmd = { "evaldsl", "lsp" }, filetypes = { "evaldsl" }, root_markers = { "evaldsl.toml", ".git" } }
