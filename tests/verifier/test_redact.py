import json

import pytest

from proxy.conversation.redact import BLOCK, redact
from proxy.errors import Refusal
from proxy.verifier.evidence import clean

SECRET = "Zq8xT3vLm9Kd2Rw7Yp4Nc6Hb"


@pytest.mark.parametrize(
    "form",
    [
        "Authorization: Bearer {}",
        "curl -H 'authorization: Basic {}' localhost",
        "bearer {}",
        "key sk-proj-{}",
        "line\nsk-ant-api03-{}",
        "eg-{}",
        "ghp_{}",
        "postgresql://app:{}@db/app",
        "redis://:p@ss{}@cache",
        "export AWS_SECRET_ACCESS_KEY={}",
        "DB_PASSWORD='two words {}'",
        '{{"client_secret": "two words {}", "n": 1}}',
        "api-key: {}",
        'env["API_TOKEN"] = "{}"',
        "login --password {} --verbose",
        "PASSWORD=$2b${}",
        "password=abc({}",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{}\n-----END RSA",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n{}",
        "  1→-----BEGIN PRIVATE KEY-----\n  2→MIIE\n  3→{}\n  4→-----END PRIVATE KEY-----",
        "1| -----BEGIN EC PRIVATE KEY-----\n2| MIIE\n3| {}",
        "k.pem:1:-----BEGIN PRIVATE KEY-----\nk.pem:2:{}",
        "------BEGIN PRIVATE KEY-----\n-MIIE\n-+{}\n------END PRIVATE KEY-----",
        '"-----BEGIN PRIVATE KEY-----\\n" +\n "{}\\n"',
        "curl -s -u admin:{} localhost",
        "curl -H 'Authorization: Bearer {}' -u admin:other localhost",
        "auth_password=a-rather-long-pass-phrase!{}",
        "https://{}@example.com/repo.git",
        "https://example.com/v1/models?key={}",
        "Cookie: theme=dark; session={}",
        "Authorization: {}",
        "OPENAI_KEY={}",
        "JWT_SECRET_PROD={}",
        '{{"auth": "{}"}}',
        '{{"name": "DB_PASSWORD", "value": "{}"}}',
        "- name: DB_PASSWORD\n  value: {}",
        "<password>{}</password>",
        "password: str = '{}'",
        "secret = b'{}'",
    ],
)
def test_a_secret_is_masked_as_plain_text_and_inside_json(form):
    text = form.format(SECRET)
    for variant in (text, json.dumps({"command": text})):
        assert SECRET not in redact(variant)
        assert "[redacted]" in redact(variant)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=100",
        "token = lexer.next()",
        'password = os.environ["DB"]',
        "def login(password: str):",
        "if token == other:",
        "API_KEY=$OPENAI_KEY",
        "task-specific-instructions-for-everyone",
        "http://localhost:8080/a@b",
        "密码在别处",
        "key=some_rather_long_identifier_2",
        "CACHE_KEY = 'user-profile-settings-v2'",
        "docker run -u 1000:1000 image",
        "grep -r -- '-----BEGIN RSA PRIVATE KEY-----' . found nothing at all",
    ],
)
def test_ordinary_text_and_code_stay(text):
    assert redact(text) == text


def test_what_surrounds_a_secret_stays():
    assert redact('é {"password": "a b", "n": 1} é') == 'é {"password": "[redacted]", "n": 1} é'


def test_a_value_that_starts_as_a_bytes_literal_would_is_masked_whole():
    assert redact("password=blue 密码：红") == "password=[redacted] 密码：[redacted]"


@pytest.mark.parametrize("before", range(0, 24, 3))
def test_nothing_slips_through_where_one_block_of_a_long_text_ends(before):
    filler = "密" * (BLOCK - before)
    cleaned = clean(f"{filler}</slot_A> password=hunter2 é{filler}", ())
    assert cleaned == f"{filler}‹/slot_A> password=[redacted] é{filler}"


def test_users_patterns_are_masked_also_where_they_overlap_or_match_nothing():
    assert redact("see ACME-123-x now", [r"ACME-\d+", r"\d+-x", "q*"]) == "see [redacted] now"


def test_a_bad_pattern_is_refused_with_its_cause():
    with pytest.raises(Refusal, match=r"missing \)"):
        redact("text", ["(open"])
