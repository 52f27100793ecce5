"""Tell when text was changed to hide or replace a secret. That must not be sent again."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from deepwarm.text.compare import common_ends
from deepwarm.text.values import MOMENT, values

# A date and a local path are passed over whole.
_PATH = r"(?<![^\s(`'\"])(?:~|\.\.?)?/[\w.-]++/[\w./-]*+"
_ASCII_WORD = re.compile(rf"{MOMENT}|{_PATH}|(?P<word>[A-Za-z0-9][A-Za-z0-9!#$%&*+.@^_~-]*+)")
_OPAQUE = re.compile(
    r"(?=.*[A-Za-z])(?:(?=.*\d).{6,}|.+[!#$%&*@^][A-Za-z\d].*)|[a-z]{24,}"
    r"|(?=.*[a-z][A-Z].*[a-z][A-Z]).{20,}"
)
# These count wherever they stand: an issuer's prefix, a variable, or a long random run.
_KEY_SHAPE = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:[spr]k[-_]|gh[pousr]_|xox\w-|AKIA|eyJ)(?=[\w-]*[\dA-Z])[\w-]{12,}+"
    r"|(?:KEY|TOKEN|SECRET|PASSWORD)=[\"']?[\w/+-]{8,}+"
    r"|(?=(?:[A-Za-z]*+\d++){3})(?=[a-f\d]*+[A-Zg-z])[A-Za-z0-9]{20,}+)(?!\.[a-z]{1,4}\b)"
)
_HARMLESS = re.compile(r"[a-f\d]+|[A-Za-z]+")  # These are a commit and a long name.
_FILE_TYPES = (
    "py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|swift|[ch](?:pp)?|cs|sh|sql|html|css"
    "|md|txt|log|csv|json|ya?ml|toml|xml|pdf|png|jpe?g|zip"
)
# These are a quantity or a version, a file's name and an e-mail address.
_PLAIN = re.compile(
    r"v?\d[\d.]*(?:[mµn]?s|min|h|[kmgt]i?b|k|px|st|nd|rd|th|[ap]m)?"
    rf"|[\w.-]{{1,60}}(?:@[\w.-]+\.[a-z]+|\.(?:{_FILE_TYPES}))",
    re.I,
)
_ID = r"(?:[gu]u)?id|trace|span|req(?:uest)?|run|msg|message|commit|revision|sha|hash|version"
_ID_LABEL = re.compile(
    rf"(?:(?<![a-z])(?:{_ID})(?: de \w+)?|(?-i:[a-z]I[dD])|编号|标识|番号)[\W_]{{1,6}}\Z", re.I
)
_ID_PREFIX = re.compile(rf"(?:{_ID})[-_]", re.I)
_LABEL_LENGTH = 40

# Any line that has one of these words may give a password.
_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|\bpwd?[:=]|kennwort|wachtwoord|contraseña"
    r"|mot de passe|\bsenha|hasło|\bheslo|şifre|\bparola|lösenord|salasana|kata sandi|mật khẩu"
    r"|парол|密码|密碼|口令|密钥|密鑰|秘钥|令牌|凭证|验证码|パスワード|暗証|비밀번호|암호"
    r"|كلمة (?:المرور|السر)|पासवर्ड|\bbearer "
    r"|jelszó|passord|adgangskode|รหัสผ่าน|κωδικ|סיסמה|动态码|api[-_ ]?key|_(?:pass|secret)\b"
    r"|(?:\bpin|otp|code|c[óo]digo|код|コード)(?:\W|is){1,5}\d{4}"
)
# These words have other meanings too, so each counts only right before a value.
_KEY = (
    r"key(?:[-_ ]id)?|token|secret|credentials?|auth(?:orization)?|cookie|otp|2fa|cvv"
    r"|schlüssel|clave|clé|chave|ключ|токен|トークン"
    r"|(?:access|door|security|verification|recovery)[-_ ]code"
)
_LABELLED = re.compile(
    rf"(?:{_PASSWORD})|(?:{_KEY})[\"'*`\s]{{0,4}}(?:[:=：>]|(?<= )is )|://[^/\s:]+:[^/\s@]+@", re.I
)
_STATED = re.compile(
    rf"(?:{_PASSWORD}|{_KEY})(?:[^,.;\n]{{0,30}}?(?:[:=：>是为]| is )|(?<=[\d:= ]))|://\S+@", re.I
)
_AFTER_A_LABEL = re.compile(r"(?:[:=：]|\bis |(?i:\bpin |bearer ))\s*([^\s:=：]+)")
# A redaction is known by its shape, such as `****`. These words only add to what is found.
_HIDDEN = "redacted|censored|scrubbed|masked|withheld|anonymous|anonymi[sz]ed|脱敏|隐藏"
_BLOT = re.compile(
    r"[*•●]{3,}|(?<=[^\n#])#{4,}|[xX]{4,}|[xX]{2,}[- ][xX]{2,}|(?<![\w.,:+-])0{4,}(?![\w-])"
    rf"|(?<![\w/-])(?i:{_HIDDEN})(?![\w/-]|\.\w)|REDACTED|已(?:{_HIDDEN})"
)
_BLOCKS = re.compile(r"([█▇■＊])\1\1")  # A progress bar has these too, but had some before.
_MASK = re.compile(r"([^\w\s/\\|,;:.…+-])(?:\1|[ -])*")
_SECRET_WORD = re.compile(r"(?i)secret|private|sensitiv|confidenti|hidden|\bpii\b|key|密|敏感")
_LABEL = re.compile(r"[\[<{(【（]{1,4}[A-Z][A-Z\d_ :-]{2,40}[\]>})】）]+")  # As in `<EMAIL_1>`.
_STAND_IN = re.compile(r"(?<![A-Z])[A-Z]{3,}+(?:_[A-Z]++)*+_\d\d?|(\d)(?:[-. ]?\1){7,}")
_PLACEHOLDER = re.compile(r"[\[<{(【（]{1,4}[^\W\d][\w ,.:'-]{1,120}[\]>})】）]+|…|\.\.\.")
_WORD = re.compile(r"(?<![\w@.+-])[\w@.+-]*\w")
_SECRET_LENGTH = 8
_MAX_LINES, _NEAR, _MIN_ALIKE = 200, 3, 4


def loses_a_credential(old: str, new: str) -> bool:
    """Whether a few lines had what may be a credential, and have it no more."""
    before, after = _credentials(old), _credentials(new)
    # A word that gives way to `changeme123` was a password, however plain it looked.
    is_one_line = bool(new) and "\n" not in old + new
    return before != after if is_one_line else not before <= after


def loses_a_labelled_credential(old: str, new: str) -> bool:
    """Whether a listing has lost a credential. Its many opaque names count only beside a label."""
    return loses_an_api_key(old, new) or not _beside_labels(old) <= _beside_labels(new)


def loses_a_stated_credential(old: str, new: str) -> bool:
    """Whether a whole prompt has lost one. Mere advice about passwords doesn't count."""
    before, after = (
        {*_opaque_words(text), *filter(_STATED.search, _labelled_lines(text))}
        for text in (old, new)
    )
    return not before <= after


