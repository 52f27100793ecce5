"""Every setting, with its default. `config/deepwarm.toml` says what each one does."""

import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from deepwarm.settings import DEFAULT_CURRENCY, DEFAULT_HOST, DEFAULT_PORT, Currency, SetupError
from deepwarm.text.compare import digest

Price = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Hour = Annotated[int, Field(ge=0, le=24)]
ReasoningField = Literal["reasoning_content", "reasoning", "reasoning_details"]
Mode = Literal["off", "dry-run", "on"]


def expanded(path: Path) -> Path:
    """A path that the user gave, with its `~` expanded."""
    if "\0" in str(path):
        raise SetupError(f"{path} is not a valid path")
    try:
        return path.expanduser()
    except RuntimeError:
        raise SetupError(f"{path}: there is no home directory for {path.parts[0]}") from None


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Server(Table):
    host: str = Field(default=DEFAULT_HOST, min_length=1)
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    observe: bool = False
    token: SecretStr | None = None
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    shutdown_seconds: int = Field(default=30, ge=0)
    log_format: Literal["text", "json"] = "text"


def _base_url(url: str) -> str:
    parts = urlsplit(url := url.strip())
    plain = url.isprintable() and " " not in url
    if parts.scheme not in ("http", "https") or not parts.hostname or not plain:
        raise ValueError("must be a URL such as https://api.deepseek.com")
    if parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0:
        raise ValueError("must have no credentials, query, fragment or port 0")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]


class Upstream(Table):
    provider: str | None = None
    url: BaseUrl | None = None
    connect_seconds: Positive = 15
    # DeepSeek may queue a request for 15 minutes.
    idle_seconds: Positive = 960
    standby_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60


class Peak(Table):
    """When a host's higher prices apply. Each pair of hours is a start and an end, in UTC."""

    hours: tuple[tuple[Hour, Hour], ...] = Field(min_length=1)
    weekdays_only_since: AwareDatetime | None = None
    except_chinese_holidays: bool = False

    @model_validator(mode="after")
    def _begins_and_ends(self) -> Self:
        if not 0 < len({hour for pair in self.hours for hour in range(*pair)}) < 24:
            raise ValueError("must cover a part of the day, as [[1, 4], [6, 10]] does")
        return self


class ProviderFacts(Table):
    """What is known of one host. `docs/hosts.md` says what each key means."""

    title: str = ""
    url: BaseUrl | None = None
    addresses: tuple[str, ...] = ()
    plans: tuple[str, ...] = ()
    dialects: tuple[Literal["chat", "messages", "responses"], ...] = ("chat",)
    messages_path: str = "."
    models: re.Pattern[str] = re.compile("(?i)deepseek")
    flash: str = ""
    pro: str = ""
    key_variable: str = ""
    self_hosted: bool = False
    native: bool = False
    reasoning_fields: tuple[ReasoningField, ...] = Field(
        default=("reasoning_content",), min_length=1
    )
    ask_for_usage: bool = True
    cache_counts_flag: str = ""
    session_header: str = Field(default="", pattern=r"^[A-Za-z\d-]*$")
    session_fields: tuple[str, ...] = ()
    refusals: tuple[int, ...] = (400, 422)
    pause_seconds: Positive = 240  # Many clients give up on a silent stream after 300 s.
    reports_cost_in: Currency | None = None
    miss_to_hit: float = Field(default=10, ge=1)
    peak: Peak | None = None


class Rewrites(Table):
    sort_tools: bool = True
    freeze_timestamps: bool = True
    hold: Literal["eager", "all", "facts", "off"] = "all"
    hold_min_tokens: Count = 8000
    hold_max_note_tokens: Count = 8000
    volatile: tuple[re.Pattern[str], ...] = ()
    never_hold: tuple[re.Pattern[str], ...] = ()
    replay_turns: bool = True
    prune_thinking: Literal["auto", "always", "never"] = "auto"
    system_in_place: bool = True
    mend: bool = True
    error_hints: bool = True

    @property
    def hold_rules(self) -> str:
        """A hash of the settings that decide what may be held. Each step stores it."""
        marks = ([mark.pattern for mark in kind] for kind in (self.volatile, self.never_hold))
        return digest(repr((self.hold, self.freeze_timestamps, *marks)))


class Guard(Table):
    mode: Literal["stop", "warn", "error", "off"] = "error"
    warn_after: Count = 3
    stop_after: Count = 4
    stop_after_varied: Count = 8
    repeat_warn_after: int = Field(default=5, ge=2)
    repeat_stop_after: int = Field(default=30, ge=2)
    exempt_tools: tuple[str, ...] = ()
    failure_patterns: tuple[re.Pattern[str], ...] = ()
    reminder_patterns: tuple[re.Pattern[str], ...] = ()


