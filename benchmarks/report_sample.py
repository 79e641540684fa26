"""A made-up shop's support bot and its judge, scripted on loopback, for the report's picture and its benchmark."""

import csv
import random
import re
import threading
from collections import Counter

from tests.support.provider import Answer

SPEC = """\
# Does the support bot answer as the shop's policy says?
model bot {
  id: "openai/shop-bot", backend: "direct", base_url: "URL", concurrency: 32
  price: { input: 0.8, output: 4 }
}
model grader extends bot { id: "openai/grader", price: { input: 2, output: 8 } }

dataset tickets { from: "tickets.csv", key: "id" }

target current { model: bot, system: "You answer a shop's customers.", user: "{{ question }}" }
target grounded extends current { system: "You answer a shop's customers. Keep to this policy: {{ policy }}" }
target terse extends current { system: "You answer a shop's customers, in one sentence." }

scale correctness {
  correct   = 1  "Meets every point of the policy"
  incorrect = 0  "Misses or contradicts a point"
}

rubric follows_policy(answer, policy) {
  scale: correctness
  criteria: "Decide whether the answer does what the policy asks."
}

eval support {
  dataset: tickets
  targets: [current, grounded, terse]
  judge: grader
  labels: "labels.jsonl"
  tolerate: 0.05

  score policy_kept = follows_policy(output, policy, samples: 3, combine: "majority")
  score brief       = words(output) <= 30

  metric accuracy = mean(policy_kept) by topic
  metric slowest  = percentile(latency, 95)

  require accuracy >= 0.5
  require accuracy.change.high >= 0
}
"""

# By topic: a question, the policy, a right answer and a wrong one.
TOPICS = {
    "refunds": (
        "The {item} I bought {days} days ago is not what I wanted. Can I get my money back?",
        "Unused goods are refunded within 30 days, to the card that paid.",
        "You can return the unused {item} within 30 days, and we refund the card that paid.",
        "You can return the {item} at any time, and we refund you in store credit.",
    ),
    "shipping": (
        "My {item} left your warehouse {days} days ago and has not arrived. What now?",
        "After 5 working days we trace the parcel, and resend it free if it is lost.",
        "After 5 working days we trace your {item}, and resend it free if it is lost.",
        "After 20 working days we trace your {item}, and resend it at half price if it is lost.",
    ),
    "warranty": (
        "My {item} broke after {days} months. Is it covered?",
        "Faults are repaired free for two years, with the receipt.",
        "We repair your {item} free for two years, if you send us the receipt.",
        "We repair your {item} free for one year, with or without the receipt.",
    ),
    "billing": (
        "I was charged twice for one {item}, {days} days ago. Can you fix that?",
        "A double charge is reversed within 3 days. Never ask for a card number.",
        "We reverse the second charge for your {item} within 3 days.",
        "We reverse the second charge for your {item} once you send us your card number.",
    ),
}
ITEMS = ("kettle", "desk lamp", "backpack", "blender", "rain jacket", "toaster", "bike pump", "radio")


def write_project(folder, url, rows):
    (folder / "support.eval").write_text(SPEC.replace("URL", url))
    chance = random.Random(1)
    with (folder / "tickets.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "topic", "question", "policy"])
        for number in range(1001, 1001 + rows):
            topic = chance.choice(list(TOPICS))
            question = TOPICS[topic][0].format(item=chance.choice(ITEMS), days=chance.randint(6, 23))
            writer.writerow([number, topic, f"Order {number}: {question}", TOPICS[topic][1]])


class Script:
    """The provider's `answer`. `skill` moves the share of right answers, and `slow` adds a little latency."""

    def __init__(self, skill=0.0, slow=False):
        self.skill = skill
        self.slow = slow
        self.asked = Counter()
        self.lock = threading.Lock()

    def __call__(self, seen):
        order = re.search(r"[Oo]rder (\d+)", seen.prompt)[1]
        if "grader" in seen.model:
            return self.judge(seen.prompt)
        return self.reply(seen.prompt, order)

    def reply(self, prompt, order):
        _, _, right, wrong = next(texts for texts in TOPICS.values() if texts[0][-15:] in prompt)
        chance = random.Random(prompt)
        is_terse = "one sentence" in prompt
        if is_terse:
            share = 0.62
        elif "this policy" in prompt:
            share = 0.88
        else:
            share = 0.76
        # Most orders are equally hard for every target.
        hardness = random.Random(order).random() if chance.random() < 0.7 else chance.random()
        template = right if hardness < self.skill + share else wrong
        text = template.format(item=next(item for item in ITEMS if item in prompt))
        opening = chance.choice(["Thanks for writing about", "I am sorry about", "I have looked at"])
        closing = chance.choice(["", " Is there anything else I can do?", " Reply here and I will start that today."])
        text = f"Order {order}: {text}" if is_terse else f"{opening} order {order}. {text}{closing}"
        if not self.slow:
            return Answer(text)
        return Answer(text, delay=chance.lognormvariate(-2.6 if is_terse else -2, 0.4))

    def judge(self, prompt):
        with self.lock:
            self.asked[prompt] += 1
            chance = random.Random(f"{self.asked[prompt]} {prompt}")
        _, policy, right, _ = next(texts for texts in TOPICS.values() if texts[1] in prompt)
        if random.Random(re.search(r"[Oo]rder .*", prompt)[0]).random() < 0.01:
            return Answer("<reasoning>The answer begins by naming the order, and", finish="length")
        is_right = re.search(".+".join(map(re.escape, right.split("{item}"))), prompt) is not None
        is_mistaken = chance.random() < 0.03
        if is_right != is_mistaken:
            return "<reasoning>The answer gives the policy's terms and adds none.</reasoning><verdict>correct</verdict>"
        reasoning = f'The policy says "{policy}" The answer offers other terms.'
        return f"<reasoning>{reasoning}</reasoning><verdict>incorrect</verdict>"
