"""Masking credentials of well-known forms in text that we store, or that leaves the machine."""

import re
import shlex
from collections.abc import Sequence
from functools import cache

MASK = "[masked]"

_TOKEN_PATTERNS = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?s:.*?)(?:-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----|\Z)",
    # Anthropic, OpenAI, OpenRouter and DeepSeek. The digit distinguishes a key from a hyphenated name.
    r"sk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,}",
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|gl(?:pat|rt|dt|ptt)-[\w.-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
    r"xox[abeoprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}",
    r"(?:npm|hf|gsk|r8|dop_v1|shpat|lin_api|sbp|ntn)_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx)-[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}|tskey-[\w-]{20,}|hv[sb]\.[\w-]{24,}|dckr_pat_[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}|AGE-SECRET-KEY-1[A-Z0-9]{40,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
)
# A reference such as `$TOKEN`, `<token>` or `${{ secrets.KEY }}` is not a value.
_VALUE_PATTERN = r"""(?:"[^"$<{\[\n][^"\n]{3,}"|'[^'<{\[\n][^'\n]{3,}'|[^\s"'$<{\[(=](?:[^\s"'&;|,)]|,(?=\w)){3,})"""
# Each has one capture group: the context, which is not masked.
_CONTEXT_PATTERNS = (
    r"""(://[^\s/:@]{0,100}:)(?![$<{\[]|\d*/)[^\s"']+(?=@[\w\[])""",
    r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]{20,}",
    r"""((?i:authorization)["']?: *["']?(?i:bearer|basic|token) +)[\w.~+/=-]{8,}""",
    r"(\bBearer +)(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{16,}",
    r"(\b(?i:(?:private|job|x-\w{1,20}|x-\w{1,20}-\w{1,20})-token): *)[\w.~+/=-]{8,}",
    r"((?<![A-Za-z])(?:[A-Z]{0,10}PASSWORD|PASSWD|(?<=_)PASS|PASSPHRASE|MYSQL_PWD|SECRET|SECRET_KEY_BASE|TOKEN|APIKEY"
    rf"|(?:API|ACCESS|SECRET|PRIVATE)_KEY)=){_VALUE_PATTERN}",
    r"((?<![A-Za-z])token=)(?=[\w~+/=-]{0,200}\d)[\w~+/=-]{8,}(?![\w.(\[])",
    rf"((?<![\w-])--(?:password|token|api-key|secret|client-secret)(?:=| (?!-)(?=\S*\d))){_VALUE_PATTERN}",
    r"""(\bcurl [^\n;|&]{0,500}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']{0,100}:)(?![$<{\[])[^\s"']+""",
    r"((?:\b(?:mysql|mariadb)[\w-]{0,10} [^\n;|&]{0,500}?(?<= )-p(?! )|\bsshpass -p ?"
    r"|\bredis-cli [^\n;|&]{0,500}?(?<= )(?:-a|--pass) "
    rf"|\b(?:docker|podman) login [^\n;|&]{{0,500}}?(?<= )-p ?)){_VALUE_PATTERN}",
    r"([?&](?:password|token|access_token|api_?key|client_secret|sig|X-Amz-Signature)=)[\w.~%+/=-]{8,}",
    r"""((?i:password|secret|secret_access_key|api[_-]?key|(?:access|auth)[_-]?token)["']? *[:=] *["']?)"""
    r"(?=[\w~+/=!@#%^*-]{0,200}\d)[\w~+/=!@#%^*-]{8,}(?![\w.(\[])",
)
# Every match of `_CONTEXT_PATTERNS` contains one of these. Searching for them first is several times faster.
_CONTEXT_KEYWORDS = (
    "://", "hooks", "authorization", "bearer", "pass", "_pwd", "secret", "token", "key", "sig", "curl", "mysql",
    "mariadb", "redis", "login",
)  # fmt: skip


@cache
def _compile_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_TOKEN_PATTERNS)})"), re.compile("|".join(_CONTEXT_PATTERNS))


def mask_credentials(text: str) -> str:
    """Replace each credential with `MASK`. Mask before truncating: a partial credential is not recognised."""
    token_pattern, context_pattern = _compile_patterns()
    text = token_pattern.sub(MASK, text)
    if not any(map(text.casefold().__contains__, _CONTEXT_KEYWORDS)):
        return text
    return context_pattern.sub(lambda match: match[match.lastindex or 0] + MASK, text)


def mask_command(arguments: Sequence[str]) -> str:
    """Return `arguments` as a shell command line without credentials.

    Unlike in text, a value's end is known here, so all of it is masked whatever characters it has.
    """
    masked_arguments = []
    for previous, argument in zip(("", *arguments), arguments, strict=False):
        name, separator, value = argument.partition("=")
        if previous.startswith("--") and not argument.startswith("-") and _is_credential_name(previous):
            masked_arguments.append(MASK)
        elif separator and value and _is_credential_name(name):
            masked_arguments.append(f"{name}={MASK}")
        else:
            masked_arguments.append(mask_credentials(argument))
    return mask_credentials(shlex.join(masked_arguments))


def _is_credential_name(name: str) -> bool:
    """Return whether `name` is a variable or an option whose value is masked."""
    return bool(re.fullmatch(r"[\w.-]+", name)) and mask_credentials(f"{name}=value123").endswith(f"={MASK}")
