"""Recognising secrets by their form, and putting a mark in their place.

Every pattern takes linear time: each repeat is bounded or possessive. All of a history passes through here,
so a pattern runs only on text that has its keyword.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

HIDDEN = "[hidden]"
Span = tuple[int, int]

# The prefixes and the lengths that the vendors document.
VENDORS = {
    "1Password": r"ops_eyJ[\w+/=-]{40,}+",
    "age": r"AGE-SECRET-KEY-1[0-9A-Z]{50,}+",
    "Anthropic": r"sk-ant-[\w-]{16,}+",
    "Atlassian": r"ATATT3[\w=-]{40,}+",
    "AWS": r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "Databricks": r"dapi[0-9a-f]{32}",
    "DigitalOcean": r"do[opr]_v1_[0-9a-f]{64}",
    "Discord": r"[MNO][\w-]{22,27}\.[\w-]{6}\.(?=[\w-]{0,40}\d)[\w-]{27,40}+(?![\w.-]{2})",
    "Docker": r"dckr_[po]at_[\w-]{20,}+",
    "Doppler": r"dp\.(?:pt|st|sa|ct)\.[\w.-]{40,}+",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\w{22,}+",
    "GitLab": r"gl(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{20,}+(?:\.[\w-]++){0,2}",
    "Google": r"AIza[\w-]{30,}+|GOCSPX-[\w-]{20,}+|ya29\.[\w.-]{20,}+",
    "Grafana": r"gl(?:sa|c)_[\w+/=]{32,}+",
    "Groq": r"gsk_[A-Za-z0-9]{40,}+",
    "HashiCorp": r"hv[sbr]\.[\w-]{24,}+",
    "Hugging Face": r"hf_[A-Za-z0-9]{30,}+",
    "JWT": r"eyJ[\w-]{8,500}+\.eyJ[\w-]{4,}+\.[\w-]*+",
    "Linear": r"lin_api_[A-Za-z0-9]{32,}+",
    "Notion": r"ntn_[A-Za-z0-9]{40,}+",
    "npm": r"npm_[A-Za-z0-9]{30,}+",
    "OpenAI": r"sk-(?:proj|svcacct|admin|or-v1)-[\w-]{20,}+|sk-[A-Za-z0-9]{32,}+",
    "Perplexity": r"pplx-[A-Za-z0-9]{40,}+",
    "PyPI": r"pypi-Ag[\w-]{40,}+",
    "Replicate": r"r8_[A-Za-z0-9]{32,}+",
    "SendGrid": r"SG\.[\w-]{16,32}+\.[\w-]{16,}+",
    "Sentry": r"sntry[su]_[\w+/=]{40,}+",
    "Shopify": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "Slack": r"xox[abeoprs](?:\.xox[bp])?-\d[\w-]{12,}+|xapp-\d-[\w-]{12,}+",
    "Stripe": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+|whsec_[A-Za-z0-9+/=]{24,}+",
    "Supabase": r"sbp_[0-9a-f]{40}|sb_secret_[\w-]{20,}+",
    "Tailscale": r"tskey-[a-z]{3,10}-[\w-]{20,}+",
    "Telegram": r"\d{8,10}:AA[\w-]{33}",
    "Twilio": r"SK[0-9a-f]{32}(?![0-9a-f])",
    "xAI": r"xai-[A-Za-z0-9]{60,}+",
}
# A key begins a word. In quoted or encoded text, a word can also begin right after `\n` or `%3D`.
VENDOR_KEY = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%3D))(?:{'|'.join(VENDORS.values())})"
# Each key lies in a long run of these characters, and such runs are quick to find.
KEY_CHARACTERS = bytes(
    ord("k") if chr(each).isalnum() or each in b"_-.:+/=" else ord(" ") for each in range(256)
)
LONG_RUN = "k" * 18 + "k*"

# Its lines may be numbered, quoted or escaped. Where its end was cut off, they alone tell how far it goes.
PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?=[^-]{0,200}?[A-Za-z0-9+/]{16}|.{0,20}Proc-Type)"
    r"(?:[^-]|-(?!----)){0,20000}+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:[^A-Za-z+/]{1,20}?(?:\\n)?[A-Za-z0-9+/=]{16,}+)++)"
)
# These are matched in lower case. The group is the secret.
IN_CONTEXT = {
    "://": r"://(?:[^\s:/]{0,100}+:(?!\d{1,5}(?:[/?#]|$))|(?=[\w-]{0,80}\d)(?=[\w-]{20,200}@))"
    r"([^\s/\"'`]{1,200}|[\w+/=]{8,200}+)@(?=[\w\[])",
    "authorization": r"authorization\\?[\"']?\]?\s?[:=,] ?\\?[\"'`]?(?:(?:bearer|basic|token|bot|apikey) "
    r"|(?=[\w.~+/=-]{0,40}\d))([\w.~+/=-]{8,}+)(?!\()",
    "bearer ": r"bearer (?=[\w.~+/=-]{0,40}\d)([\w.~+/=-]{16,}+)",
    "hooks.slack.com/": r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,}+)",
    "/api/webhooks/": r"/api/webhooks/\d{10,25}/([\w-]{30,}+)",
    "curl ": r"curl [^\n]{0,300}?(?:-u|--user) [\"']?[^\s:]{1,100}+:([^\s\"']{1,200}+)",
    "sshpass ": r"sshpass -p ?[\"']?([^\s\"']{1,200}+)",
    # In lower case, the port's -P3306 looks the same.
    "mysql": r"mysql\w* (?:[^\n|;&]{0,300}? )?-p(?![\d:]+\b)[\"']?([^\s\"'`]{4,200}+)",
}

# The last word of a name that is given a secret. After the weak ones, ordinary values are common too.
STRONG_ENDINGS = ("password", "passwd", "passphrase", "pwd", "pass", "secret")
WEAK_ENDINGS = ("token", "key", "key_base", "auth", "credential", "credentials")
# The shell's own folder, a test's result, and words such as BYPASS, but not DBPASS.
NO_PASSWORD = r"^(?:OLD)?PWD$|^(?i:pass)$|(?:[a-z]pass|[A-Z]PASS)$"
JOINED_PASSWORD = r"(?i)(?:db|pg|sql|ssh|ftp|smtp|mail|ldap|root|admin|user|store|key)pass$"
KEYWORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential")
# As in DB_PASSWORD_PROD. Most other endings, such as that of DB_PASSWORD_FILE, name no secret.
VARIANT = r"(?:[_-]?v?\d{1,2}|_(?:prod(?:uction)?|live|dev|stag(?:e|ing)|test|qa|local|old|new|backup))"
SIGN = r"[ \t]{0,20}+(?:[:?]=|=>|[:=])(?![=:])(?:\*\*)?[ \t]{0,20}+"
# After a flag or Docker's ENV, in a call's arguments, in XML, and in Kubernetes. Prose and code do that too.
LOOSE_SIGN = r"(?: |(?<=[\"']), ?|>|\s{1,40}+value: )(?=[\"']?[^\s\"'<]{0,40}\d)"
ASSIGNED = (
    rf"(?P<ending>[a-z_]{{0,6}}?){VARIANT}?\\?(?:[\"'`]|\*\*)?\]?(?:: ?(?:str|string)\b)?"
    rf"(?:(?P<sign>{SIGN})|(?P<loose>{LOOSE_SIGN}))"
    r"(?:b?\\?(?P<quote>[\"'`])(?P<quoted>[^\n]{1,500}?)\\?(?P=quote)|(?P<bare>[^\s\"'`,;&\\]{1,500}+))"
)
NAME = r"[\w.-]*$"
REST_OF_A_WORD = r"(?:[,;&][^\s\"'`,;&\\]{1,500}+){0,20}+"
OPAQUE = r"(?![\w-]*[_-][A-Za-z]+$|\d+$)(?=.*[A-Za-z])[^\s<]{8,}"
KIND_OF_KEY = r"(?i)(?:api|access|secret|private|signing|encryption|master|license|auth|account|app)[_-]?key"
PLACEHOLDER = (
    r"(?i)\[hidden|\$(?:[{(]|(?-i:[A-Z_\d]+|[a-z_][A-Za-z_]*\d?)\b)"
    r"|[<{%]|[*x.…•]{3}|your|redacted|.*(?:\$\{|\.\.\.$)"
)
CODE = r"(?i).*[(\[{<]|\w+array\b|[*&!]?[a-z_]\w*(?:\??\.[a-z_]\w*)+!?$|[~.]*/"
CALL = r"(?m)[\w.:]*\((?:$|.{0,500}\)(?![^\s.\[,;)\"'`\\]))"
CAMEL_CASE = r"!*[A-Za-z]+\d*(?:[A-Z][A-Za-z]{3,})+\W*$"
NOT_A_VALUE = r"(?i).*(?:pass|secret|token|key)|(?:string|boolean|number|required|optional|undefined|false)$"


def hide(text: str) -> str:
    return _marked(text, [*_unmistakable(text), *_by_context(text)])


def hide_unmistakable(text: str) -> str:
    """Only the forms that nothing but a secret has."""
    return _marked(text, list(_unmistakable(text)))


def _marked(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _unmistakable(text: str) -> Iterator[Span]:
    runs = _compiled(LONG_RUN).finditer(text.encode("ascii", "replace").translate(KEY_CHARACTERS).decode())
    if any(map(_has_a_key, {text[max(each.start() - 1, 0) : each.end()] for each in runs})):
        yield from (found.span() for found in _compiled(VENDOR_KEY).finditer(text))
    if "PRIVATE KEY" in text:
        yield from (found.span() for found in _compiled(PRIVATE_KEY).finditer(text))


@lru_cache(maxsize=20_000)
def _has_a_key(run: str) -> bool:
    """Most long runs are paths and names, and a history repeats those all the time."""
    return _compiled(VENDOR_KEY).search(run) is not None


def _by_context(text: str) -> Iterator[Span]:
    lowered = text.encode("ascii", "replace").decode().lower()  # Each character keeps its position.
    for keyword, pattern in IN_CONTEXT.items():
        for found in _compiled(pattern).finditer(lowered) if keyword in lowered else ():
            if not _compiled(PLACEHOLDER).match(found[1]):
                yield found.span(1)
    for keyword in KEYWORDS:
        for found in _compiled(keyword + ASSIGNED).finditer(lowered) if keyword in lowered else ():
            if span := _assigned_secret(text, found):
                yield span


def _assigned_secret(text: str, found: re.Match[str]) -> Span | None:
    """Tells `DB_PASSWORD=hunter2` from code such as `password = read(request)` or `password: str`."""
    start, end = found.span("quoted" if found["quote"] else "bare")
    before = _compiled(NAME).search(text, max(found.start() - 60, 0), found.start())
    name = (before[0] if before else "") + text[found.start() : found.end("ending")]
    is_variable = name.isupper() and found["sign"] == "="  # As in a shell, or in a .env file.
    if is_variable and not found["quote"] and (rest := _compiled(REST_OF_A_WORD).match(text, end)):
        end = rest.end()
    value = text[start:end] if found["quote"] else text[start:end].partition("</")[0].rstrip(".)}]>")
    is_strong = name.lower().endswith(STRONG_ENDINGS) and (
        not re.search(NO_PASSWORD, name) or re.search(JOINED_PASSWORD, name)
    )
    if not (is_strong or name.lower().endswith(WEAK_ENDINGS)) or _compiled(PLACEHOLDER).match(value):
        return None
    if found["loose"]:
        is_a_setting = name.startswith("--") or (name.isupper() and "_" in name) or found["loose"] == ">"
        is_a_secret_s = is_strong or name.lower().endswith("token") or _compiled(KIND_OF_KEY).search(name)
        is_random = _compiled(OPAQUE).fullmatch(value) and not _compiled(CODE).match(value)
        return (start, start + len(value)) if is_a_setting and is_a_secret_s and is_random else None
    is_code = _compiled(CALL).match(text, start) if is_variable else _compiled(CODE).match(value)
    if is_code and not found["quote"]:
        return None
    has_digit = any(map(str.isdigit, value))
    if is_strong:
        ends_the_line = text[end : end + 1] in ("", "\n", "\r")
        is_literal = is_variable or (has_digit and (" " not in found["sign"] or len(value) > 5))
        is_word = (found["sign"] == "=" and text[end - 1 : end + 1][-1:] not in ",)") or (
            found["sign"].strip() == ":" and ends_the_line
        )
        is_word = is_word and len(value) > 5 and not _compiled(NOT_A_VALUE).match(value)
        is_text = bool(found["quote"]) and value == value.strip() and value.lower() != name.lower()
        is_secret = len(value) > 3 and (is_text if found["quote"] else is_literal or is_word)
    elif "key" in name.lower()[-8:] and not _compiled(KIND_OF_KEY).search(name):
        is_secret = is_variable and has_digit and len(value) >= 16 and "PUBLIC" not in name
    else:
        is_named = not found["quote"] and _compiled(CAMEL_CASE).match(value)
        is_opaque = has_digit and not (value.isdigit() or is_named) and len(value) >= 8
        is_secret = " " not in value and (is_opaque or (is_variable and len(value) >= 8))
    return (start, start + len(value)) if is_secret else None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
