vim.filetype.add({ extension = { eval = "evaldsl" } })
