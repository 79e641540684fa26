"""Whether a target's results hold a finished answer."""

from collections.abc import Mapping

from evaldsl.compiler.spec import Target
from evaldsl.core.values import Missing, Value, is_blank_text, preview
from evaldsl.functions.conversations import final_answer


def why_unanswered(target: Target, results: Mapping[str, Value], row: Mapping[str, Value]) -> str | None:
    """Why a row has no finished answer, although the target did not fail on it."""
    output, ended = results["output"], results.get("ended")
    if isinstance(output, Missing):
        return f"there is no answer: {output.reason}"
    if ended == "max_steps":
        return "there is no answer: the agent ran out of steps"
    if target.kind.is_recorded and row.get("trace_id") and row.get("error"):
        return f"there is no answer: the request failed with {preview(row['error'])}"
    # A call of a tool that is only offered is the answer that was asked for.
    if not is_blank_text(output) or ended == "tool_call":
        return None
    transcript = results.get("transcript")
    if target.kind.is_recorded and isinstance(transcript, list) and final_answer(transcript) is None:
        return "there is no answer: the conversation ends without one"
    return "there is no answer: the output is empty"
