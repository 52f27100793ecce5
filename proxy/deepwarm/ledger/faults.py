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
    "strict tool with non-strict": "Either every tool is strict, or none is. "
    "rewrites.mend drops strict, but not under /beta, where it binds the model.",
    "string does not match pattern": "A tool's name may have only letters, digits, _ and -.",
    "Invalid schema for function": "A tool's schema is not valid JSON Schema for an object.",
    "server tools are not supported": "DeepSeek can't run one of the built-in tools: remove it.",
    "Unsupported custom tool": "The only custom tool is apply_patch: make the others functions.",
    "cannot be deferred": "At least one tool must not be deferred.",
    "valid range of max_tokens": "The output limit is outside what the model allows: change it.",
    "valid range of": "A sampling setting is outside the range that DeepSeek allows.",
    "Stop string array too long": "There are too many stop sequences.",
    "only n = 1": "DeepSeek writes one reply for each request: leave out n.",
    "Image in assistant message": "An assistant message can't hold an image.",
    "file_id is not supported": "Send the image itself, not a file id.",
    "unknown variant `redacted_thinking`": "The history has another provider's encrypted "
    "reasoning: start a new conversation.",
    "Tool names must be unique": "Two tools, listed or loaded, have one name: change or drop one.",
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