def loses_an_api_key(old: str, new: str) -> bool:
    """Whether code or output has lost a key. Labels abound there, so only a key's shape counts."""
    return not set(_KEY_SHAPE.findall(old)) <= set(_KEY_SHAPE.findall(new))


def introduces_a_credential(line: str) -> bool:
    """Whether a line is only a label such as "Password:", whose value is on the next line."""
    words = line.strip(" #*<>:：").split()
    is_a_label = 0 < len(words) <= 3 and words[-1][-1].isalpha()
    return is_a_label and bool(_LABELLED.search(f"{words[-1]}:"))


def jumps_like_a_code(was: str, now: str) -> bool:
    """A one-time code has six to eight digits. Unlike a counter, it lands far from where it was."""
    are_codes = was.isdigit() and now.isdigit() and 6 <= len(was) == len(now) <= 8
    return are_codes and abs(int(now) - int(was)) > 10 ** (len(was) - 1)


def _credentials(text: str) -> set[str]:
    """The opaque words, and each whole line that has a credential's label."""
    return {*_KEY_SHAPE.findall(text), *_opaque_words(text), *_labelled_lines(text)}


def _beside_labels(text: str) -> set[str]:
    lines = "\n".join(_labelled_lines(text))
    return {*_AFTER_A_LABEL.findall(lines), *filterfalse(_HARMLESS.fullmatch, _opaque_words(lines))}