class Replies(Table):
    end_runaways: bool = True
    repair_calls: bool = True
    end_silence: bool = True
    silence_seconds: Positive | None = None  # The default is the provider's `pause_seconds`.


class Rereads(Table):
    mode: Mode = "dry-run"
    min_tokens: Count = 500


class Compaction(Table):
    mode: Mode = "dry-run"
    margin: float = Field(default=1.0, ge=0)
    cooldown_seconds: float = Field(default=600, ge=0)
    keep_tokens: int = Field(default=20_000, ge=0)
    window_pressure_tokens: Count | None = None
    todo_tools: tuple[str, ...] = ()


class Hashlines(Table):
    enabled: bool = False


class Bootstrap(Table):
    profile: Path | None = None
    models: tuple[str, ...] = ("deepseek-v4-pro",)


class Vocabulary(Table):
    """An agent's tools, their arguments, and the form of what its read tool returns."""

    read: str
    edit: str
    write: str = ""
    shell: str = ""
    path: str
    old: str
    new: str
    edits: str = ""
    content: str = "content"
    command: str = "command"
    offset: str = "offset"
    limit: str = "limit"
    first_offset: Literal[0, 1] = 1
    exact: bool = False
    trims: re.Pattern[str] | None = None
    numbering: re.Pattern[str] | None = None
    partial: re.Pattern[str] | None = None
    clipped: re.Pattern[str] | None = None
    no_text: re.Pattern[str] | None = None

    @field_validator("numbering")
    @classmethod
    def _captures_the_number(cls, numbering: re.Pattern[str] | None) -> re.Pattern[str] | None:
        if numbering and not re.match(r"(?:\\.|\(\?:|[^(\\])*\(\\d\+\)", numbering.pattern):
            raise ValueError(r"must have (\d+) as its first group, for the line's number")
        return numbering


class Rates(Table):
    """Prices of a million tokens."""

    hit: Price
    miss: Price
    output: Price


class Tariff(Rates):
    model: str
    provider: str | None = None
    since: AwareDatetime = datetime.min.replace(tzinfo=UTC)
    off_peak: Rates | None = None


class Prices(Table):
    currency: Currency = DEFAULT_CURRENCY
    tariffs: tuple[Tariff, ...] = ()
    holidays: tuple[date, ...] = ()
    tokenizer: Path | None = None


class Memory(Table):
    max_mb: Positive = 256


class Budget(Table):
    day: Positive | None = None
    conversation: Positive | None = None
    run: Positive | None = None


class State(Table):
    file: Path | None = None
    remember: bool = True
    max_mb: Positive = 512
    max_days: Positive = 30


class CheckRunner(Table):
    """A command that runs some of the tests."""

    patterns: tuple[str, ...] = Field(min_length=1)
    command: tuple[str, ...]

    @field_validator("command")
    @classmethod
    def _takes_the_files(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        if "{files}" not in command[1:]:
            raise ValueError('must have "{files}" as an argument, as in ["pytest", "{files}"]')
        return command


class Task(Table):
    max_passes: Count = 4
    review_prompt: str | None = None
    pass_seconds: Positive = 3600
    check_seconds: Positive = 600
    runners: tuple[CheckRunner, ...] = ()


class Oracle(Table):
    model: str = ""
    effort: Literal["none", "low", "high", "max"] = "high"
    prompt: str | None = None
    max_rounds: Count = 5


class Pack(Table):
    tokens: Count = 12_000
    min_tokens: Count = 2000
    max_tokens: Count = 48_000
    learn: bool = True

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError("min_tokens must not be above max_tokens")
        return self


class Settings(Table):
    server: Server = Server()
    upstream: Upstream = Upstream()
    providers: dict[str, ProviderFacts] = {}
    models: dict[str, str] = {}
    rewrites: Rewrites = Rewrites()
    guard: Guard = Guard()
    replies: Replies = Replies()
    rereads: Rereads = Rereads()
    compaction: Compaction = Compaction()
    hashlines: Hashlines = Hashlines()
    bootstrap: Bootstrap = Bootstrap()
    vocabularies: dict[str, Vocabulary] = {}
    prices: Prices = Prices()
    memory: Memory = Memory()
    budget: Budget = Budget()
    state: State = State()
    task: Task = Task()
    oracle: Oracle = Oracle()
    pack: Pack = Pack()
