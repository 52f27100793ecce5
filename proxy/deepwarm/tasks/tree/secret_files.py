"""Tell a file that looks secret, by its name or by the shape of something in it.

Source code that is only about secrets, such as `secrets.py`, doesn't look secret.
"""

import re

_DATA = r"json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt"
_SECRET_NAME = re.compile(
    r"(?is)(\.env([._-].*)?|\.envrc|\.dev\.vars|.*\.env(\.(local|dev|prod)\w*)?"
    r"|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|secrets?|tfstate|tfvars(\.json)?)"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_-][^.]*)?|[._]netrc|kubeconfig|auth\.json|\.git"
    r"|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|vault-token|\w+_history)"
    rf"|(.*[._-])?(secrets?|credentials?|passwords?)(([._-].*)?\.({_DATA}))?"
    r"|service[_-]?account.*\.json)(\.(bak|backup|old|orig)|~)?"
)
_TEMPLATE = re.compile(r"(?i)[._-](example|sample|template|dist)(\.\w+)?$")
_SECRET_FOLDER = re.compile(
    r"(?is)/\.(ssh|aws|azure|gnupg|kube|git|secrets)/|/\.docker/config\.json$"
    rf"|/(secrets|credentials)/([^./]+|[^/]*\.({_DATA}))$"
)
_CONFIGURATION = re.compile(rf"(?i)\.({_DATA})$|^\.[^.]*rc$|(^|\.)env\.")

# Each shape starts with fixed text, which a regular expression finds fastest on its own.
# A key needs its body, so that code which only names the header is still shown.
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?s:.){0,200}?[A-Za-z0-9+/]{40}|PRIVATE KEY-----\s+Proc-Type"
)
_ACCESS_TOKENS = [
    re.compile(rb"%s(?<![\w+/-]%s)%s" % (start, start, rest))
    for start, rest in [
        (rb"sk", rb"(?:-(?:[\w-]{2,40}-)?[A-Za-z0-9_]{32,}|_live_\w{20,})"),  # Models, and Stripe
        (rb"AKIA", rb"[A-Z0-9]{16}\b"),  # AWS
        (rb"AIza", rb"[\w-]{35}"),  # Google
        (rb"gh", rb"[pousr]_[A-Za-z0-9]{36,}"),  # GitHub
        (rb"github_pat_", rb"\w{50,}"),
        (rb"glpat-", rb"[\w-]{20,}"),  # GitLab
        (rb"xox", rb"[abprs]-\d[\w-]{20,}"),  # Slack
        (rb"npm_", rb"[A-Za-z0-9]{36}\b"),
        (rb"hf_", rb"[A-Za-z0-9]{34}\b"),  # Hugging Face
        (rb"pypi-AgE", rb"[\w-]{50,}"),
    ]
]
# In configuration, any random value is a secret if it has such a name, or is the password of a URL.
_PASSWORD = re.compile(
    rb"(?:passw(?:or)?d|secret|token|(?:api|access|secret|private)[_-]?key)[\"']?[ \t]*[:=][ \t]*"
    rb"[\"']?([\w+/=!@#%^&*~.-]{12,})(?:[\"'\s,]|$)|://[\w.-]{0,64}:([\w+=!%^&*~.-]{12,})@"
)
_MIN_DISTINCT = 10


def has_a_secret_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    if _SECRET_FOLDER.search(f"/{path}"):
        return True
    return bool(_SECRET_NAME.fullmatch(name)) and not _TEMPLATE.search(name)


def secret_in(name: str, data: bytes) -> str | None:
    """Say what kind of secret the file of this name holds, if any."""
    if b"PRIVATE KEY" in data and _PRIVATE_KEY.search(data):
        return "a private key"
    if any(_is_random(token) for shape in _ACCESS_TOKENS for token in shape.findall(data)):
        return "an access token"
    if _CONFIGURATION.search(name):
        values = (named or in_url for named, in_url in _PASSWORD.findall(data.lower()))
        if any(_is_random(value) and re.search(rb"\d[^\d.-]+\d", value) for value in values):
            return "a password"
    return None


def _is_random(value: bytes) -> bool:
    """Whether a value could be real, unlike `sk-xxxx…` or the examples in AWS's manuals."""
    return len(set(value)) >= _MIN_DISTINCT and b"example" not in value.lower()
