"""A small retrieval application: it finds the paragraphs that best match a question, and a model answers from them."""

import math
import re
from collections import Counter
from pathlib import Path

import litellm

DOCUMENTS = sorted(Path(__file__).with_name("documents").glob("*.md"))
PARAGRAPHS = [part.strip() for path in DOCUMENTS for part in path.read_text(encoding="utf-8").split("\n\n")]


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.lower())}


SPREAD = Counter(word for paragraph in PARAGRAPHS for word in words(paragraph))


def retrieve(question: str, count: int = 2) -> list[str]:
    """The paragraphs that share the rarest words with the question."""

    def overlap(paragraph: str) -> float:
        return math.fsum(math.log(len(PARAGRAPHS) / SPREAD[word]) for word in words(question) & words(paragraph))

    return sorted(PARAGRAPHS, key=overlap, reverse=True)[:count]


async def answer(question: str, model: str) -> dict[str, str]:
    context = "\n\n".join(retrieve(question))
    prompt = (
        f"Answer from the context alone. If it does not say, say so.\n\nContext:\n{context}\n\nQuestion: {question}"
    )
    response = await litellm.acompletion(model, [{"role": "user", "content": prompt}], max_tokens=200)
    return {"question": question, "context": context, "answer": response.choices[0].message.content}
