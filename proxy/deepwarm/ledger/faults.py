"""Names a failed request's kind, and explains the refusals that the proxy may not mend."""

_KINDS = {
    400: "invalid_request",
    401: "unauthorized",
    402: "insufficient_balance",
    408: "timeout",
    413: "too_large",
    422: "invalid_request",
    429: "rate_limited",
    504: "timeout",
}
_TOO_LONG = ("maximum context length", "context_length_exceeded", "prompt is too long")
# Mending any of these would change what the caller asked for.
_EXPLANATIONS = {
    "does not support this tool_choice": "DeepSeek can't force a tool call while thinking: "
    "use tool_choice auto, or turn thinking off.",
    "must contain the word 'json'": "JSON mode needs the word json somewhere in the prompt.",
    "strict tool with non-strict": "Either every tool is strict, or none is.",
    "Tool names must be unique": "Two different tools have one name: rename or remove one.",
    "maximum context length": "The prompt plus max_tokens is past the model's window: "
    "compact the conversation, or lower max_tokens.",
    "supported API model names": "DeepSeek has no model of this name.",
    "No tool call found": "DeepSeek stores no history: send all of it, not previous_response_id.",
    "must be passed back": "Thinking needs each assistant turn's reasoning; "
    "rewrites.replay_turns supplies it.",
}


def kind_of(status: int, detail: str) -> str:
    if status in (400, 422) and any(phrase in detail for phrase in _TOO_LONG):
        return "context_length"
    return _KINDS.get(status, "server_error" if status >= 500 else "other_status")


def explain(detail: str) -> str:
    """Our own words only: upstream's may quote a prompt or a key."""
    return next((text for phrase, text in _EXPLANATIONS.items() if phrase in detail), "")
