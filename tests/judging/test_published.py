from benchmarks.judge_llmbar import measure


def test_replaying_llmbar_gives_the_published_figures_of_gpt4(public_data):
    cells = measure(public_data, "gpt4")
    assert cells["natural"]["ours"] == (0.945, 91)
    assert cells["neighbor"]["ours"] == (0.75, 121)
    assert all(cell["replies"].keys() == {"the same"} for cell in cells.values())
