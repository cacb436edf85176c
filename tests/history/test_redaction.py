"""Secrets are known by their form. These keys are made up, and are in parts so that no scanner stops."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.context.edits import Change, Edit
from headway.redaction import HIDDEN, hide, hide_unmistakable

RANDOM = "q7Zr2Lx9Kd4Vb8Nm1Tc6Hs3Wy5Pf0Gj" * 4
KEYS = [
    "sk-ant-" + "api03-" + RANDOM[:90],
    "sk-" + "proj-" + RANDOM[:80],
    "ghp" + "_" + RANDOM[:36],
    "github" + "_pat_" + RANDOM[:22] + "_" + RANDOM[:59],
    "glpat" + "-" + RANDOM[:20],
    "AKIA" + RANDOM[:16].upper(),
    "AIza" + RANDOM[:35],
    "xoxb" + "-1234567890-1234567890-" + RANDOM[:24],
    "sk_" + "live_" + RANDOM[:24],
    "npm" + "_" + RANDOM[:36],
    "hf" + "_" + RANDOM[:34],
    "SG" + f".{RANDOM[:22]}.{RANDOM[:43]}",
    "eyJ" + f"{RANDOM[:20]}.eyJ{RANDOM[:30]}.{RANDOM[:43]}",
    "-----BEGIN "
    + f"OPENSSH PRIVATE KEY-----\n{RANDOM[:64]}\n{RANDOM[:64]}\n-----END OPENSSH PRIVATE KEY-----",
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
@pytest.mark.parametrize("around", ["Use {} now", 'token: "{}",', "https://host/?key={}&a=1", "one\\n{}"])
def test_a_vendor_s_key_is_hidden_wherever_it_stands(key, around):
    assert hide(around.format(key)) == hide_unmistakable(around.format(key)) == around.format(HIDDEN)


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("postgres://shop:{}@db.internal:5432/shop", "s3cr@t"),
        ("curl -H 'Authorization: Bearer {}' host", RANDOM[:30]),
        ("Authorization: Basic {}", "c2hvcDpodW50ZXIy"),
        ("DB_PASSWORD={}", "hunter"),
        ('DB_PASSWORD = "{}"', "482913"),
        ('{{"client_secret": "{}"}}', "marmot5150"),
        ("export API_KEY={} && make", RANDOM[:20]),
        ("database:\n  password: {}\n", "tangerine"),
        ("mysql --password={} shop", "tangerine9"),
        ('DB_PASSWORD_PROD = "{}"', "482913"),
        ("DB_PASSWORD ?= {}", "tangerine9"),
        ("API_KEY_2={}", RANDOM[:20]),
        ("DB_PASSWORD={} && make", "ab&tan;gerine"),
        ("DB_PASSWORD='{}'", "$Tang3rine"),
        ("smtp://shop@example.invalid:{}@mail:587", "tangerine"),
        ("postgres://shop:{}@db:5432/shop", "tan/ger+ine9"),
        ("https://{}@example.invalid/shop.git", RANDOM[:30]),
        ("**DB_PASSWORD**: {}", "tangerine9"),
        ("`DB_PASSWORD`: `{}`", "tangerine"),
        ("- name: DB_PASSWORD\n  value: {}\n", "tangerine9"),
        ("ENV DB_PASSWORD {}", "tangerine9"),
        ("define('DB_PASSWORD', '{}');", "tangerine9"),
        ("<password>{}</password>", "tangerine9"),
        ("Server=db;Pwd={};", "tangerine9"),
        ("login --client-secret {} --quiet", "tangerine9"),
        ('secret = b"{}"', "tangerine"),
        ("DB_PASSWORD={}", "x7(kP2)qz"),
        ("DB_PASSWORD={}\nPORT=(5432)", "x7(kP2qz"),
        ("DBPASS={}", "tangerine9"),
        ("sshpass -p '{}' ssh shop", "tangerine"),
        ("mysqldump -u root -P3306 -p{} shop", "tangerine"),
    ],
)
def test_a_value_is_hidden_for_what_stands_before_it_but_not_by_an_upgrade(around, secret):
    assert hide(text := around.format(secret)) == around.format(HIDDEN)
    assert hide_unmistakable(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "commit f16a03f0c0ffee5a1b2c3d4e5f60718293a4b5c6",
        "619f808e-d1ae-4f7f-9cd4-2b9640c8cd65",
        "max_tokens=200000",
        "token = read_token(request)",
        "password: str",
        "password = form.password",
        "privateKey: Uint8Array",
        "API_KEY=$API_KEY",
        "DB_PASSWORD=<your password>",
        "https://example.com:8443/a@b",
        "The task-runner is in disk-usage-by-folder-and-by-owner-of-each-file.md",
        "--- PASS: TestLogin (0.00s)",
        "DB_PASSWORD_FILE=/run/secrets/db2",
        "PASSWORD_LENGTH=1024",
        '["GH_TOKEN", "S3_SECRET"]',
        "The password has 12characters, and the token expires2026.",
        "--max-token 20000000",
        'DB_PASSWORD=os.getenv("DB", "").strip()',
        "DB_PASSWORD=read_from_vault(\n    name,\n)",
        "GIT_ASKPASS=helper2",
        "mysql -u root -p shop && mkdir -pv dumps",
    ],
)
def test_what_is_no_secret_stays(text):
    assert hide(text) == text


@given(
    st.lists(st.sampled_from([*KEYS[:4], "password=", "hunter22", " ", "\n", '"', "é", "token: "])).map(
        "".join
    )
)
def test_hiding_again_changes_nothing_that_was_a_key(text):
    assert hide_unmistakable(hidden := hide(text)) == hidden


def test_a_line_with_a_secret_has_no_fingerprint_and_changes_no_other():
    def edit(secret):
        return Edit.of(
            Change("a.py", "", f'connect(\n    host="db.internal",\n    password="{secret}",\n)'), hide
        )

    assert edit("482913") == edit("739104") and len(edit("482913").added) == 2