def _labelled_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if _LABELLED.search(line)]


def _opaque_words(text: str) -> Iterator[str]:
    for match in _ASCII_WORD.finditer(text):
        word = (match["word"] or "").rstrip(".*_!-")
        if _OPAQUE.fullmatch(word[:200]) and not (_PLAIN.fullmatch(word) or _is_an_id(match)):
            yield word


def _is_an_id(word: re.Match[str]) -> bool:
    label = word.string[max(word.start() - _LABEL_LENGTH, 0) : word.start()]
    return bool(_ID_PREFIX.match(word[0]) or _ID_LABEL.search(label))


def has_a_blot(old: str, new: str) -> bool:
    """Whether the new text has more of the signs that can only mean a redaction."""
    blocks = (block not in old and "░" not in new for block in _BLOCKS.findall(new))
    return bool(Counter(_BLOT.findall(new)) - Counter(_BLOT.findall(old))) or any(blocks)


def blots_out(old: str, new: str) -> bool:
    """Whether a change is surely a redaction. This suits text whose words change anyway."""
    return has_a_blot(old, new) or any(
        _is_masked(was, now) for was, now in _changed_lines(old, new)
    )


def redacts(old: str, new: str) -> bool:
    """Whether a line, or a few, are as they were but for something that has been covered up."""
    if blots_out(old, new):
        return True
    return any(_is_covered_up(*pair) for pair in ((old, new), *_changed_lines(old, new)))


def hides_a_secret(old: str, new: str) -> bool:
    """Whether a few lines that were replaced or removed had what no mode may send again."""
    return loses_a_credential(old, new) or (bool(new) and redacts(old, new))


def names_a_secret(placeholder: str) -> bool:
    return bool(_SECRET_WORD.search(placeholder))


def _changed_lines(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Pair each added line with the most similar removed line nearby, which comes first."""
    before, after = old.splitlines(), new.splitlines()
    staying = set(before) & set(after)
    gone, come = ([line for line in side if line not in staying] for side in (before, after))
    for at, now in enumerate(come[:_MAX_LINES]):
        if near := gone[max(at - _NEAR, 0) : at + _NEAR + 1]:
            alike, was = max((sum(common_ends(was, now)), was) for was in near)
            if alike >= _MIN_ALIKE or len(gone) == len(come):
                yield was, now


def _is_masked(was: str, now: str) -> bool:
    """Whether part of a line has given way to one repeated sign, a label or a stand-in value."""
    start, end = common_ends(was, now)
    lost, gained = was[start : len(was) - end], now[start : len(now) - end]
    if sum(map(str.isalnum, lost)) >= 2 and start + end:
        is_a_label = _LABEL.fullmatch(gained) and not _LABEL.search(was)
        if is_a_label or (start and end and gained in ("...", "…")) or _MASK.fullmatch(gained):
            return True
    has_a_stand_in = _STAND_IN.search(now) and not _STAND_IN.search(was)
    return bool(has_a_stand_in) and any(
        len(v) >= _SECRET_LENGTH for v in values(was) if v not in now
    )


def _is_covered_up(old: str, new: str) -> bool:
    before, after = (Counter(_WORD.findall(text)) for text in (old, new))
    # `[todo]` that becomes `[done]` is state. A placeholder counts only if there is one more.
    gained = max(len(kind.findall(new)) - len(kind.findall(old)) for kind in (_PLACEHOLDER, _LABEL))
    # Apart from the placeholders, hardly anything has been added.
    added = Counter(_WORD.findall(_PLACEHOLDER.sub(" ", new))) - before
    if before - after and gained > 0 and added.total() <= gained:
        return True
    return _secrets(old) > _secrets(new) and (after - before).total() <= 2


def _secrets(text: str) -> int:
    """Count the long values and the addresses."""
    return text.count("@") + sum(len(value) >= _SECRET_LENGTH for value in values(text))
